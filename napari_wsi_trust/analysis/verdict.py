"""The rules that turn measurements into a status and its reasons."""

from dataclasses import dataclass
from statistics import NormalDist

from napari_wsi_trust.nn.config import FocusLimits, Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.wording import percent

LARGEST_CONFLICT = 0.25
# Only decides whether low confidence is named as a reason: an uncalibrated task is never supported anyway.
UNCALIBRATED_LEAST_CONFIDENCE = 0.8
LARGEST_BLURRED_SHARE = 0.25
SMALL_FOCUS_FIELDS = 4
FALSE_FOCUS_CHANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class Observations:
    term: str
    #: The lower of the decoder's and the fusion's probability for `term`.
    confidence: float
    conflict: float
    task_was_guessed: bool
    #: The share of examined tissue that looks like the task's organ, over what chance would give.
    organ_over_chance: float
    distance: float
    # These are of the finest magnification.
    coverage: float
    examined_fields: int
    blurred_share: float
    #: The size, in fields, of each connected group of suspicious fields.
    foci: tuple[int, ...]
    scan_is_too_coarse: bool
    has_unreadable_parts: bool


def suspicion_threshold(limits: FocusLimits, tissue_fields: int) -> float:
    """The log-odds over which a field is suspicious.

    A larger slide has more chances of a false alarm, so the bar rises, but never above a typical real finding.
    """
    deviations = NormalDist().inv_cdf(1 - FALSE_FOCUS_CHANCE / tissue_fields)
    return max(min(limits.clean_mean + deviations * limits.clean_deviation, limits.finding_median), 0)


def judge(task: Task, seen: Observations) -> tuple[Status, tuple[str, ...]]:
    is_negative = seen.term in task.negatives
    is_unfamiliar = seen.organ_over_chance < 1 or seen.distance > task.limits.largest_distance
    least_confidence = task.calibration.least_confidence if task.calibration else UNCALIBRATED_LEAST_CONFIDENCE
    in_foci = sum(seen.foci)
    is_focal = len(seen.foci) <= 1 and in_foci <= SMALL_FOCUS_FIELDS and 2 * in_foci < seen.examined_fields
    rules = [
        (
            is_unfamiliar,
            f"This does not look like the {task.name} tissue that the model knows; the term is only its nearest guess.",
        ),
        (seen.task_was_guessed, f"The organ was guessed: {task.name} is the nearest that the model knows."),
        (
            seen.confidence < least_confidence,
            f"The model is not confident; its more cautious estimate is {percent(seen.confidence)}.",
        ),
        (seen.conflict > LARGEST_CONFLICT, "The magnifications disagree."),
        (is_negative and in_foci > 0, "At least one focus looks suspicious at high power."),
        (is_negative and seen.coverage < 1, f"Not all tissue was examined at high power ({percent(seen.coverage)})."),
        (not is_negative and bool(task.negatives) and is_focal, "The call rests on one small focus at most."),
        # A finding stands on its sharp fields, but any blurred field may hide one.
        (
            seen.blurred_share > (0 if is_negative else LARGEST_BLURRED_SHARE),
            f"Some of the examined tissue is blurred ({percent(seen.blurred_share)}).",
        ),
        (seen.scan_is_too_coarse, "The image has less detail than the model's highest magnification needs."),
        (seen.has_unreadable_parts, "Part of the slide is damaged and could not be read."),
        (task.calibration is None, f"The {task.name} task is not validated."),
    ]
    reasons = tuple(reason for applies, reason in rules if applies)
    if is_unfamiliar:
        return Status.UNFAMILIAR, reasons
    return (Status.REVIEW if reasons else Status.SUPPORTED), reasons
