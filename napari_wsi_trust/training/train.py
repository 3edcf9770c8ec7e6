"""`wsi-trust train`, from the sheet to the model folder."""

from dataclasses import replace
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable
from napari_wsi_trust.model.folder import require_free, save_model
from napari_wsi_trust.training.calibration.cross_validation import fit_and_calibrate
from napari_wsi_trust.training.card import held_out_summary, model_card
from napari_wsi_trust.training.cohort.cohort import Cohort, terms_of
from napari_wsi_trust.training.cohort.folds import By, make_folds
from napari_wsi_trust.training.cohort.negatives import is_negative
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.cohort.twins import with_twins_as_copies
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import cohort_problems, untrained_config
from napari_wsi_trust.training.progress import say
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.trainer import Trainer


def train(cohort: Cohort, options: TrainingOptions, out: Path) -> str:
    """Save a model of the cohort in `out`, and return how it did on held-out cases."""
    require_free(out)
    require_writable(out.resolve().parent)

    samples = checked_samples(cohort, options)
    config = untrained_config(samples, options)
    by: By = "site" if options.for_new_sites else "patient"
    folds = make_folds(samples, by, options.calibration_folds, options.seed)

    trainer = Trainer(samples, config, options)
    calibrated = fit_and_calibrate(trainer, folds, by)

    save_model(out, calibrated.model, model_card(calibrated, samples, options))
    trainer.finish()
    return held_out_summary(calibrated, options)


def checked_samples(cohort: Cohort, options: TrainingOptions) -> list[Sample]:
    """Read the sheet, and say what it holds. Raises one error that lists every problem."""
    samples, problems = replace(cohort, feature_encoder=options.encoder).read(options.ladder or RECIPE.ladder)
    problems += cohort_problems(samples, options, is_whole=not problems)
    if problems:
        raise TrustError("\n".join(problems))
    for task, terms in terms_of(samples).items():
        own = [sample for sample in samples if sample.task == task and sample.term]
        counts = []
        for term in terms:
            kind = " (negative)" if is_negative(term, options.negatives) else ""
            counts.append(f"{sum(sample.term == term for sample in own)} {term}{kind}")
        line = f"{task}: {', '.join(counts)}; {len({sample.patient for sample in own})} patient(s)"
        if not any(sample.has_named_patient for sample in own):
            line += ", taking each file as one, since the sheet names none"
        say(line)
    return with_twins_as_copies(samples)
