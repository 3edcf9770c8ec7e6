"""What the benchmarks on TCGA share: five fits with default settings, each calibrated without its test cases.

A fold's limits, temperatures and threshold come from the other four folds' held-out predictions. The models behind
those did learn from the test fold; `wsi-trust evaluate --folds 5` avoids even that, at three times the fits.
"""

from dataclasses import replace
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.training.calibration.cross_validation import first_rounds, one_a_patient
from napari_wsi_trust.training.calibration.limits import measure_limits
from napari_wsi_trust.training.calibration.temperature import fit_temperatures
from napari_wsi_trust.training.calibration.threshold import with_threshold_from
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import make_folds
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import untrained_config
from napari_wsi_trust.training.trainer import Trainer

FOLDS = 5
OPTIONS = TrainingOptions(device="cpu")


def samples_in(sheet):
    samples, problems = Cohort(Path(sheet)).read(())
    assert not problems, problems
    return samples


def replays_of(analyzer, samples):
    replays, failures = first_rounds(analyzer, samples)
    assert not failures, failures
    return replays


def held_out(samples, by):
    """Return each fold's replays, and its calibrated tasks by name. The fits stay in the cache for another run."""
    trainer = Trainer(samples, untrained_config(samples, OPTIONS), OPTIONS)
    parts = make_folds(samples, by, FOLDS, OPTIONS.seed)
    folds = [replays_of(Analyzer(trainer.fit([each for each in parts if each is not part])), part) for part in parts]
    rests = [[replay for other in folds if other is not fold for replay in other] for fold in folds]
    return [(fold, calibrated(trainer.config, rest)) for fold, rest in zip(folds, rests, strict=True)]


def once_a_patient(replays):
    chosen = set(one_a_patient([replay.sample for replay in replays], OPTIONS.seed))
    return [replay for replay in replays if replay.sample in chosen]


def calibrated(config, replays):
    tasks = {}
    for task in config.tasks:
        own = once_a_patient([replay for replay in replays if replay.sample.task == task.name])
        measured = {"limits": measure_limits(task, own), "calibration": fit_temperatures(task, own)}
        tasks[task.name] = with_threshold_from(task.model_copy(update=measured), own, OPTIONS)
    return tasks


def with_sample(replay, **changes):
    return replace(replay, sample=replace(replay.sample, **changes))
