"""The rules that turn measurements into a status and its reasons."""

import math
from dataclasses import dataclass

from napari_wsi_trust.model.config import Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.wording import percent

LARGEST_CONFLICT = 0.25
# Only decides whether low confidence is named as a reason: an uncalibrated task is never supported anyway.
UNCALIBRATED_LEAST_CONFIDENCE = 0.8
LARGEST_BLURRED_SHARE = 0.25
LARGEST_BLURRED_SHARE_OF_A_NEGATIVE = 0.05
SMALL_FOCUS_TILES = 4
# About 0.8 mm² for the starter. On a large slide from another lab, false alarms are common but scattered.
BROAD_FINDING_TILES = 16


@dataclass(frozen=True, kw_only=True)
class Observations:
    term: str
    #: The lower of the decoder's and the fusion's probability for `term`.
    confidence: float
    conflict: float
    task_was_guessed: bool
    site_is_new: bool
    #: The model learnt from another tool's features, and these were made here.
    features_are_remade: bool
    #: The share of examined tissue that looks like the task's organ, over what chance would give.
    organ_over_chance: float
    #: To the task's training tiles, from about 0 to 1. Always 1 for a task learnt from slides.
    likeness: float
    distance: float
    other_stain_share: float
    # These are of the finest magnification.
    coverage: float
    examined_tiles: int
    tissue_tiles: int
    blurred_share: float
    #: One is so blurred that a finding in it would give no evidence.
    has_illegible_tile: bool
    #: The size, in tiles, of each connected group of suspicious tiles.
    foci: tuple[int, ...]
    #: The size of the largest connected group of tiles that each show a finding clearly.
    broadest_finding_tiles: int
    scan_is_too_coarse: bool
    has_unreadable_parts: bool
    #: Of the slide's tissue, by the user's choice. `coverage` is of the rest.
    left_out_share: float = 0.0


def judge(task: Task, seen: Observations) -> tuple[Status, tuple[str, ...]]:
    is_negative = seen.term in task.negatives
    limits = task.limits
    calibration = task.calibration
    is_other_organ = seen.organ_over_chance < limits.least_organ_over_chance or seen.likeness < limits.least_likeness
    is_unfamiliar = is_other_organ or seen.distance > limits.largest_distance
    threshold = calibration.least_confidence_at_new_site if seen.site_is_new else calibration.least_confidence
    is_validated = calibration.least_confidence is not None
    in_foci = sum(seen.foci)
    is_focal = len(seen.foci) <= 1 and in_foci <= SMALL_FOCUS_TILES and 2 * in_foci < seen.examined_tiles
    is_other_stain = seen.other_stain_share > limits.largest_other_stain_share
    is_larger_than_validated = seen.tissue_tiles > (limits.most_fields or math.inf)
    is_broad = seen.broadest_finding_tiles >= min(BROAD_FINDING_TILES, seen.tissue_tiles / 2)
    rules = [
        (is_other_stain, "The colours are not those of the stain that the model knows; the term is only a guess."),
        (
            is_unfamiliar,
            f"This does not look like the {task.name} tissue that the model knows; the term is only its nearest guess.",
        ),
        (
            not is_unfamiliar and seen.distance > limits.usual_distance,
            "The tissue looks unusual for this task; it may be from another lab, scanner or organ.",
        ),
        (seen.task_was_guessed, f"The organ was guessed: {task.name} is the nearest that the model knows."),
        (
            seen.confidence < (UNCALIBRATED_LEAST_CONFIDENCE if threshold is None else threshold),
            f"The model is not confident; its more cautious estimate is {percent(seen.confidence)}.",
        ),
        (seen.conflict > LARGEST_CONFLICT, "The magnifications disagree."),
        (is_negative and in_foci > 0, "At least one focus looks suspicious at high power."),
        (is_negative and seen.coverage < 1, f"Not all tissue was examined at high power ({percent(seen.coverage)})."),
        (
            is_negative and seen.left_out_share > 0,
            f"Some tissue was left out ({percent(seen.left_out_share)}), so this does not clear the slide.",
        ),
        (not is_negative and bool(task.negatives) and is_focal, "The call rests on one small focus at most."),
        (
            not is_negative and bool(task.negatives) and not is_focal and is_larger_than_validated and not is_broad,
            "The call rests on small foci; no broad area has shown it clearly.",
        ),
        # A finding stands on its sharp tiles, but a blurred tile may hide one. 2% of sharp tiles test blurred.
        (
            seen.blurred_share > (LARGEST_BLURRED_SHARE_OF_A_NEGATIVE if is_negative else LARGEST_BLURRED_SHARE),
            f"Some of the examined tissue is blurred ({percent(seen.blurred_share)}).",
        ),
        (
            is_negative and seen.has_illegible_tile and seen.blurred_share <= LARGEST_BLURRED_SHARE_OF_A_NEGATIVE,
            "A small area is too blurred to be cleared.",
        ),
        (seen.scan_is_too_coarse, "The image has less detail than the model's highest magnification needs."),
        (seen.has_unreadable_parts, "Part of the slide is damaged and could not be read."),
        (not is_validated, f"The {task.name} task is not validated."),
        (is_validated and threshold is None, f"The {task.name} task is not validated for slides from a new site."),
        (
            is_validated and is_larger_than_validated and not task.negatives,
            f"The {task.name} task was validated only on much smaller pieces of tissue.",
        ),
        (seen.features_are_remade, "The model was validated on another tool's feature files, not on slides."),
    ]
    reasons = tuple(reason for applies, reason in rules if applies)
    if is_unfamiliar or is_other_stain:
        return Status.UNFAMILIAR, reasons
    return (Status.REVIEW if reasons else Status.SUPPORTED), reasons
