"""`wsi-trust validate`: earning `supported` at a lab, from the sheet to the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.evaluation.cases import is_learnt, samples_for
from napari_wsi_trust.evaluation.decision import decide
from napari_wsi_trust.evaluation.validation_report import Trial, write_report
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.model.folder import Model, load_model
from napari_wsi_trust.model.task import Supervision
from napari_wsi_trust.model.validations import OTHER_TERM, VALIDATION_FILE, Validation, keep, write_validations
from napari_wsi_trust.training.calibration.cross_validation import FIRST_ROUNDS, first_rounds, one_a_patient
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.cohort.twins import with_twins_as_copies
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.prefetch import prefetch_predictions
from napari_wsi_trust.training.progress import say
from napari_wsi_trust.verdict.standing import standing
from napari_wsi_trust.wording import canonical, either


def validate(
    cohort: Cohort, folder: Path, out: Path, options: TrainingOptions, *, site: str | None, skip_learnt: bool
) -> list[Validation]:
    """Validate each task at each lab of the sheet, put the answers in force, and write the report in `out`."""
    model = load_model(folder)
    at_lab = _of_lab(samples_for(model.config, cohort, [OTHER_TERM]), site)
    samples = with_twins_as_copies(_unseen(at_lab, model, skip_learnt=skip_learnt))
    tiles = [sample for sample in samples if sample.kind.is_uniform]
    slides = [sample for sample in samples if not sample.kind.is_uniform]
    chosen = one_a_patient(slides, options.seed) + one_a_patient(tiles, options.seed)

    analyzer = Analyzer(model, options.device)
    prefetch_predictions(chosen, model, options, FIRST_ROUNDS)
    replays, failures = first_rounds(analyzer, chosen)
    if not replays:
        raise TrustError(
            "\n".join(["No case could be analysed; add sharper slides, or mend these:", *failures.values()])
        )
    groups: dict[tuple[str, str, Supervision], list[Replay]] = defaultdict(list)
    for replay in replays:
        groups[replay.sample.site, replay.sample.task, replay.inputs].append(replay)
    trials = [_trial(model, groups[key], options.error_rate) for key in sorted(groups)]

    # First, so that a failure withdraws an earlier pass even if the report cannot be written.
    for trial in trials:
        keep(trial.validation)
    write_validations([trial.validation for trial in trials], out / VALIDATION_FILE)
    notes = [f"No verdict: {reason}" for reason in failures.values()]
    if left_out := len(at_lab) - len(chosen):
        notes.append(f"{left_out} of {len(at_lab)} cases were left out: one sharp case of each new patient counts.")
    if model.config.learnt_from is None:
        notes.append("This model keeps no trace of its patients, so it could not be checked that these are new to it.")
    for note in notes:
        say(note)
    write_report(trials, notes, analyzer, folder, out)
    return [trial.validation for trial in trials]


def _of_lab(samples: Sequence[Sample], site: str | None) -> list[Sample]:
    """With each one's lab filled in. Given a `site`, the rows of other labs are left out."""
    lab = canonical(site or "") or current_lab()
    placed = [replace(sample, site=sample.site or lab) for sample in samples]
    own = [sample for sample in placed if sample.site == lab or not site]
    if not own:
        sites = either(sorted({sample.site for sample in placed}))
        raise TrustError(f"No row is from {lab}; give --site {sites}, or remove the sheet's site column.")
    if len(own) < len(placed):
        say(f"Left out {len(placed) - len(own)} case(s) from other labs than {lab}")
    return own


def _unseen(samples: Sequence[Sample], model: Model, *, skip_learnt: bool) -> list[Sample]:
    """Raise unless it is known whose each case is, and that the model has not learnt from them."""
    if not all(sample.has_named_patient for sample in samples):
        raise TrustError(
            "A validation counts patients, and the sheet does not name them; add a patient column, "
            "or give --one-slide-per-patient if that is so."
        )
    learnt = {sample.patient: sample for sample in samples if is_learnt(sample, model.config)}
    unseen = [sample for sample in samples if sample.patient not in learnt]
    if learnt and not (skip_learnt and unseen):
        example = next(iter(learnt.values())).path.name
        advice = "remove their rows, or give --skip-learnt" if unseen else "validate it on other patients"
        raise TrustError(f"The model learnt from {len(learnt)} of these patients, such as that of {example}; {advice}.")
    return unseen


def _trial(model: Model, cases: Sequence[Replay], error_rate: float) -> Trial:
    sample = cases[0].sample
    task = model.config.tasks[model.config.task_index(sample.task)]
    decision = decide(standing(task, model.digest, sample.site, cases[0].inputs).task, cases, error_rate)
    validation = Validation(
        model=model.name,
        model_digest=model.digest,
        task=task.name,
        site=sample.site,
        inputs=cases[0].inputs,
        made=datetime.now().astimezone(),
        answer=decision.answer,
        reason=decision.reason,
        patients=len(cases),
        more_patients=decision.more_patients,
        calibration=decision.task.calibration,
        limits=decision.task.limits,
    )
    for replay in cases:
        replay.settle(decision.task)
    return Trial(validation, decision.task, [outcome_of(replay, decision.task) for replay in cases])
