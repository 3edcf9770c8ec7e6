from dataclasses import replace

import numpy as np
import pytest

from napari_wsi_trust.model.task import Calibration, Earned, Limits, Supervision, Task
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.verdict.measurements import Measurements, Opinion
from napari_wsi_trust.verdict.rules import RULES, Case, judge
from napari_wsi_trust.verdict.stopping import should_stop

TASK = Task(
    name="colon",
    terms=("adenocarcinoma", "benign"),
    negatives=("benign",),
    screens=True,
    earned=(Earned(spread=2, broad_bar=-2),),
    limits=Limits(
        least_sharpness=0.4,
        least_organ_over_chance=1,
        least_likeness=0.3,
        usual_distance=1.5,
        largest_distance=2,
        usual_distance_of_slides=1.2,
        usual_organ_of_slides=2.5,
        largest_other_stain_share=0.5,
    ),
    calibration=Calibration(least_confidence=0.9, sites=("our lab",)),
)
SHARP = np.full(100, 0.5, np.float32)
MEASURED = Measurements(
    organ_over_chance=3,
    likeness=0.8,
    distance=1,
    sample_sharpness=SHARP,
    sharpness=SHARP,
    tissue_tiles=2000,
    coverage=0.01,
    peak_suspicion=8,
)
FINDING = Case(TASK, "Our Lab", Opinion(term="adenocarcinoma", confidence=0.95, conflict=0.01), MEASURED)


def measured(case, **changes):
    return replace(case, measured=replace(case.measured, **changes))


def opined(case, **changes):
    return replace(case, opinion=replace(case.opinion, **changes))


def tasked(case, **changes):
    return replace(case, task=case.task.model_copy(update=changes))


def with_blur(tiles, sharpness):
    return np.concatenate([np.full(tiles, sharpness, np.float32), SHARP[tiles:]])


ABSENCE = opined(measured(FINDING, coverage=1, peak_suspicion=0), term="benign")
DOUBTS = [
    (opined(FINDING, confidence=0.89), "not_confident"),
    (opined(FINDING, conflict=0.7), "magnifications_disagree"),
    (measured(FINDING, task_was_guessed=True), "organ_guessed"),
    (measured(FINDING, distance=1.3), "unusual_tissue"),
    (measured(FINDING, features_are_remade=True), "other_features"),
    (measured(FINDING, peak_suspicion=2), "small_focus"),
    (measured(FINDING, sample_sharpness=with_blur(60, 0.35)), "blurred"),
    (measured(FINDING, has_unreadable_parts=True), "damaged"),
    (measured(FINDING, scan_is_too_coarse=True), "too_coarse"),
    (measured(FINDING, inputs=Supervision.TILES), "not_validated"),
    (replace(FINDING, site="another lab"), "not_validated"),
    (tasked(ABSENCE, calibration=Calibration(sites=("our lab",))), "not_validated"),
    (measured(ABSENCE, organ_over_chance=2.4), "unusual_tissue"),
    (measured(ABSENCE, coverage=0.999), "not_all_examined"),
    (measured(ABSENCE, left_out_share=0.001), "tissue_left_out"),
    (measured(ABSENCE, peak_suspicion=2.2), "suspicious_focus"),
    (measured(ABSENCE, broad_suspicion=-1.9), "suspicious_area"),
    (measured(ABSENCE, under_ink_mm2=0.01, widest_ink_um=110), "under_ink"),
    (measured(ABSENCE, sharpness=with_blur(6, 0.35)), "blurred"),
    (measured(ABSENCE, sharpness=with_blur(1, 0.27)), "blurred"),
]
STRANGE = [{"distance": 2.1}, {"organ_over_chance": 0.9}, {"likeness": 0.2}, {"other_stain_share": 0.6}]


@pytest.mark.parametrize("case", [FINDING, ABSENCE])
def test_with_no_reason_against_it_a_verdict_is_supported(case):
    assert (judge(case).status, judge(case).reasons) == (Status.SUPPORTED, ())


