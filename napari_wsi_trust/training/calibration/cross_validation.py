"""A model fitted to all its parts, and calibrated on what models that had not seen each part made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.patients import KnownPatients
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.training.calibration.earned import measure_earned
from napari_wsi_trust.training.calibration.limits import measure_limits
from napari_wsi_trust.training.calibration.outcomes import Outcome, outcome_of
from napari_wsi_trust.training.calibration.planting import smallest_focus_um
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.calibration.temperature import fit_temperatures
from napari_wsi_trust.training.calibration.threshold import with_threshold_from
from napari_wsi_trust.training.cohort.folds import By, Part, hold_out
from napari_wsi_trust.training.cohort.known import keys_of
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.prefetch import prefetch_predictions
from napari_wsi_trust.training.progress import counted, say
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.trainer import Trainer

# The fewest with which an analysis can end before all is seen.
FIRST_ROUNDS = 2
MOST_TRAINING_CASES_A_TERM = 20


@dataclass(frozen=True)
class Calibrated:
    """A finished model, and how its held-out cases ended."""

    model: Model
    outcomes: list[Outcome]
    #: Why each held-out case that got no verdict got none.
    not_tested: dict[Sample, str]


def fit_and_calibrate(trainer: Trainer, parts: Sequence[Part], by: By = "patient") -> Calibrated:
    """Fit once without each part and once to all, and set each task's numbers from the held-out cases."""
    options = trainer.options
    samples = [sample for part in parts for sample in part]
    replays, not_tested = _out_of_fold(trainer, parts, by)
    say("Fitting to all patients")
    model = trainer.fit(parts)
    tasks = []
    outcomes = []
    for task in model.config.tasks:
        say(f"Calibrating {task.name}")
        own = [replay for replay in replays if replay.sample.task == task.name]
        usual = own
        if {replay.sample.term for replay in own} < set(task.terms):
            # With a term never held out, only training cases can show its range, and nothing can be promised.
            usual = own + first_rounds(Analyzer(model, options.device), _some_of_each_term(task, samples))[0]
        if not usual:
            raise TrustError(f"No tissue was found on the images of {task.name}; check them and their mpp.")
        task = task.model_copy(update={"earned": measure_earned(task, own)})
        task = task.model_copy(
            update={"limits": measure_limits(task, usual), "is_experimental": _is_untried(task, own)}
        )
        task = task.model_copy(update={"calibration": fit_temperatures(task, own)})
        task = with_threshold_from(task, own, options)
        if task.screens and not task.is_experimental:
            task = task.model_copy(update={"smallest_focus_um": smallest_focus_um(task, own, options.seed)})
        tasks.append(task)
        outcomes += [outcome_of(replay, task) for replay in own]
    known = KnownPatients.of(key for sample in samples for key in keys_of(sample))
    config = model.config.model_copy(update={"tasks": tuple(tasks), "learnt_from": known})
    return Calibrated(replace(model, config=config), outcomes, not_tested)


def _is_untried(task: Task, replays: Sequence[Replay]) -> bool:
    """Whether the held-out whole slides are too few, or lack a term."""
    terms = [replay.sample.term for replay in replays if replay.inputs is Supervision.SLIDES]
    return len(terms) < RECIPE.least_slide_patients or set(terms) != set(task.terms)


def _out_of_fold(trainer: Trainer, parts: Sequence[Part], by: By) -> tuple[list[Replay], dict[Sample, str]]:
    chosen = set(one_a_patient([sample for part in parts for sample in part], trainer.options.seed))
    replays = []
    not_tested: dict[Sample, str] = {}
    for index in range(len(parts)):
        rest, tested = hold_out(parts, index, by)
        if tested := tuple(sample for sample in tested if sample in chosen):
            say(f"Fitting without fold {index + 1} of {len(parts)}, by {by}")
            model = trainer.fit(rest)
            prefetch_predictions(tested, model, trainer.options, FIRST_ROUNDS)
            analysed, failures = first_rounds(Analyzer(model, trainer.options.device), tested)
            replays += analysed
            not_tested |= failures
    return replays, not_tested


def one_a_patient(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Return one case of each patient in each task. Tiles can be very many, and a few hundred are enough."""
    chosen: dict[tuple[str, str], Sample] = {}
    tile_patients: dict[str, set[str]] = {}
    owners: dict[str, str] = {}
    for index in np.random.default_rng(seed).permutation(len(samples)):
        sample = samples[index]
        patients = tile_patients.setdefault(sample.task, set()) if sample.kind is Kind.TILE else set()
        is_copy = owners.setdefault(sample.fingerprint, sample.patient) != sample.patient
        if sample.term and sample.is_sharp and len(patients) < RECIPE.most_held_out_tiles_a_task and not is_copy:
            patients.add(sample.patient)
            chosen.setdefault((sample.task, sample.patient), sample)
    return list(chosen.values())


def _some_of_each_term(task: Task, samples: Sequence[Sample]) -> list[Sample]:
    own = [sample for sample in samples if sample.task == task.name and sample.is_sharp]
    return [each for term in task.terms for each in [s for s in own if s.term == term][:MOST_TRAINING_CASES_A_TERM]]


def first_rounds(analyzer: Analyzer, samples: Sequence[Sample]) -> tuple[list[Replay], dict[Sample, str]]:
    """Return the replays, and why each case that has none failed. A tile of fat can hold no tissue to speak of."""
    replays = []
    failures = {}
    for sample in counted(samples, "Analysing held-out cases", "case"):
        replay = Replay(sample, analyzer)
        try:
            replay.examine_until(lambda: len(replay.predictions) >= FIRST_ROUNDS)  # noqa: B023
        except TrustError as error:
            failures[sample] = explain(error)
        else:
            replays.append(replay)
    return replays, failures
