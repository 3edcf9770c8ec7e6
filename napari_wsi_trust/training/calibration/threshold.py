"""The confidence from which a verdict is `supported`, and where that holds."""

from collections import Counter
from collections.abc import Sequence

from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.model.bound import is_disproved, least_patients
from napari_wsi_trust.model.task import USUAL_ERROR_RATE, Supervision, Task
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.calibration.search import (
    Backing,
    Call,
    CallsAt,
    backed_threshold,
    bound_by_sites,
    clear_threshold,
    grouped,
)
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import site_of
from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.verdict.rules import LIFTED_BY_VALIDATION, Verdict


def with_threshold_from(task: Task, replays: Sequence[Replay], options: TrainingOptions) -> Task:
    """Return the task with the threshold that these held-out cases back, or else with one for `clear` alone."""
    named = [replay for replay in replays if replay.sample.has_named_patient]
    cases = _of_one_kind(named, options.error_rate or USUAL_ERROR_RATE)
    if rate := rate_to_show(task, cases, options.error_rate):
        calls_at = calls_of(task, cases)
        if options.for_new_sites and (backing := backed_threshold(calls_at, rate, bound_by_sites)):
            return backed(task, backing, cases, options.error_rate).calibrated(holds_at_new_sites=True)
        if backing := backed_threshold(calls_at, rate):
            return backed(task, backing, cases, options.error_rate)
    # A task that whole slides have tested is for them, and tiles say nothing of which of its verdicts are clear.
    cases = _of_one_kind(replays, USUAL_ERROR_RATE) if task.is_experimental else _slides_of(replays)
    rate = rate_to_show(task, cases, USUAL_ERROR_RATE)
    return task.calibrated(least_confidence=clear_threshold(calls_of(task, cases), rate) if rate else None)


def backed(task: Task, backing: Backing, cases: Sequence[Replay], error_rate: float) -> Task:
    """Return the task as validated at the labs of these cases, but for any whose own calls disprove the rate."""
    by_site = grouped(backing.calls, "site")
    failed = {site for site, own in by_site.items() if is_disproved(error_rate, sum(c.is_wrong for c in own), len(own))}
    return task.calibrated(
        least_confidence=backing.threshold,
        error_rate=error_rate,
        sites=tuple(sorted({site_of(replay.sample) for replay in cases} - failed)),
        inputs=cases[0].inputs,
        unbacked_terms=tuple(term for term in task.terms if term not in grouped(backing.calls, "term")),
    )


def rate_to_show(task: Task, cases: Sequence[Replay], error_rate: float) -> float | None:
    """Return the share of wrong verdicts that these cases must rule out, or None if they are too few to."""
    counts = Counter(replay.sample.term for replay in cases)
    if not error_rate or len(counts) < len(task.terms):
        return None
    rate = strict_rate(error_rate, list(counts.values()))
    return rate if len(cases) >= least_patients(rate) else None


def strict_rate(error_rate: float, patients_by_term: Sequence[int]) -> float:
    """Return at most half the error of always naming the commonest term, which would do where a finding is rare."""
    return min(error_rate, (1 - max(patients_by_term) / sum(patients_by_term)) / 2)


def calls_of(task: Task, cases: Sequence[Replay]) -> CallsAt:
    """Return what gives these cases' calls at a threshold. Each is examined as far as an analysis would then."""

    def calls_at(threshold: float) -> list[Call]:
        candidate = task.calibrated(least_confidence=threshold)
        ends = {replay: replay.end(candidate) for replay in cases}
        if unsettled := [replay for replay in cases if ends[replay] is None]:
            for replay in counted(unsettled, f"Calibrating {task.name}", "slide"):
                replay.settle(candidate)
                ends[replay] = replay.end(candidate)
        return [call for replay, end in ends.items() if end and (call := _call(replay, *end))]

    return calls_at


def _call(replay: Replay, last: Prediction, verdict: Verdict) -> Call | None:
    """A quick analysis ends at the first prediction, so a wrong call there counts, whatever follows it."""
    truth = replay.sample.term
    if (first := replay.predictions[0]) is not last:
        quick = first.verdict(verdict.case.task, verdict.case.site)
        if quick.term != truth and set(quick.codes) <= LIFTED_BY_VALIDATION:
            verdict = quick
    if not set(verdict.codes) <= LIFTED_BY_VALIDATION:
        return None
    return Call(verdict.term, verdict.case.opinion.confidence, verdict.term != truth, verdict.case.site)


def _slides_of(replays: Sequence[Replay]) -> list[Replay]:
    return [replay for replay in replays if replay.inputs is Supervision.SLIDES]


def _of_one_kind(replays: Sequence[Replay], error_rate: float) -> list[Replay]:
    """The whole slides if there are enough, or else the tiles."""
    slides = _slides_of(replays)
    tiles = [replay for replay in replays if replay.inputs is Supervision.TILES]
    return slides if len(slides) >= least_patients(error_rate) else tiles
