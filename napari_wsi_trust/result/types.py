"""The immutable values that an analysis streams."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope
from napari_wsi_trust.wording import either


class Status(StrEnum):
    SUPPORTED = "supported"
    REVIEW = "review"
    UNFAMILIAR = "unfamiliar"


#: The code of the one reason that leaves a verdict clear.
NOT_VALIDATED = "not_validated"


@dataclass(frozen=True, kw_only=True)
class SlideRecord:
    path: Path
    fingerprint: str
    #: None for a feature file, whose arrays below are empty.
    mpp: float | None
    #: The scanned part of the glass. The thumbnail is stretched over it.
    bounds: Box
    thumbnail: NDArray[np.uint8]
    #: Which squares of `tissue_grid` are tissue. The grid cuts every magnification's squares evenly.
    tissue: NDArray[np.bool_]
    tissue_grid: Grid
    #: Of the tissue within `scope`. None for a feature file.
    tissue_mm2: float | None = None
    scope: Scope = WHOLE_SLIDE
    #: The share of the slide's tissue that `scope` leaves out.
    left_out_share: float = 0.0
    #: What the file states, which `mpp` may override.
    stated_mpp: float | None = None
    #: Tissue that lies under ink and so was not examined, as WKT in level-0 pixels.
    under_ink_wkt: str | None = None


@dataclass(frozen=True, kw_only=True)
class Magnification:
    """One branch's opinion of the slide, and its maps over `grid`. The maps hold NaN where it did not look."""

    #: None for a feature file, whose maps are one column with a row for each of its rows.
    mpp: float | None
    #: The share of the tissue examined.
    coverage: float
    belief: dict[str, float]
    uncertainty: float
    grid: Grid
    #: [rows, cols], as a multiple of what even attention over the examined tissue would give.
    attention_map: NDArray[np.float32]
    #: [rows, cols, terms], from each square on its own.
    belief_map: NDArray[np.float32]

    @property
    def label(self) -> str:
        return magnification_label(self.mpp) if self.mpp else "features"

    @property
    def uncertainty_map(self) -> NDArray[np.float32]:
        return np.asarray(1 - self.belief_map.sum(-1))


@dataclass(frozen=True, kw_only=True)
class Patch:
    """A tile that NMS-PS picked, with the branch's opinion of it alone."""

    x: int
    y: int
    size: int
    mpp: float | None
    #: Its share of all attention at its magnification.
    attention: float
    term: str
    uncertainty: float

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.size, self.size)


