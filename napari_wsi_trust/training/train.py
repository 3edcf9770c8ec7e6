"""`wsi-trust train`, from the sheet to the model folder."""

import functools
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable
from napari_wsi_trust.model.folder import require_free, save_model
from napari_wsi_trust.training.calibration.cross_validation import fit_and_calibrate
from napari_wsi_trust.training.card import held_out_summary, model_card
from napari_wsi_trust.training.cohort.cohort import Cohort, terms_of
from napari_wsi_trust.training.cohort.folds import make_folds
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.progress import say
from napari_wsi_trust.training.recipe import DEFAULT_LADDER, Choices, cohort_problems, is_negative, untrained_config
from napari_wsi_trust.training.trainer import Trainer


def checked_samples(cohort: Cohort, choices: Choices) -> list[Sample]:
    """Raises one error that lists every problem."""
    samples, problems = cohort.read(choices.ladder or DEFAULT_LADDER)
    problems += cohort_problems(samples, choices, is_whole=not problems)
    if problems:
        raise TrustError("\n".join(problems))
    for task, terms in terms_of(samples).items():
        own = [sample for sample in samples if sample.task == task and sample.term]
        counts = [
            f"{sum(s.term == term for s in own)} {term}{' (negative)' * is_negative(term, choices)}" for term in terms
        ]
        unnamed = (
            "" if any(s.has_named_patient for s in own) else ", taking each file as one, since the sheet names none"
        )
        say(f"{task}: {', '.join(counts)}; {len({sample.patient for sample in own})} patient(s){unnamed}")
    return samples


def train(cohort: Cohort, choices: Choices, out: Path) -> str:
    """Save the model, and return how it did on held-out cases."""
    require_free(out)
    require_writable(out.resolve().parent)
    samples = checked_samples(cohort, choices)
    trainer = Trainer(samples, untrained_config(samples, choices), choices)
    folds = functools.partial(make_folds, samples, count=choices.calibration_folds, seed=choices.seed)
    site_parts = folds("site") if len({sample.site for sample in samples} - {""}) > 1 else []
    if choices.for_new_sites:
        validated = fit_and_calibrate(trainer, site_parts, [])  # Folds by site keep patients apart too.
    else:
        validated = fit_and_calibrate(trainer, folds("patient"), site_parts)
    save_model(out, validated.model, model_card(validated, samples, choices))
    trainer.finish()
    return held_out_summary(validated, choices)
