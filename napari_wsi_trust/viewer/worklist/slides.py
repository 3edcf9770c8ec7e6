"""What is known of each slide of a folder: the model's verdict, the pathologist's term, and whether they agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from napari_wsi_trust.batch.results import kept_results
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.export.sentences import scale_note
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.case import NOT_ANALYSED, standing
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.result.review import Review, Stamp, review_by_fingerprint, review_stamp, reviewed_mpp
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.teaching.measurement import Measurement
from napari_wsi_trust.wording import canonical

FAILED = "failed"
BY_THOROUGHNESS = (Effort.QUICK, Effort.NORMAL, Effort.THOROUGH)


class Agreement(StrEnum):
    """How the pathologist's term stands to the model's."""

    NO_TERM = ""
    AGREED = "agreed"
    DISAGREED = "disagreed"
    #: A term that the model does not have, which only the pathologist can compare.
    OWN_WORDS = "own words"
    #: The model offered no diagnosis.
    NOT_COMPARED = "not compared"


@dataclass(frozen=True, kw_only=True)
class ListedSlide:
    """One slide as the Worklist shows it. It holds no maps or outlines, so that thousands fit in memory."""

    path: Path
    #: Empty until the slide has been looked up.
    fingerprint: str = ""
    result: Result | None = None
    #: Why it could not be read or analysed.
    failure: str = ""
    review: Review = field(default_factory=Review)
    review_stamp: Stamp | None = None
    #: The scale that the user has viewed it at.
    own_mpp: float | None = None
    areas: Measurement | None = None

    @property
    def standing(self) -> str:
        """The verdict's one word, or why there is none."""
        if self.result:
            return standing(self.result)
        return FAILED if self.failure else NOT_ANALYSED

    @property
    def agreement(self) -> Agreement:
        """Rejecting foci makes the model agree, so what counts is what it said before that."""
        review = self.review
        if not review.term:
            return Agreement.NO_TERM
        if self.result is None:
            return Agreement.NOT_COMPARED
        first = review.verdict
        was_swayed = first and review.rejected_foci and first.model_digest == self.result.model_digest
        said = first if first and was_swayed else self.result
        if said.status is Status.UNFAMILIAR:
            return Agreement.NOT_COMPARED
        if canonical(review.term) == said.term:
            return Agreement.AGREED
        return Agreement.DISAGREED if canonical(review.term) in self.result.probabilities else Agreement.OWN_WORDS


@dataclass(frozen=True)
class Question:
    """What the Worklist asks of every slide. Its methods read files, and are safe on any thread."""

    #: None until the user has named the organ. Then any result will do, and nothing can be analysed.
    request: AnalysisRequest | None
    #: Result files that a batch wrote, by their slides.
    batch_results: Mapping[Path, list[Path]] = field(default_factory=dict)
    #: With a new validation or new weights, the same request is another question.
    model_state: object = None

    def request_for(self, slide: Path) -> AnalysisRequest:
        """Return the request for one slide, on which the user's own scale, region and strike-outs hold."""
        assert self.request is not None
        fingerprint = quick_fingerprint(slide)
        mpp = reviewed_mpp(fingerprint) or self.request.mpp
        return replace(self.request, mpp=mpp, scope=review_by_fingerprint(fingerprint).scope)

    def result_for(self, slide: Path) -> Result | None:
        """Return the newest result that answers the question, wherever it was made."""
        results = kept_results(slide, self.batch_results.get(slide, []))
        if self.request is None:
            return next(results, None)
        wanted = self.request_for(slide)
        return next((result for result in results if _answers(result, wanted)), None)

    def look_up(self, slide: Path) -> ListedSlide:
        """Return what is known of a slide as its files are now."""
        try:
            fingerprint = quick_fingerprint(slide)
            stamp = review_stamp(fingerprint)
            review = replace(review_by_fingerprint(fingerprint), regions=())
            result = self.result_for(slide)
        except (TrustError, OSError) as error:
            return ListedSlide(path=slide, failure=explain(error))
        return ListedSlide(
            path=slide,
            fingerprint=fingerprint,
            result=result and _without_maps(result),
            review=review,
            review_stamp=stamp,
            own_mpp=reviewed_mpp(fingerprint),
        )


def _answers(result: Result, wanted: AnalysisRequest) -> bool:
    asked = result.request
    assert asked is not None
    return (
        result.model_digest == model_digest(wanted.model_folder)
        and (asked.task, asked.site, result.slide.scope) == (wanted.task, wanted.site, wanted.scope)
        and (result.slide.mpp == wanted.mpp if wanted.mpp else not scale_note(result))
        and BY_THOROUGHNESS.index(asked.effort) >= BY_THOROUGHNESS.index(wanted.effort)
    )


def _without_maps(result: Result) -> Result:
    slide = replace(result.slide, thumbnail=np.zeros((0, 0, 3), np.uint8), tissue=np.zeros((0, 0), bool))
    foci = tuple(replace(focus, outline_wkt="") for focus in result.foci)
    return replace(result, slide=slide, magnifications=(), patches=(), foci=foci)
