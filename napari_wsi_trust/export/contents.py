"""What an export holds of one slide, whatever its format: the model's opinion, the pathologist's, or both."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from napari_wsi_trust.export.sentences import extent_of, scale_note
from napari_wsi_trust.result.maps import UNCLASSED_COLOUR, Rgb, verdict_look
from napari_wsi_trust.result.review import Review, review_by_fingerprint, reviewed_mpp
from napari_wsi_trust.result.types import Result, Status
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.slide.regions import SUGGESTION_PREFIX, Region
from napari_wsi_trust.slide.scale import is_plausible
from napari_wsi_trust.slide.slide import Slide


@dataclass(frozen=True)
class Outline(Region):
    """A region as another program shows it. Its label is its class."""

    name: str
    colour: Rgb
    measurements: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class TaughtAreas:
    """What a classifier that was taught with the brush found on the slide."""

    classifier: str
    #: By class. They add up to the tissue.
    areas_mm2: Mapping[str, float]
    outlines: tuple[Outline, ...] = ()
    #: Sentences about tissue that could not be measured.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The choices for an export. Each format heeds those that mean something to it."""

    #: For an image that was added to QuPath with --no-crop.
    uncropped: bool = False
    case_name: str = ""
    author: str = ""


@dataclass(frozen=True, kw_only=True)
class Contents:
    """One slide, and all that is exported of it."""

    path: Path
    fingerprint: str
    #: The scanned area, in level-0 pixels.
    bounds: Box
    #: None for a feature file, or an image whose scale nobody has given.
    mpp: float | None
    stated_mpp: float | None = None
    result: Result | None = None
    review: Review = field(default_factory=Review)
    areas: TaughtAreas | None = None

    @classmethod
    def of_result(cls, result: Result, review: Review | None = None) -> Self:
        """Return an analysis with the given review, or else with the stored one."""
        slide = result.slide
        return cls(
            path=slide.path,
            fingerprint=slide.fingerprint,
            bounds=slide.bounds,
            mpp=slide.mpp,
            stated_mpp=slide.stated_mpp,
            result=result,
            review=review or review_by_fingerprint(slide.fingerprint),
        )

    @classmethod
    def of_slide(cls, path: Path, review: Review | None = None, mpp: float | None = None) -> Self:
        """Return the user's own work on a slide, without an analysis."""
        fingerprint = quick_fingerprint(path)
        with Slide(path) as slide:
            bounds = slide.bounds
            stated_mpp = slide.stated_mpp
        is_believable = stated_mpp and is_plausible(stated_mpp, max(bounds.width, bounds.height))
        return cls(
            path=path,
            fingerprint=fingerprint,
            bounds=bounds,
            mpp=mpp or reviewed_mpp(fingerprint) or (stated_mpp if is_believable else None),
            stated_mpp=stated_mpp,
            review=review or review_by_fingerprint(fingerprint),
        )


def suggestion(text: str) -> str:
    """Return the class for an outline of a model's, which no reader takes for the pathologist's."""
    return f"{SUGGESTION_PREFIX} {text}".replace(":", " -")  # QuPath would split the class at a colon.


def verdict_title(result: Result) -> str:
    """Return the model's opinion in one line."""
    return f"Model's verdict: {result.headline} ({result.status})"


def verdict_facts(result: Result) -> dict[str, str]:
    """Return the model's opinion, and what ties it to one slide, model and scale."""
    facts = {
        "task": result.task,
        "term": "" if result.status is Status.UNFAMILIAR else result.term,
        "status": result.status.value,
        "reasons": " ".join(result.reasons),
        "reason_codes": " ".join(result.reason_codes),
        "extent": extent_of(result),
        "model": f"{result.model} {result.model_digest}",
        "site": result.site or "",
        "slide_fingerprint": result.slide.fingerprint,
        "mpp": str(result.slide.mpp or ""),
    }
    return facts | ({"scale": note} if (note := scale_note(result)) else {})


def review_facts(review: Review) -> dict[str, str]:
    """Return the pathologist's term and note, as far as there are any."""
    facts = {"pathologist_term": review.term, "pathologist_note": review.note}
    return {key: text for key, text in facts.items() if text}


def opinions_of(contents: Contents) -> list[tuple[str, Rgb, dict[str, str]]]:
    """Return the title, colour and facts of each opinion of the slide as a whole."""
    opinions = []
    if result := contents.result:
        opinions.append((verdict_title(result), verdict_look(result)[1], verdict_facts(result)))
    if facts := review_facts(contents.review):
        opinions.append((f"Pathologist's term: {contents.review.term or 'none given'}", UNCLASSED_COLOUR, facts))
    return opinions
