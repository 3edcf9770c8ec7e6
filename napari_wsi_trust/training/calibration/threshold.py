"""The confidence from which a verdict is `supported`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats
from tqdm import tqdm

from napari_wsi_trust.model.config import Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.replay import Replay, stopping_point
from napari_wsi_trust.verdict.rules import judge

BOUND_CONFIDENCE = 0.9


THRESHOLDS_TRIED = 200


def error_bound(wrong: int, supported: int) -> float:
    """The one-sided Clopper-Pearson bound on the share of wrong verdicts."""
    return float(stats.beta.ppf(BOUND_CONFIDENCE, wrong + 1, supported - wrong)) if wrong < supported else 1.0


def least_patients(error_rate: float) -> int:
    """How many verdicts, all of them right, it takes to back this rate."""
    return int(np.ceil(np.log(1 - BOUND_CONFIDENCE) / np.log(1 - error_rate)))


def with_threshold(task: Task, threshold: float | None) -> Task:
    update = {"least_confidence": threshold, "least_confidence_at_new_site": threshold}
    return task.model_copy(update={"calibration": task.calibration.model_copy(update=update)})


def find_threshold(task: Task, replays: Sequence[Replay], error_rate: float, floor: float = 0) -> float | None:
    """The lowest confidence at which the bound on wrong `supported` verdicts is within `error_rate`.

    A case is examined further only if the analysis would do so at that confidence.
    """
    counts = Counter(replay.sample.term for replay in replays)
    if len(counts) < len(task.terms):
        return None
    # Where a finding is rare, never naming it would be right often enough.
    error_rate = min(error_rate, (1 - max(counts.values()) / len(replays)) / 2)
    if not error_rate or len(replays) < least_patients(error_rate):
        return None
    while True:
        threshold = _lowest_threshold(task, replays, error_rate, floor)
        candidate = with_threshold(task, threshold)
        unsettled = [replay for replay in replays if replay.end(candidate) is None]
        if not unsettled:
            return threshold
        for replay in tqdm(unsettled, f"Calibrating {task.name}", unit="slide", leave=False, disable=None):
            replay.settle(candidate)


def _lowest_threshold(task: Task, replays: Sequence[Replay], error_rate: float, floor: float) -> float | None:
    cases = [(replay.sample.term, replay.observations(task), replay.is_all) for replay in replays]
    confidences = [observations.confidence for _, seen, _ in cases for observations in seen]
    tried = np.quantile(confidences, np.linspace(0, 1, THRESHOLDS_TRIED), method="lower")
    for threshold in np.unique(np.maximum(tried, max(floor, 0.5))).tolist():
        candidate = with_threshold(task, threshold)
        is_wrong = []
        for truth, seen, is_all in cases:
            index, status = stopping_point(candidate, seen, is_all=is_all) or (0, None)
            if status is Status.SUPPORTED:
                is_wrong.append(seen[index].term != truth)
        if error_bound(sum(is_wrong), len(is_wrong)) <= error_rate:
            quick = [
                seen[0].term != truth for truth, seen, _ in cases if judge(candidate, seen[0])[0] is Status.SUPPORTED
            ]
            if sum(quick) <= error_rate * len(quick):
                return float(threshold)
    return None