@dataclass(frozen=True, kw_only=True)
class Focus:
    """A connected piece of tissue that looks suspicious at high power. Its box is in level-0 pixels."""

    x: int
    y: int
    width: int
    height: int
    area_mm2: float
    #: The longest straight line across it.
    length_mm: float
    #: Only ranks the foci of one result.
    suspicion: float
    outline_wkt: str

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)

    def summary(self) -> dict[str, float]:
        """Return its place and size, as `wsi-trust analyze --json` prints them."""
        return {name: getattr(self, name) for name in ("x", "y", "width", "height", "area_mm2", "length_mm")}


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What can be drawn on the slide. It exists before there is a verdict."""

    slide: SlideRecord
    magnifications: tuple[Magnification, ...]
    patches: tuple[Patch, ...]
    negative_terms: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Result(Findings):
    task: str
    task_was_guessed: bool
    term: str
    status: Status
    reasons: tuple[str, ...]
    #: One for each reason. The sentences may be reworded, and the codes stay.
    reason_codes: tuple[str, ...] = ()
    #: The decoder's, in the order of the task's terms.
    probabilities: dict[str, float]
    #: Of all magnifications, fused.
    belief: dict[str, float]
    uncertainty: float
    conflict: float
    router_weights: dict[str, float]
    assigned_weights: dict[str, float]
    #: True while the analysis is still looking.
    provisional: bool
    seconds: float
    model: str
    model_digest: str
    device: str
    version: str
    #: The length of the longest focus; 0 if there is none, None if none can be measured.
    largest_focus_mm: float | None = None
    #: Most suspicious first. An unfamiliar result has none.
    foci: tuple[Focus, ...] = ()
    #: The width of the smallest focus that the model was shown to find, if that was measured.
    smallest_focus_um: float | None = None
    #: The fusion's calibrated probability for the term. None in a result of format version 1.
    fusion_probability: float | None = None
    #: None in a result of format version 1.
    request: AnalysisRequest | None = None
    #: Sentences on what the model will miss.
    caveats: tuple[str, ...] = ()
    #: A sentence on whether the model is validated at the lab.
    validation: str = ""

    @property
    def site(self) -> str | None:
        """The lab that the slide was taken to be from."""
        return self.request.site if self.request else None

    @property
    def confidence(self) -> float:
        """The lower of the decoder's and the fusion's probability for the term."""
        of_decoder = self.probabilities[self.term]
        return of_decoder if self.fusion_probability is None else min(of_decoder, self.fusion_probability)

    @property
    def is_clear(self) -> bool:
        """Whether nothing speaks against the term, except that the lab has not validated the model."""
        return self.reason_codes == (NOT_VALIDATED,)

    @property
    def headline(self) -> str:
        """A negative names what was not found: the model cannot rule out anything else."""
        where = " in the chosen region" if self.slide.scope.region_wkt else ""
        if self.slide.left_out_share and (self.slide.scope.struck_out_wkt or not where):
            where += " (some tissue left out)"
        if self.status is Status.UNFAMILIAR:
            return f"No diagnosis: unfamiliar tissue{where}"
        if self.term in self.negative_terms:
            return f"No {either([term for term in self.probabilities if term not in self.negative_terms])} found{where}"
        return self.term[0].upper() + self.term[1:] + where

    def stopped(self) -> Self:
        """This result as the last one, for an analysis that was cut short."""
        if not self.provisional:
            return self
        status = Status.REVIEW if self.status is Status.SUPPORTED else self.status
        reasons = (*self.reasons, "The analysis was stopped before it had finished.")
        return replace(
            self, provisional=False, status=status, reasons=reasons, reason_codes=(*self.reason_codes, "stopped")
        )

    def summary(self) -> dict[str, Any]:
        """The object that `wsi-trust analyze --json` prints."""
        return {
            "slide": self.slide.path.name,
            "path": str(self.slide.path),
            "task": self.task,
            "term": self.term,
            "status": self.status.value,
            "reasons": list(self.reasons),
            "reason_codes": list(self.reason_codes),
            "site": self.site,
            "confidence": self.confidence,
            "probabilities": dict(self.probabilities),
            "uncertainty": self.uncertainty,
            "conflict": self.conflict,
            "magnifications": [
                {"mpp": m.mpp, "uncertainty": m.uncertainty, "coverage": m.coverage} for m in self.magnifications
            ],
            "router_weights": dict(self.router_weights),
            "assigned_weights": dict(self.assigned_weights),
            "patches": [asdict(patch) for patch in self.patches],
            "tissue_mm2": self.slide.tissue_mm2,
            "largest_focus_mm": self.largest_focus_mm,
            "foci": [focus.summary() for focus in self.foci],
            "smallest_focus_um": self.smallest_focus_um,
            "scope": {
                "region": self.slide.scope.region_wkt is not None,
                "struck_out": self.slide.scope.struck_out_wkt is not None,
                "sensitivity": self.slide.scope.sensitivity,
                "left_out_share": self.slide.left_out_share,
            },
            "seconds": round(self.seconds, 2),
            "mpp": self.slide.mpp,
            "stated_mpp": self.slide.stated_mpp,
            "fingerprint": self.slide.fingerprint,
            "model_digest": self.model_digest,
        }

    def _repr_html_(self) -> str:
        from napari_wsi_trust.export.pages import notebook_html

        return notebook_html(self)


@dataclass(frozen=True)
class Update:
    """One item of an analysis's stream. The last one carries the final Result."""

    stage: str
    done: int = 0
    #: 0 where the stage's length is not known.
    total: int = 0
    findings: Findings | None = None
