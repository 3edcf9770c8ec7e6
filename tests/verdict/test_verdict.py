from dataclasses import replace

import pytest

from napari_wsi_trust.model.config import Calibration, FocusLimits, Limits, Task
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.verdict.rules import Observations, judge
from napari_wsi_trust.verdict.stopping import should_stop

FOCUS = FocusLimits(clean_mean=-2, clean_deviation=1, finding_median=2)
TASK = Task(
    name="colon",
    terms=("adenocarcinoma", "benign"),
    negatives=("benign",),
    limits=Limits(
        least_sharpness=0.3,
        least_organ_over_chance=1,
        least_likeness=0.3,
        usual_distance=1.5,
        largest_distance=2,
        largest_other_stain_share=0.5,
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
    likeness=0.8,
    distance=1,
    other_stain_share=0,
    coverage=0.01,
    examined_tiles=20,
    tissue_tiles=2000,
    blurred_share=0,
    has_illegible_tile=False,
    foci=(3, 2, 1),
    broadest_finding_tiles=3,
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
        (replace(FINDING, tissue_tiles=2001), "small foci"),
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
        (replace(ABSENCE, blurred_share=0.01, has_illegible_tile=True), "too blurred to be cleared"),
    ],
)
def test_each_doubt_alone_asks_for_review(seen, words):
    status, [reason] = judge(TASK, seen)
    assert status is Status.REVIEW
    assert words in reason


@pytest.mark.parametrize(
    "change", [{"distance": 2.1}, {"organ_over_chance": 0.9}, {"likeness": 0.2}, {"other_stain_share": 0.6}]
)
def test_unfamiliar_tissue_outranks_confidence(change):
    assert judge(TASK, replace(FINDING, **change))[0] is Status.UNFAMILIAR


def test_tiles_speak_for_a_whole_slide_only_through_a_broad_finding_or_a_full_search():
    broad, clear = (replace(seen, tissue_tiles=10**5, broadest_finding_tiles=16) for seen in (FINDING, ABSENCE))
    assert judge(TASK, broad) == judge(TASK, clear) == (Status.SUPPORTED, ())
    [reason] = judge(TASK.model_copy(update={"negatives": ()}), broad)[1]
    assert "much smaller pieces" in reason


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
    assert should_stop(effort, looks) is stops


def test_a_negative_names_what_was_not_found(planted_result):
    probabilities = {"adenocarcinoma": 0.1, "benign": 0.8, "squamous cell carcinoma": 0.1}
    result = replace(planted_result, status=Status.REVIEW, term="benign", probabilities=probabilities)
    assert result.headline == "No adenocarcinoma or squamous cell carcinoma found"


def test_a_stopped_analysis_is_never_supported(planted_result):
    stopped = replace(planted_result, status=Status.SUPPORTED, reasons=(), provisional=True).stopped()
    assert (stopped.status, stopped.provisional) == (Status.REVIEW, False)
    assert "stopped" in stopped.reasons[0]
