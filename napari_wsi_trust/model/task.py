"""One question that a model answers, and all that training measured about it. Needs no torch."""

from enum import StrEnum
from statistics import NormalDist
from typing import Self

from pydantic import Field, model_validator

from napari_wsi_trust.stored import Stored
from napari_wsi_trust.wording import canonical

#: A head is scaled so that negative tissue has this suspicion on average, and a finding its opposite.
CLEAN_SUSPICION = -6.0
# Tiles that differ cleanly would put the bar just above them, where any other stain would cross it.
LOWEST_BAR = -2.0
# Only shapes how the bar rises with the tissue. Its height is measured.
FALSE_FOCUS_CHANCE = 0.05
# A focus reaches as far as tissue is this many spreads above clean.
OUTLINE_SPREADS = 2.0
USUAL_ERROR_RATE = 0.05


class Supervision(StrEnum):
    """What a term is given for."""

    #: Tiles and regions: the term holds for every part.
    TILES = "tiles"
    #: Slides and feature files: the term holds only for the whole.
    SLIDES = "slides"


def expected_peak(tissue_tiles: float) -> float:
    """Return how many deviations above the mean the top one of so many clean tiles seldom lies."""
    return NormalDist().inv_cdf(1 - FALSE_FOCUS_CHANCE / max(tissue_tiles, 1))


class Earned(Stored):
    """What one magnification earned on held-out cases."""

    #: Of suspicion on negative cases.
    spread: float = Field(default=2, gt=0)
    #: The share of its belief that counts in the fusion.
    reliability: float = Field(default=1, ge=0, le=1)
    #: What the most suspicious tenth of a negative whole slide seldom exceeds. None if too few were held out.
    broad_bar: float | None = None

    def bar(self, tissue_tiles: float) -> float:
        """Return the suspicion that makes a finding. More tissue has more chances of a false alarm, so it rises."""
        return max(CLEAN_SUSPICION + self.spread * expected_peak(tissue_tiles), LOWEST_BAR)

    def outline_level(self, tissue_tiles: float) -> float:
        """Return the suspicion at the edge of a focus."""
        return min(max(CLEAN_SUSPICION + self.spread * OUTLINE_SPREADS, LOWEST_BAR), self.bar(tissue_tiles))


class Limits(Stored):
    """What held-out cases were like. One beyond these is blurred, unusual or unfamiliar."""

    least_sharpness: float = 0
    least_organ_over_chance: float = 0
    least_likeness: float = -1e9
    usual_distance: float = 1e9
    largest_distance: float = 1e9
    #: Whole slides vary less than single tiles do. None where they were all of the cases, or too few.
    usual_distance_of_slides: float | None = None
    #: What most whole slides got. A negative under it may be another organ's, whose tumours the task cannot see.
    usual_organ_of_slides: float = 0
    largest_other_stain_share: float = 1


class Calibration(Stored):
    """How far the probabilities can be believed, and where."""

    temperature: float = Field(default=1, gt=0)
    fusion_temperature: float = Field(default=1, gt=0)
    #: Where no lab backs it, it only tells which verdicts are clear. None if held-out cases gave none.
    least_confidence: float | None = Field(default=None, ge=0, le=1)
    #: The labs whose patients back the threshold.
    sites: tuple[str, ...] = ()
    #: Whether so many held-out labs back it that it holds at any.
    holds_at_new_sites: bool = False
    #: The kind of input that backs it.
    inputs: Supervision = Supervision.SLIDES
    #: The share of `supported` verdicts that may be wrong.
    error_rate: float = Field(default=USUAL_ERROR_RATE, gt=0, lt=1)
    #: Terms whose own verdicts were too few, or too often wrong. They are never `supported`.
    unbacked_terms: tuple[str, ...] = ()


class Task(Stored):
    """A question, such as an organ's, with its possible answers."""

    name: str
    terms: tuple[str, ...] = Field(min_length=2)
    #: Terms that state an absence, such as benign.
    negatives: tuple[str, ...]
    #: Where its training cases came from.
    sites: tuple[str, ...] = ()
    #: Tiles, if it had any.
    supervision: Supervision = Supervision.SLIDES
    #: Whether its most suspicious places decide, and not all of the tissue. It needs a negative term.
    screens: bool = False
    #: If it does not screen, and its decoder reads only the most attended tiles: how many.
    decoded_tiles: int | None = None
    #: Whether held-out whole slides were too few to tell how it does on one.
    is_experimental: bool = False
    #: By the magnification's place in the ladder.
    earned: tuple[Earned, ...] = ()
    #: The narrowest planted focus that was found reliably, if any was.
    smallest_focus_um: float | None = None
    #: Sentences on what it will miss, for reports.
    caveats: tuple[str, ...] = ()
    limits: Limits = Limits()
    calibration: Calibration = Calibration()

    @property
    def negative_indices(self) -> list[int]:
        """The places of the negative terms among all."""
        return [self.terms.index(term) for term in self.negatives]

    def earned_at(self, magnification: int) -> Earned:
        """Return what a magnification earned, or the defaults before that is measured."""
        return self.earned[magnification] if self.earned else Earned()

    def is_validated_for(self, site: str, inputs: Supervision, term: str | None = None) -> bool:
        """Say whether the threshold holds for this kind of input from this lab, and for the term if one is given."""
        calibration = self.calibration
        if term in calibration.unbacked_terms:
            return False
        is_here = calibration.holds_at_new_sites or canonical(site) in calibration.sites
        return calibration.least_confidence is not None and is_here and inputs is calibration.inputs

    def calibrated(self, **changes: object) -> Self:
        """Return the task with these fields of its calibration changed."""
        return self.model_copy(update={"calibration": self.calibration.model_copy(update=changes)})

    @model_validator(mode="after")
    def _negatives_are_terms(self) -> Self:
        if not set(self.negatives) < set(self.terms):
            raise ValueError("negatives must be some, and not all, of the terms")
        return self
