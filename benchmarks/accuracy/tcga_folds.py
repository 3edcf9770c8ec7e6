"""What the benchmarks on TCGA share: a model for each fold, trained as a user would, each in a process of its own."""

import csv
import multiprocessing
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from napari_wsi_trust import train
from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.training.calibration.cross_validation import first_rounds
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import make_folds

FOLDS = 5


def samples_in(sheet):
    samples, problems = Cohort(Path(sheet)).read(())
    assert not problems, problems
    return samples


def splits(samples, by):
    """Return the samples to learn from and those to test, for each fold."""
    parts = make_folds(samples, by, FOLDS, seed=0)
    return [([sample for other in parts if other is not part for sample in other], part) for part in parts]


def trained_on(samples):
    """Return an analyzer for a model with default settings."""
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "cohort.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [[each.path, each.task, each.term, each.patient, each.site] for each in samples]
            csv.writer(file).writerows([["slide", "task", "term", "patient", "site"], *rows])
        return Analyzer(load_model(train(file.name, Path(folder, "model"), device="cpu")))


def replays_of(analyzer, samples):
    replays, failures = first_rounds(analyzer, samples)
    assert not failures, failures
    return replays


def task_of(replay):
    config = replay.analyzer.model.config
    return config.tasks[config.task_index(replay.sample.task)]


def outcomes_of(replays):
    return [outcome_of(replay, task_of(replay)) for replay in replays]


def in_parallel(function, jobs):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(len(jobs), context.cpu_count()), context, torch.set_num_threads, (1,)) as pool:
        return list(map(pickle.loads, pool.map(_run, [pickle.dumps((function, job)) for job in jobs])))


def _run(job):
    """As bytes, or torch would open a file for each of many thousand tensors."""
    function, arguments = pickle.loads(job)
    return pickle.dumps(function(*arguments))
