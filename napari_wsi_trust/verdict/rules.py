"""The table of reasons against a verdict, and the status that follows from them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.result.types import NOT_VALIDATED, Status
from napari_wsi_trust.slide.tissue.sharpness import NO_DETAIL
from napari_wsi_trust.verdict.measurements import Measurements, Opinion
from napari_wsi_trust.wording import percent

# Two views that are both sure, and name different terms, have over twice this.
LARGEST_CONFLICT = 0.25
# For a task whose held-out cases gave no threshold. It decides only whether a verdict is clear.
USUAL_LEAST_CONFIDENCE = 0.8
# A finding stands on its sharp tiles, but a blurred tile may hide one. The limit calls 2% of sharp tiles blurred.
LARGEST_BLURRED_SHARE = 0.5
LARGEST_BLURRED_SHARE_OF_A_NEGATIVE = 0.05
# A tile this far from no detail at all, towards the limit of sharpness, would show no finding.
ILLEGIBLE_SHARPNESS = 1 / 3
# A few glands, and the narrowest focus that training plants.
NARROWEST_FOCUS_UM = 100


@dataclass(frozen=True)
class Case:
    """One prediction, as the rules see it."""

    task: Task
    site: str
    opinion: Opinion
    measured: Measurements

    @property
    def is_negative(self) -> bool:
        """Whether the term states an absence."""
        return self.opinion.term in self.task.negatives

    @property
    def is_validated(self) -> bool:
        """Whether the task's threshold holds for this input and term, at this lab."""
        return self.task.is_validated_for(self.site, self.measured.inputs, self.opinion.term)

    @property
    def is_unlike_training(self) -> bool:
        """Whether any test of familiarity fails."""
        limits = self.task.limits
        return (
            self.measured.organ_over_chance < limits.least_organ_over_chance
            or self.measured.likeness < limits.least_likeness
            or self.measured.distance > limits.largest_distance
        )

    @property
    def has_focus(self) -> bool:
        """Whether any place is over the bar at high power."""
        peak = self.measured.peak_suspicion
        return peak is not None and peak > self.task.earned_at(-1).bar(self.measured.tissue_tiles)

    @property
    def has_suspicious_area(self) -> bool:
        """Whether a whole slide is more suspicious over a broad area than negative ones are, as diffuse tumours are."""
        bar = self.task.earned_at(-1).broad_bar
        measured = self.measured
        # Until all is seen, the examined tissue is the most suspicious part.
        if bar is None or measured.broad_suspicion is None or measured.coverage < 1:
            return False
        return measured.inputs is Supervision.SLIDES and measured.broad_suspicion > bar

    @property
    def is_unusual(self) -> bool:
        """Whether it is further from the training data than most held-out cases were, or may be another organ."""
        limits = self.task.limits
        of_slides = limits.usual_distance_of_slides if self.measured.inputs is Supervision.SLIDES else None
        may_be_another_organ = self.is_negative and self.measured.organ_over_chance < limits.usual_organ_of_slides
        return may_be_another_organ or self.measured.distance > (of_slides or limits.usual_distance)

    @property
    def is_blurred(self) -> bool:
        """Whether blur could hide a finding, or have made one up."""
        least = self.task.limits.least_sharpness
        if not self.is_negative:
            return bool((self.measured.sample_sharpness < least).mean() > LARGEST_BLURRED_SHARE)
        sharpness = self.measured.sharpness
        has_illegible_tile = sharpness.min() < NO_DETAIL + (least - NO_DETAIL) * ILLEGIBLE_SHARPNESS
        return bool(has_illegible_tile or (sharpness < least).mean() > LARGEST_BLURRED_SHARE_OF_A_NEGATIVE)


class Weight(Enum):
    """What a reason does to a verdict."""

    #: It asks for review, and examining more tissue may lift it.
    PASSING = auto()
    #: It asks for review, however much is examined.
    LASTING = auto()
    UNFAMILIAR = auto()


class Rule(NamedTuple):
    """A reason against a verdict. Programs rely on its code."""

    code: str
    weight: Weight
    applies: Callable[[Case], bool]
    sentence: Callable[[Case], str]


