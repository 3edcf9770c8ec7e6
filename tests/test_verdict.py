from dataclasses import replace

import pytest

from napari_wsi_trust.analysis.effort import Effort
from napari_wsi_trust.analysis.verdict import Observations, judge, suspicion_threshold
from napari_wsi_trust.nn.config import Calibration, FocusLimits, Limits, Task
from napari_wsi_trust.result.types import Status

FOCUS = FocusLimits(clean_mean=-2, clean_deviation=1, finding_median=2)
TASK = Task(
    name="colon",
    terms=("adenocarcinoma", "benign"),
    negatives=("benign",),
    limits=Limits(
        least_sharpness=0.3,
        least_organ_over_chance=1,
        usual_distance=1.5,
        largest_distance=2,
        focus=FOCUS,
        most_fields=2000,
    ),
    calibration=Calibration(least_confidence=0.9),
)
FINDING = Observations(
    term="adenocarcinoma",
    confidence=0.95,
    conflict=0.01,
    task_was_guessed=False,
    site_is_new=False,
    features_are_remade=False,
    organ_over_chance=3,
    distance=1,
    coverage=0.01,
    examined_fields=20,
    tissue_fields=2000,
    blurred_share=0,
    foci=(3, 2, 1),
    scan_is_too_coarse=False,
    has_unreadable_parts=False,
)
ABSENCE = replace(FINDING, term="benign", coverage=1, foci=())


@pytest.mark.parametrize("seen", [FINDING, ABSENCE])
def test_only_a_calibrated_task_is_supported(seen):
    assert judge(TASK, seen) == (Status.SUPPORTED, ())
    uncalibrated = TASK.model_copy(update={"calibration": Calibration()})
    assert judge(uncalibrated, seen) == (Status.REVIEW, ("The colon task is not validated.",))


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (replace(FINDING, confidence=0.89), "not confident"),
        (replace(FINDING, conflict=0.7), "disagree"),
        (replace(FINDING, task_was_guessed=True), "guessed"),
        (replace(FINDING, tissue_fields=2001), "much smaller pieces"),
        (replace(FINDING, distance=1.6), "looks unusual"),
        (replace(FINDING, site_is_new=True), "not validated for slides from a new site"),
        (replace(FINDING, features_are_remade=True), "another tool's feature files"),
        (replace(FINDING, foci=(2,)), "one small focus"),
        (replace(FINDING, blurred_share=0.5), "blurred"),
        (replace(FINDING, has_unreadable_parts=True), "could not be read"),
        (replace(FINDING, scan_is_too_coarse=True), "less detail"),
        (replace(ABSENCE, coverage=0.999), "Not all tissue was examined at high power (>99%)"),
        (replace(ABSENCE, foci=(1,)), "suspicious"),
        (replace(ABSENCE, blurred_share=0.06), "blurred"),
    ],
)
def test_each_doubt_alone_asks_for_review(seen, words):
    status, [reason] = judge(TASK, seen)
    assert status is Status.REVIEW
    assert words in reason


@pytest.mark.parametrize("change", [{"distance": 2.1}, {"organ_over_chance": 0.9}])
def test_unfamiliar_tissue_outranks_confidence(change):
    assert judge(TASK, replace(FINDING, **change))[0] is Status.UNFAMILIAR


def test_the_bar_for_a_focus_rises_with_the_slide_but_not_past_a_typical_finding():
    assert [suspicion_threshold(FOCUS, fields) for fields in (1, 50, 10**6)] == pytest.approx([0, 1.0902, 2], abs=1e-4)


SUPPORTED, REVIEW, UNFAMILIAR = (("a", status) for status in Status)


@pytest.mark.parametrize(
    ("effort", "looks", "stops"),
    [
        (Effort.NORMAL, [SUPPORTED], False),
        (Effort.NORMAL, [REVIEW, SUPPORTED, SUPPORTED], True),
        (Effort.NORMAL, [SUPPORTED, REVIEW, SUPPORTED], False),
        (Effort.NORMAL, [("b", Status.SUPPORTED), SUPPORTED], False),
        (Effort.NORMAL, [REVIEW, REVIEW], False),
        (Effort.NORMAL, [UNFAMILIAR], True),
        (Effort.QUICK, [REVIEW], True),
        (Effort.THOROUGH, [SUPPORTED, SUPPORTED], False),
        (Effort.THOROUGH, [UNFAMILIAR], False),
    ],
)
def test_when_looking_stops(effort, looks, stops):
    assert effort.is_spent(looks) is stops


def test_a_negative_names_what_was_not_found(planted_result):
    probabilities = {"adenocarcinoma": 0.1, "benign": 0.8, "squamous cell carcinoma": 0.1}
    result = replace(planted_result, term="benign", probabilities=probabilities)
    assert result.headline == "No adenocarcinoma or squamous cell carcinoma found"


def test_a_stopped_analysis_is_never_supported(planted_result):
    stopped = replace(planted_result, status=Status.SUPPORTED, reasons=(), provisional=True).stopped()
    assert (stopped.status, stopped.provisional) == (Status.REVIEW, False)
    assert "stopped" in stopped.reasons[0]
