"""Which held-out cases back a threshold, and for which labs."""

from dataclasses import replace

import pytest
from lab_cohorts import MODEL, TERMS, lab_rows, lab_sheet

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.model.task import Limits, Supervision
from napari_wsi_trust.training.calibration.cross_validation import first_rounds
from napari_wsi_trust.training.calibration.threshold import with_threshold_from
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.options import TrainingOptions


@pytest.fixture(scope="module")
def replays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held-out")
    samples, _ = Cohort(lab_sheet(folder, lab_rows(folder, 120))).read(())
    return first_rounds(Analyzer(load_model(MODEL)), samples)[0]


def calibrated(replays, change=lambda number, sample: {}, **options):
    changed = [
        replace(each, sample=replace(each.sample, **{"site": "ours"} | change(number, each.sample)))
        for number, each in enumerate(replays)
    ]
    task = replays[0].analyzer.model.config.tasks[1].model_copy(update={"limits": Limits()})
    task = task.calibrated(least_confidence=None, sites=())
    return with_threshold_from(task, changed, TrainingOptions(**options))


def holds_at(task, site):
    return task.is_validated_for(site, Supervision.SLIDES)


def test_without_patients_or_an_error_rate_there_is_only_a_threshold_for_clear(replays):
    assert holds_at(calibrated(replays), "ours")
    for task in calibrated(replays, lambda _, sample: {"patient": str(sample.path)}), calibrated(replays, error_rate=0):
        assert not holds_at(task, "ours")
        assert task.calibration.least_confidence <= 0.8


def test_a_model_that_only_names_the_common_term_is_never_supported(replays):
    common = replays[::2] * 4
    assert not holds_at(calibrated(common, lambda number, _: {"term": TERMS[number < 5]}), "ours")


def test_a_rare_term_is_not_validated_with_the_common_one(replays):
    task = calibrated(replays[::2] + replays[1:20:2])
    assert [task.is_validated_for("ours", Supervision.SLIDES, term) for term in TERMS] == [True, False]
    assert "The term" in replays[1].predictions[0].verdict(task, "ours").reasons[0]


@pytest.mark.parametrize(("sites", "is_asked", "holds"), [(10, True, True), (9, True, False), (10, False, False)])
def test_only_ten_held_out_sites_back_a_threshold_for_new_ones(replays, sites, is_asked, holds):
    task = calibrated(replays, lambda number, _: {"site": str(number % sites)}, for_new_sites=is_asked)
    assert (holds_at(task, "0"), holds_at(task, "new")) == (True, holds)


def test_a_site_whose_verdicts_are_wrong_does_not_hide_among_the_others(replays):
    task = calibrated(replays * 3, lambda number, _: {"site": "odd", "term": TERMS[1]} if number in (0, 2, 4) else {})
    assert (holds_at(task, "ours"), holds_at(task, "odd")) == (True, False)


def test_a_wrong_verdict_at_which_a_quick_analysis_would_end_counts(replays):
    def after_a_wrong_start(replay, other):
        return replace(replay, predictions=[replace(other.predictions[0], is_last=False), *replay.predictions])

    assert not holds_at(calibrated(list(map(after_a_wrong_start, replays, replays[1:]))), "ours")
