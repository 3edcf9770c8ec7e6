"""What each magnification earned on held-out cases: its bar for a finding, and its say in the fusion."""

from collections.abc import Sequence

import numpy as np

from napari_wsi_trust.analysis.prediction import slide_evidence
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.task import CLEAN_SUSPICION, Earned, Supervision, Task, expected_peak
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.recipe import RECIPE

# Fewer give no mean and deviation worth the name.
LEAST_CASES = 3
# A handful of slides can agree by chance. Of their mean.
LEAST_DEVIATION_SHARE = 0.1
LEAST_SPREAD = 0.1
LEAST_BROAD_DEVIATION = 0.5


def measure_earned(task: Task, replays: Sequence[Replay]) -> tuple[Earned, ...]:
    """Return an entry for each magnification, or none without held-out cases."""
    if not replays:
        return ()
    if task.screens:
        replays = _most_telling(task, replays)
    count = len(replays[0].predictions[0].scores)
    earned = [Earned(spread=_spread(task, replays, index)) if task.screens else Earned() for index in range(count)]
    task = task.model_copy(update={"earned": tuple(earned)})
    for index in range(count - 1):
        earned[index] = earned[index].model_copy(update={"reliability": _reliability(task, replays, index)})
    earned[-1] = earned[-1].model_copy(update={"broad_bar": _broad_bar(task, replays)})
    return tuple(earned)


def _most_telling(task: Task, replays: Sequence[Replay]) -> Sequence[Replay]:
    """Whole slides where there are enough, as tiles hold little of what raises a false alarm on one."""
    slides = [replay for replay in replays if replay.inputs is Supervision.SLIDES]
    chosen = slides if sum(replay.sample.term in task.negatives for replay in slides) >= LEAST_CASES else replays
    for replay in chosen:
        if replay.sample.term in task.negatives:
            replay.examine_all()
    return chosen


def _spread(task: Task, replays: Sequence[Replay], magnification: int) -> float:
    """The spread that puts the bar just over the negative cases or, if findings overlap them, midway."""
    clean: list[float] = []
    findings: list[float] = []
    for replay in replays:
        last = replay.predictions[-1]
        suspicion = float(screening.suspicion(last.scores[magnification], task.negative_indices))
        reached = (suspicion - CLEAN_SUSPICION) / expected_peak(last.measured.tissue_tiles)
        (clean if replay.sample.term in task.negatives else findings).append(reached)
    if len(clean) < LEAST_CASES:
        return Earned().spread
    deviation = max(np.std(clean, ddof=1), LEAST_DEVIATION_SHARE * np.mean(clean))
    spread = np.mean(clean) + RECIPE.bar_deviations * deviation
    if len(findings) >= LEAST_CASES:
        spread = min(spread, (np.median(clean) + np.median(findings)) / 2)
    return max(float(spread), LEAST_SPREAD)


def _broad_bar(task: Task, replays: Sequence[Replay]) -> float | None:
    clean = [
        replay.predictions[-1].measured.broad_suspicion or 0
        for replay in replays
        if task.screens and replay.inputs is Supervision.SLIDES and replay.sample.term in task.negatives
    ]
    if len(clean) < LEAST_CASES:
        return None
    deviation = max(float(np.std(clean, ddof=1)), LEAST_BROAD_DEVIATION)
    return float(np.mean(clean)) + RECIPE.bar_deviations * deviation


def _reliability(task: Task, replays: Sequence[Replay], magnification: int) -> float:
    """How far above chance it names each term on its own, as if one more case of each had been a guess."""
    chance = 1 / len(task.terms)
    recalls = []
    for index, term in enumerate(task.terms):
        own = [replay.predictions[-1] for replay in replays if replay.sample.term == term]
        views = [slide_evidence(task, magnification, p.scores[magnification], p.measured.tissue_tiles) for p in own]
        recalls.append((sum(int(view.argmax()) == index for view in views) + chance) / (len(own) + 1))
    return max(float(np.mean(recalls) - chance) / (1 - chance), 0.0)