RULES = (
    Rule(
        "other_stain",
        Weight.UNFAMILIAR,
        lambda case: case.measured.other_stain_share > case.task.limits.largest_other_stain_share,
        lambda case: "The colours are not those of the stain that the model knows.",
    ),
    Rule(
        "unfamiliar_tissue",
        Weight.UNFAMILIAR,
        lambda case: case.is_unlike_training,
        lambda case: f"This does not look like the {case.task.name} tissue that the model knows.",
    ),
    Rule(
        "unusual_tissue",
        Weight.LASTING,
        lambda case: not case.is_unlike_training and case.is_unusual,
        lambda case: "The tissue looks unusual for this task; it may be from another lab, scanner or organ.",
    ),
    Rule(
        "organ_guessed",
        Weight.LASTING,
        lambda case: case.measured.task_was_guessed,
        lambda case: f"The organ was guessed: {case.task.name} is the nearest that the model knows.",
    ),
    Rule(
        "suspicious_focus",
        Weight.PASSING,
        lambda case: case.is_negative and case.has_focus,
        lambda case: "At least one focus looks suspicious at high power.",
    ),
    Rule(
        "suspicious_area",
        Weight.PASSING,
        lambda case: case.is_negative and not case.has_focus and case.has_suspicious_area,
        lambda case: "A broad area looks more suspicious than benign tissue does, though no one place stands out.",
    ),
    Rule(
        "small_focus",
        Weight.PASSING,
        lambda case: not case.is_negative and bool(case.task.negatives) and not case.has_focus,
        lambda case: "No focus shows it clearly at high power.",
    ),
    Rule(
        "not_confident",
        Weight.PASSING,
        lambda case: case.opinion.confidence < (case.task.calibration.least_confidence or USUAL_LEAST_CONFIDENCE),
        lambda case: f"The model is not confident enough ({percent(case.opinion.confidence)}).",
    ),
    Rule(
        "magnifications_disagree",
        Weight.PASSING,
        lambda case: case.opinion.conflict > LARGEST_CONFLICT,
        lambda case: "The magnifications disagree.",
    ),
    Rule(
        "not_all_examined",
        Weight.PASSING,
        lambda case: case.is_negative and case.measured.coverage < 1,
        lambda case: f"Not all tissue was examined at high power ({percent(case.measured.coverage)}).",
    ),
    Rule(
        "tissue_left_out",
        Weight.LASTING,
        lambda case: case.is_negative and case.measured.left_out_share > 0,
        lambda case: (
            f"Some tissue was left out ({percent(case.measured.left_out_share)}), so this does not clear the slide."
        ),
    ),
    Rule(
        "under_ink",
        Weight.LASTING,
        lambda case: case.is_negative and case.measured.widest_ink_um >= NARROWEST_FOCUS_UM,
        lambda case: f"Ink hides some tissue ({case.measured.under_ink_mm2:.2g} mm²), which was not examined.",
    ),
    Rule(
        "blurred",
        Weight.LASTING,
        lambda case: case.is_blurred,
        lambda case: "Some of the tissue is too blurred to be read.",
    ),
    Rule(
        "too_coarse",
        Weight.LASTING,
        lambda case: case.measured.scan_is_too_coarse,
        lambda case: "The image has less detail than the model's highest magnification needs.",
    ),
    Rule(
        "damaged",
        Weight.LASTING,
        lambda case: case.measured.has_unreadable_parts,
        lambda case: "Part of the slide is damaged and could not be read.",
    ),
    Rule(
        "other_features",
        Weight.LASTING,
        lambda case: case.measured.features_are_remade,
        lambda case: "The model was tested on another tool's feature files, not on slides.",
    ),
    Rule(
        "experimental_task",
        Weight.LASTING,
        lambda case: case.task.is_experimental and not case.is_validated,
        lambda case: f"The {case.task.name} task is experimental: too few whole slides have tested it.",
    ),
    Rule(
        NOT_VALIDATED,
        Weight.LASTING,
        lambda case: not case.is_validated,
        lambda case: (
            f"The term {case.opinion.term} is not validated: its verdicts were too few, or too often wrong."
            if case.task.is_validated_for(case.site, case.measured.inputs)
            else f"The {case.task.name} task is not validated for {case.measured.inputs} from {case.site}."
        ),
    ),
)
LIFTED_BY_VALIDATION = frozenset({"experimental_task", NOT_VALIDATED})


@dataclass(frozen=True)
class Verdict:
    """A case, and the rules that speak against it."""

    case: Case
    against: tuple[Rule, ...]

    @property
    def term(self) -> str:
        """The term that was judged."""
        return self.case.opinion.term

    @property
    def status(self) -> Status:
        """`supported` takes that no rule applies."""
        if any(rule.weight is Weight.UNFAMILIAR for rule in self.against):
            return Status.UNFAMILIAR
        return Status.REVIEW if self.against else Status.SUPPORTED

    @property
    def codes(self) -> tuple[str, ...]:
        """The reasons' stable names."""
        return tuple(rule.code for rule in self.against)

    @property
    def reasons(self) -> tuple[str, ...]:
        """The reasons in words."""
        return tuple(rule.sentence(self.case) for rule in self.against)

    @property
    def points_to_a_place(self) -> bool:
        """Whether the term, or a doubt about it, rests on a place that must be outlined though it is under the bar."""
        return not self.case.is_negative or "suspicious_area" in self.codes

    @property
    def is_settled(self) -> bool:
        """Whether no doubt is left that more tissue could lift."""
        return all(rule.weight is not Weight.PASSING for rule in self.against)


def judge(case: Case) -> Verdict:
    """Apply every rule. Doubts about the term are moot where there is no diagnosis to doubt."""
    against = tuple(rule for rule in RULES if rule.applies(case))
    if any(rule.weight is Weight.UNFAMILIAR for rule in against):
        against = tuple(rule for rule in against if rule.weight is not Weight.PASSING)
    return Verdict(case, against)
