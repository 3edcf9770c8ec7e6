"""The confidence from which a verdict is `supported`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.options import USUAL_ERROR_RATE, TrainingOptions
from napari_wsi_trust.training.plan import site_of
from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.verdict.rules import judge
from napari_wsi_trust.verdict.stopping import should_stop

BOUND_CONFIDENCE = 0.9
THRESHOLDS_TRIED = 50
LEAST_SITES_FOR_NEW_SITES = 10


def error_bound(wrong: int, supported: int) -> float:
    """The one-sided Clopper-Pearson bound on the share of wrong verdicts."""
    return float(stats.beta.ppf(BOUND_CONFIDENCE, wrong + 1, supported - wrong)) if wrong < supported else 1.0


def least_patients(error_rate: float) -> int:
    """How many verdicts, all of them right, it takes to back this rate."""
    return int(np.ceil(np.log(1 - BOUND_CONFIDENCE) / np.log(1 - error_rate)))


def with_threshold_from(task: Task, replays: Sequence[Replay], options: TrainingOptions) -> Task:
    """Return the task with the threshold that these held-out cases back, and with where it holds."""
    error_rate = options.error_rate or USUAL_ERROR_RATE
    slides = [replay for replay in replays if replay.inputs is Supervision.SLIDES]
    inputs = Supervision.SLIDES if len(slides) >= least_patients(error_rate) else Supervision.TILES
    cases = [replay for replay in replays if replay.inputs is inputs]
    sites = tuple(sorted({site_of(replay.sample) for replay in cases})) if options.error_rate else ()
    task = _with(task, inputs=inputs, sites=sites)
    holds_at_new_sites = options.for_new_sites and len(sites) >= LEAST_SITES_FOR_NEW_SITES
    threshold = find_threshold(_with(task, holds_at_new_sites=True), cases, error_rate)
    return _with(task, least_confidence=threshold, holds_at_new_sites=holds_at_new_sites)


def _with(task: Task, **calibration: object) -> Task:
    return task.model_copy(update={"calibration": task.calibration.model_copy(update=calibration)})


def find_threshold(task: Task, replays: Sequence[Replay], error_rate: float) -> float | None:
    """The lowest confidence at which the bound on wrong `supported` verdicts is within `error_rate`.

    A case is examined further only if the analysis would do so at that confidence.
    """
    counts = Counter(replay.sample.term for replay in replays)
    if len(counts) < len(task.terms):
        return None
    # Where a finding is rare, never naming it would be right often enough.
    error_rate = min(error_rate, (1 - max(counts.values()) / len(replays)) / 2)
    if len(replays) < least_patients(error_rate):
        return None
    while True:
        threshold = _lowest_threshold(task, replays, error_rate)
        candidate = _with(task, least_confidence=threshold)
        unsettled = [replay for replay in replays if replay.end(candidate) is None]
        if not unsettled:
            return threshold
        for replay in counted(unsettled, f"Calibrating {task.name}", "slide"):
            replay.settle(candidate)


def _lowest_threshold(task: Task, replays: Sequence[Replay], error_rate: float) -> float | None:
    cases = [[each.verdict(task, "").case for each in replay.predictions] for replay in replays]
    confidences = [case.opinion.confidence for own in cases for case in own]
    tried = np.quantile(confidences, np.linspace(0, 1, THRESHOLDS_TRIED), method="lower")
    for threshold in np.unique(np.maximum(tried, 0.5)).tolist():
        candidate = _with(task, least_confidence=threshold)
        is_wrong = []
        is_wrong_at_first = []
        for replay, own in zip(replays, cases, strict=True):
            verdicts = [judge(replace(case, task=candidate)) for case in own]
            stops = (index for index in range(len(own)) if should_stop(Effort.NORMAL, verdicts[: index + 1]))
            end = next(stops, len(own) - 1 if replay.predictions[-1].is_last else None)
            if end is not None and verdicts[end].status is Status.SUPPORTED:
                is_wrong.append(verdicts[end].term != replay.sample.term)
            if verdicts[0].status is Status.SUPPORTED:
                is_wrong_at_first.append(verdicts[0].term != replay.sample.term)
        is_bounded = error_bound(sum(is_wrong), len(is_wrong)) <= error_rate
        if is_bounded and sum(is_wrong_at_first) <= error_rate * len(is_wrong_at_first):
            return float(threshold)
    return None