@pytest.mark.parametrize(("case", "code"), DOUBTS)
def test_each_doubt_alone_asks_for_review(case, code):
    verdict = judge(case)
    assert (verdict.status, verdict.codes) == (Status.REVIEW, (code,))
    assert verdict.reasons[0].endswith(".")


def test_what_forbids_a_negative_does_not_weaken_a_finding():
    hidden = measured(FINDING, left_out_share=0.5, widest_ink_um=900, sharpness=with_blur(30, 0.27))
    assert judge(measured(hidden, organ_over_chance=2.4)).status is Status.SUPPORTED


def test_an_experimental_task_is_not_clear_until_a_lab_validates_it():
    case = tasked(FINDING, is_experimental=True)
    assert judge(replace(case, site="another lab")).codes == ("experimental_task", "not_validated")
    assert judge(case).status is Status.SUPPORTED


def test_an_unvalidated_task_is_not_confident_below_the_threshold_of_its_held_out_cases():
    assert judge(replace(opined(FINDING, confidence=0.85), site="x")).codes == ("not_confident", "not_validated")


@pytest.mark.parametrize("change", STRANGE)
def test_unfamiliar_tissue_outranks_confidence_and_gets_no_word_on_foci(change):
    verdict = judge(measured(ABSENCE, peak_suspicion=9, **change))
    assert verdict.status is Status.UNFAMILIAR
    assert "suspicious_focus" not in verdict.codes


def test_every_rule_is_tried_here():
    tried = {code for _, code in DOUBTS} | {"experimental_task", "other_stain", "unfamiliar_tissue"}
    assert sorted(tried) == sorted(rule.code for rule in RULES)


CLEAR = judge(replace(FINDING, site="another lab"))
OTHER_TERM = judge(ABSENCE)
DOUBTED = judge(opined(FINDING, confidence=0.6))
UNFAMILIAR = judge(measured(FINDING, distance=9))


@pytest.mark.parametrize(
    ("effort", "verdicts", "stops"),
    [
        (Effort.NORMAL, [CLEAR], False),
        (Effort.NORMAL, [DOUBTED, CLEAR, CLEAR], True),
        (Effort.NORMAL, [CLEAR, DOUBTED, CLEAR], False),
        (Effort.NORMAL, [OTHER_TERM, CLEAR], False),
        (Effort.NORMAL, [DOUBTED, DOUBTED], False),
        (Effort.NORMAL, [UNFAMILIAR], True),
        (Effort.QUICK, [DOUBTED], True),
        (Effort.THOROUGH, [CLEAR, CLEAR], False),
        (Effort.THOROUGH, [UNFAMILIAR], False),
    ],
)
def test_when_looking_stops(effort, verdicts, stops):
    assert should_stop(effort, verdicts) is stops


def test_a_finding_is_followed_to_its_edge():
    assert not should_stop(Effort.NORMAL, [CLEAR, CLEAR], is_outlined=False)


def test_a_negative_names_what_was_not_found(planted_result):
    probabilities = {"adenocarcinoma": 0.1, "benign": 0.8, "squamous cell carcinoma": 0.1}
    result = replace(planted_result, status=Status.REVIEW, term="benign", probabilities=probabilities)
    assert result.headline == "No adenocarcinoma or squamous cell carcinoma found"
    assert replace(result, status=Status.UNFAMILIAR).headline == "No diagnosis: unfamiliar tissue"


def test_a_stopped_analysis_is_neither_supported_nor_clear(planted_result):
    running = replace(planted_result, status=Status.SUPPORTED, reasons=(), reason_codes=(), provisional=True)
    stopped = running.stopped()
    assert (stopped.status, stopped.provisional, stopped.reason_codes) == (Status.REVIEW, False, ("stopped",))
    assert not replace(running, reason_codes=("not_validated",)).stopped().is_clear
