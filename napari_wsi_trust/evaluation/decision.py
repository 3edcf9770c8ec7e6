"""Whether a lab's patients validate a task: passed, failed, or about how many more it takes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.bound import TERM_ALLOWANCE, is_disproved, least_patients
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.model.validations import Answer
from napari_wsi_trust.training.calibration.limits import UNUSUAL_SHARE_OF_A_LONE_TASK, measure_limits
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.calibration.search import LOWEST_SUPPORTED, Call, backed_threshold
from napari_wsi_trust.training.calibration.temperature import fit_temperatures
from napari_wsi_trust.training.calibration.threshold import backed, calls_of, strict_rate
from napari_wsi_trust.wording import either

# Where one term is common, a lucky run of it could meet the bound. So the model must also rank cases beyond chance.
CHANCE_LEVEL = 0.002
# Fewer patients with other terms than the commonest cannot show that.
LEAST_OTHER_PATIENTS = 5
# More patients are asked for only if this share of them would then be supported, and if so many would do.
LEAST_USEFUL_SHARE = 0.25
MOST_PATIENTS_ASKED_FOR = 1000


@dataclass(frozen=True)
class Decision:
    """The answer, and the task with the lab's own limits, temperatures and, after a pass, threshold."""

    task: Task
    answer: Answer
    reason: str = ""
    more_patients: int = 0


def decide(in_force: Task, cases: Sequence[Replay], error_rate: float) -> Decision:
    """Judge a task, as it stands at a lab, on one case of each of that lab's patients."""
    known = [replay for replay in cases if replay.sample.term in in_force.terms]
    if not known:
        raise TrustError(f"No patient has a term of {in_force.name}; add some with {either(in_force.terms)}.")
    calibration = fit_temperatures(in_force, known).model_copy(update={"error_rate": error_rate})
    task = in_force.model_copy(update={"limits": measure_limits(in_force, known), "calibration": calibration})
    counts = Counter(_group_of(task, replay.sample.term) for replay in known)
    commonest, most = counts.most_common(1)[0]
    others = len(known) - most
    rate = strict_rate(error_rate, list(counts.values())) if others else error_rate
    calls_at = calls_of(task, cases)
    is_enough = others >= LEAST_OTHER_PATIENTS and len(cases) >= least_patients(rate)

    if is_enough and not _beats_chance(task, known, commonest):
        return Decision(
            task, Answer.FAILED, "The model was not shown to tell this lab's terms apart better than chance."
        )
    if is_enough and (backing := backed_threshold(calls_at, rate)):
        return Decision(backed(task, backing, cases, error_rate), Answer.PASSED)
    if _is_contradicted(in_force, cases):
        return Decision(task, Answer.FAILED, "The verdicts that were supported until now are too often wrong here.")

    calls = calls_at(LOWEST_SUPPORTED)
    wrong = sum(call.is_wrong for call in calls)
    found = f"{wrong} of the {len(calls)} verdicts that were sure enough and had no other doubt were wrong."
    needed = _patients_needed(calls, len(cases), rate)
    if needed is None and (is_enough or is_disproved(rate, wrong, len(calls))):
        return Decision(task, Answer.FAILED, f"{found} No confidence sets enough right ones apart.")
    more = max((needed or least_patients(rate, wrong)) - len(cases), LEAST_OTHER_PATIENTS - others, 1)
    if others < LEAST_OTHER_PATIENTS or rate < error_rate:
        found += f" Add above all patients whose term is not {commonest}."
    return Decision(task, Answer.TOO_FEW, found, more)


def _group_of(task: Task, term: str | None) -> str | None:
    """All negative terms count as one, as telling them apart shows nothing about findings."""
    return task.negatives[0] if term in task.negatives else term


def _beats_chance(task: Task, cases: Sequence[Replay], commonest: str | None) -> bool:
    terms = [index for index, term in enumerate(task.terms) if _group_of(task, term) == commonest]
    scores = np.array([float(replay.predictions[-1].probabilities(task)[terms].sum()) for replay in cases])
    has_it = np.array([_group_of(task, replay.sample.term) == commonest for replay in cases])
    return bool(stats.mannwhitneyu(scores[has_it], scores[~has_it], alternative="greater").pvalue < CHANCE_LEVEL)


def _is_contradicted(in_force: Task, cases: Sequence[Replay]) -> bool:
    """Whether these cases disprove an earlier validation, or the training's."""
    calibration = in_force.calibration
    if calibration.least_confidence is None:
        return False
    calls = calls_of(in_force, cases)(calibration.least_confidence)
    supported = [call for call in calls if in_force.is_validated_for(call.site, cases[0].inputs, call.term)]
    return is_disproved(calibration.error_rate, sum(call.is_wrong for call in supported), len(supported))


def _patients_needed(calls: Sequence[Call], patients: int, rate: float) -> int | None:
    """Return how many patients like these would pass, or None if no reasonable number would."""
    falling = sorted(calls, key=lambda call: -call.confidence)
    wrong = np.cumsum([call.is_wrong for call in falling])
    least_of_a_term = least_patients(TERM_ALLOWANCE * rate)
    step = max(patients // 20, 1)
    # The limits of a few patients are lenient. Those of more will call some of them unusual.
    most_calls = min(len(calls), round((1 - UNUSUAL_SHARE_OF_A_LONE_TASK) * patients))
    for total in range(patients + step, patients + MOST_PATIENTS_ASKED_FOR, step):
        scale = total / patients
        for count in range(most_calls, math.ceil(LEAST_USEFUL_SHARE * patients) - 1, -step):
            by_term = Counter(call.term for call in falling[:count]).values()
            backed_calls = sum(scale * own for own in by_term if scale * own >= least_of_a_term)
            if backed_calls >= least_patients(rate, math.ceil(scale * wrong[count - 1])):
                return total
    return None
