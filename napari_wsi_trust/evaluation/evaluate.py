"""`wsi-trust evaluate`: a saved model on a cohort, or the whole of training by cross-validation."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.evaluation.cases import is_learnt, samples_for, write_cases
from napari_wsi_trust.evaluation.metrics import can_be_believed, task_metrics, trust_metrics
from napari_wsi_trust.evaluation.report import report_page
from napari_wsi_trust.files import write_text
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model, load_model
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.training.calibration.cross_validation import fit_and_calibrate
from napari_wsi_trust.training.calibration.outcomes import Outcome, outcome_of
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import By, hold_out, make_folds
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import site_of, untrained_config
from napari_wsi_trust.training.progress import counted, say
from napari_wsi_trust.training.train import checked_samples
from napari_wsi_trust.training.trainer import Trainer
from napari_wsi_trust.verdict.standing import standing


@dataclass
class Evaluation:
    """How the cases tested so far ended."""

    config: ModelConfig
    method: str
    outcomes: list[Outcome] = field(default_factory=list)
    not_tested: list[str] = field(default_factory=list)
    #: The strictest rate that each task has promised.
    error_rates: dict[str, float] = field(default_factory=dict)
    #: By task: how many cases are of patients that the model learnt from.
    learnt: Counter[str] = field(default_factory=Counter)

    def add(self, model: Model, samples: Sequence[Sample], device: str) -> None:
        """Analyse each case as a user at its site would."""
        analyzer = Analyzer(model, device)
        for sample in counted(samples, "Evaluating", "case"):
            task = model.config.tasks[model.config.task_index(sample.task)]
            replay = Replay(sample, analyzer)
            try:
                replay.examine_until(lambda: True)
                task = standing(task, model.digest, site_of(sample), replay.predictions[0].measured.inputs).task
                replay.settle(task)
            except TrustError as error:
                self.not_tested.append(explain(error))
            else:
                self.outcomes.append(outcome_of(replay, task))
                self.error_rates[task.name] = min(self.error_rates.get(task.name, 1), task.calibration.error_rate)

    def figures(self, seed: int) -> dict[str, Any]:
        """Return what `metrics.json` holds."""
        if not self.outcomes:
            raise TrustError("\n".join(["No case could be evaluated; add patients, or mend these:", *self.not_tested]))
        names = [task.name for task in self.config.tasks]
        ladder = self.config.ladder
        views = ["thumbnail", "patches"] if ladder == "thumbnail" else list(map(magnification_label, ladder))
        tasks = {}
        for task in self.config.tasks:
            if own := [outcome for outcome in self.outcomes if outcome.sample.task == task.name]:
                tasks[task.name] = task_metrics(own, task.terms, views or ["features"], names, seed)
                answer = can_be_believed(own, self.error_rates[task.name], self.learnt[task.name])
                tasks[task.name]["can_be_believed"] = answer
        overall = trust_metrics(self.outcomes)
        return {"method": self.method, "tasks": tasks, "all_tasks": overall, "not_tested": self.not_tested}

    def write(self, folder: Path, seed: int) -> dict[str, Any]:
        """Write the page and the two tables, and return the figures."""
        figures = self.figures(seed)
        write_text(folder / "report.html", report_page(figures))
        write_text(folder / "metrics.json", json.dumps(figures, indent=1, allow_nan=False))
        write_cases(self.outcomes, folder)
        return figures


def evaluate_model(cohort: Cohort, folder: Path, device: str) -> Evaluation:
    """Analyse a cohort with a saved model, under the validations that are in force."""
    model = load_model(folder)
    config = model.config
    samples = samples_for(config, cohort)
    evaluation = Evaluation(config, f"The model {model.name} ({model.digest}) on {cohort.sheet.name}.")
    evaluation.learnt.update(sample.task for sample in samples if is_learnt(sample, config))
    evaluation.add(model, samples, device)
    return evaluation


def cross_validate(cohort: Cohort, options: TrainingOptions, folds: int, by: By) -> Evaluation:
    """Each fold is tested by a model that was fitted and calibrated on the other folds alone."""
    samples = checked_samples(cohort, options)
    if by == "site" and len({sample.site for sample in samples} - {""}) < 2:
        raise TrustError(f"{cohort.sheet.name} names fewer than two sites; add a site column, or use --by patient.")
    if by == "site" and (unplaced := [sample for sample in samples if sample.term and not sample.site]):
        raise TrustError(f"{len(unplaced)} case(s) have no site, such as {unplaced[0].path.name}; fill those in.")
    trainer = Trainer(samples, untrained_config(samples, options), options)
    parts = make_folds(samples, by, folds, options.seed)
    method = f"{len(parts)} folds by {by} of {cohort.sheet.name}, each fitted and calibrated without its test cases."
    evaluation = Evaluation(trainer.config, method)
    for index in range(len(parts)):
        say(f"Test fold {index + 1} of {len(parts)}")
        # The other folds are also the inner ones, so two test folds share the fit that leaves out both.
        rest, tested = hold_out(parts, index, by)
        if left_out := sum(bool(sample.term) for sample in parts[index]) - len(tested):
            evaluation.not_tested.append(f"{left_out} cases of fold {index + 1} share a {by} with a term's only cases.")
        if tested:
            if by == "patient" or options.for_new_sites:
                calibrated = fit_and_calibrate(trainer, rest, by)
            else:
                training = [sample for part in rest for sample in part]
                calibrated = fit_and_calibrate(trainer, make_folds(training, "patient", folds - 1, options.seed))
            evaluation.add(calibrated.model, tested, options.device)
    trainer.finish()
    return evaluation
