"""Setting a task's limits, temperatures and threshold from held-out cases, one for each patient."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize, stats
from torch import Tensor
from tqdm import tqdm

from napari_wsi_trust.analysis.verdict import BROAD_FINDING_FIELDS, judge
from napari_wsi_trust.nn.config import Calibration, FocusLimits, Limits, Task
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.replay import Replay, stopping_point

BOUND_CONFIDENCE = 0.9
# The shares of held-out cases that lie beyond each limit.
BLURRED_SHARE, UNUSUAL_SHARE, TOO_DISTANT_SHARE, OTHER_ORGAN_SHARE = 0.02, 0.1, 0.03, 0.005
# A single tile is often taken for another organ's, and a limit that let those pass would let any organ pass.
# So for tiles it is this part of what the clearest quarter get, in the term that other tasks claim most.
ORGAN_LIMIT_OF_TILES = 0.7
# Between what held-out sites and held-out organs get.
LEAST_LIKENESS = 0.3
# A handful of cases says little about how far others spread.
DISTANCE_MARGIN, LEAST_CASES_WITHOUT_MARGIN = 1.25, 45
SIZE_MARGIN = 4
LEAST_CASES_FOR_TEMPERATURE = 20
TEMPERATURES = (0.1, 20.0)
THRESHOLDS_TRIED = 200


def error_bound(wrong: int, supported: int) -> float:
    """The one-sided Clopper-Pearson bound on the share of wrong verdicts."""
    return float(stats.beta.ppf(BOUND_CONFIDENCE, wrong + 1, supported - wrong)) if wrong < supported else 1.0


def least_patients(error_rate: float) -> int:
    """How many verdicts, all of them right, it takes to back this rate."""
    return int(np.ceil(np.log(1 - BOUND_CONFIDENCE) / np.log(1 - error_rate)))


def measure_limits(task: Task, replays: Sequence[Replay]) -> Limits:
    looks = [replay.looks[-1] for replay in replays]
    distances = [max(look.distance for look in replay.looks) for replay in replays]
    organ_shares = [min(look.organ_over_chance for look in replay.looks) for replay in replays]
    has_margin = len(replays) < LEAST_CASES_WITHOUT_MARGIN
    usual, largest = np.quantile(distances, [1 - UNUSUAL_SHARE, 1 - TOO_DISTANT_SHARE]) * DISTANCE_MARGIN**has_margin
    terms = np.array([replay.sample.term for replay in replays])
    clearest = min(float(np.quantile(np.compress(terms == term, organ_shares), 0.75)) for term in set(terms))
    least_organ = ORGAN_LIMIT_OF_TILES * clearest
    if task.learnt_from_slides:
        # Under 1 only where tasks share an organ, or the organs are hard to tell apart.
        least_organ = min(float(np.quantile(organ_shares, OTHER_ORGAN_SHARE)), 0.999)
    usual_other_stain = np.quantile([look.other_stain_share for look in looks], 1 - TOO_DISTANT_SHARE)
    most_fields = max(SIZE_MARGIN * max(look.circumstances.tissue_fields for look in looks), BROAD_FINDING_FIELDS)
    clean, findings = [], []
    for replay, look in zip(replays, looks, strict=True):
        if look.finding_log_odds is not None and replay.sample.term in task.negatives:
            clean.append(look.finding_log_odds)
        elif look.finding_log_odds is not None:
            findings.append(float(look.finding_log_odds.max()))
    focus = None
    if clean and findings:
        deviation, mean = torch.std_mean(torch.cat(clean), correction=0)
        focus = FocusLimits(
            clean_mean=mean.item(), clean_deviation=deviation.item(), finding_median=np.median(findings)
        )
    sharpness = torch.cat([look.sharpness for look in looks]).numpy()
    return Limits(
        least_sharpness=0 if replays[0].sample.features else np.quantile(sharpness, BLURRED_SHARE),
        least_organ_over_chance=least_organ,
        # A small cohort may be so varied that no new case is much like it.
        least_likeness=min(LEAST_LIKENESS, max(look.likeness for look in looks) / 2),
        largest_other_stain_share=1 if replays[0].sample.features else (usual_other_stain + 1) / 2,
        usual_distance=usual,
        largest_distance=largest,
        focus=focus,
        most_fields=None if task.learnt_from_slides else most_fields,
    )


def fit_temperatures(task: Task, replays: Sequence[Replay]) -> Calibration:
    if len(replays) < LEAST_CASES_FOR_TEMPERATURE:
        return Calibration()
    truth = torch.tensor([task.terms.index(replay.sample.term or "") for replay in replays])
    looks = [replay.looks[-1] for replay in replays]
    return Calibration(
        temperature=_temperature(torch.stack([look.decoding.log_likelihoods for look in looks]), truth),
        fusion_temperature=_temperature(torch.stack([look.fused.log1p() for look in looks]), truth),
    )


def _temperature(logits: Tensor, truth: Tensor) -> float:
    def log_loss(log_temperature: float) -> float:
        # As if one more case were wrong: a cohort without errors would otherwise call for certainty.
        smoothing = 2 / (len(truth) + 2)
        return float(
            torch.nn.functional.cross_entropy(logits / np.exp(log_temperature), truth, label_smoothing=smoothing)
        )

    return float(np.exp(optimize.minimize_scalar(log_loss, bounds=np.log(TEMPERATURES), method="bounded").x))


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
        candidate, is_wrong = with_threshold(task, threshold), []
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
