"""A model fitted to all its parts, and calibrated on what models that had not seen each part made of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.training.calibration.limits import measure_limits
from napari_wsi_trust.training.calibration.outcomes import Outcome, outcome_of
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.calibration.temperature import fit_temperatures
from napari_wsi_trust.training.calibration.threshold import find_threshold, with_threshold
from napari_wsi_trust.training.cohort.folds import By, Part, hold_out
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.prefetch import prefetch_slides
from napari_wsi_trust.training.progress import say
from napari_wsi_trust.training.recipe import sites_of
from napari_wsi_trust.training.trainer import Trainer

# The fewest with which a verdict can be `supported` before all is seen.
FIRST_LOOKS = 2
# A held-out site is stranger to its fold than a new one is to the whole model, so more of its errors are unfamiliar.
LEAST_CONFIDENCE_FOR_NEW_SITES = 0.6
MOST_TILES_A_TASK = 500
MOST_TRAINING_CASES_A_TASK = 20


@dataclass(frozen=True)
class Validated:
    model: Model
    by_patient: list[Outcome]
    #: With the usual threshold, as for slides whose site is not given.
    by_site: list[Outcome]


def fit_and_calibrate(trainer: Trainer, patient_parts: Sequence[Part], site_parts: Sequence[Part]) -> Validated:
    choices = trainer.choices
    samples = [sample for part in patient_parts for sample in part]
    by_patient = _out_of_fold(trainer, patient_parts, "patient")
    by_site = _out_of_fold(trainer, site_parts, "site")
    say("Fitting to all patients")
    model = trainer.fit(patient_parts)
    tasks = []
    patient_outcomes = []
    site_outcomes = []
    for task in model.config.tasks:
        own, elsewhere = (
            [each for each in replays if each.sample.task == task.name] for replays in (by_patient, by_site)
        )
        usual = own
        if {replay.sample.term for replay in own} < set(task.terms):
            # With a term never held out, only training cases can show its range, and nothing can be promised.
            cases = _one_a_patient([s for s in samples if s.task == task.name and s.term], choices.seed, by_term=True)
            usual = _first_looks(Analyzer(model, choices.device), _some_of_each_term(cases)) + own
        if not usual:
            raise TrustError(f"No tissue was found on the images of {task.name}; check them and their mpp.")
        sites = sites_of(samples, task.name)
        task = task.model_copy(update={"limits": measure_limits(task, usual), "sites": sites})
        task = task.model_copy(update={"calibration": fit_temperatures(task, own)})
        if choices.for_new_sites:
            rate = choices.error_rate if len(sites) > 1 else 0
            threshold = at_new_site = find_threshold(task, own, rate, floor=LEAST_CONFIDENCE_FOR_NEW_SITES)
        else:
            threshold = find_threshold(task, own, choices.error_rate)
            at_new_site = threshold and find_threshold(task, elsewhere, choices.error_rate, floor=threshold)
        task = with_threshold(task, threshold)
        for replay in elsewhere if threshold else ():
            replay.settle(task)
        patient_outcomes += [outcome_of(replay, task) for replay in own]
        site_outcomes += [outcome_of(replay, task) for replay in elsewhere]
        calibration = task.calibration.model_copy(update={"least_confidence_at_new_site": at_new_site})
        tasks.append(task.model_copy(update={"calibration": calibration}))
    return Validated(_with_tasks(model, tasks), patient_outcomes, site_outcomes)


def _with_tasks(model: Model, tasks: Sequence[Task]) -> Model:
    return replace(model, config=model.config.model_copy(update={"tasks": tuple(tasks)}))


def _out_of_fold(trainer: Trainer, parts: Sequence[Part], by: By) -> list[Replay]:
    chosen = set(_one_a_patient([sample for part in parts for sample in part], trainer.choices.seed))
    replays = []
    for index in range(len(parts)):
        rest, tested = hold_out(parts, index, by)
        if tested := tuple(sample for sample in tested if sample in chosen and getattr(sample, by)):
            held_out = "site" if trainer.choices.for_new_sites else by
            say(f"Fitting without fold {index + 1} of {len(parts)}, by {held_out}")
            model = trainer.fit(rest)
            prefetch_slides(tested, model, trainer.choices, looks=FIRST_LOOKS)
            replays += _first_looks(Analyzer(model, trainer.choices.device), tested)
    return replays


def _one_a_patient(samples: Sequence[Sample], seed: int, *, by_term: bool = False) -> list[Sample]:
    """In each task. Tiles can be very many, and a few hundred are enough."""
    chosen: dict[tuple[object, ...], Sample] = {}
    tiles: dict[str, set[str]] = {}
    owners: dict[str, str] = {}
    for index in np.random.default_rng(seed).permutation(len(samples)):
        sample = samples[index]
        patients = tiles.setdefault(sample.task, set()) if sample.kind is Kind.TILE else set()
        is_copy = owners.setdefault(sample.fingerprint, sample.patient) != sample.patient
        if sample.term and sample.is_sharp and (by_term or (len(patients) < MOST_TILES_A_TASK and not is_copy)):
            patients.add(sample.patient)
            chosen.setdefault((sample.task, sample.patient, by_term and sample.term), sample)
    return list(chosen.values())


def _some_of_each_term(samples: Sequence[Sample]) -> list[Sample]:
    terms = sorted({sample.term or "" for sample in samples})
    return [each for term in terms for each in [s for s in samples if s.term == term][:MOST_TRAINING_CASES_A_TASK]]


def _first_looks(analyzer: Analyzer, samples: Sequence[Sample]) -> list[Replay]:
    replays = []
    for sample in tqdm(samples, "Analysing held-out cases", unit="case", leave=False, disable=None):
        replay = Replay(sample, analyzer)
        # A tile of fat can hold no tissue to speak of. It gets no verdict in use either.
        with suppress(TrustError):
            replay.look_until(lambda: len(replay.looks) >= FIRST_LOOKS)  # noqa: B023
            replays.append(replay)
    return replays
