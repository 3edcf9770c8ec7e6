"""The labelled cases that a saved model is tried on, and the table of how each ended."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_wsi_trust.analysis.feature_file import named_encoder, require_match
from napari_wsi_trust.batch.summary import write_table
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.known import keys_of
from napari_wsi_trust.training.cohort.sample import Sample

COLUMNS = ("slide", "task", "patient", "site", "truth", "term", "status", "probability", "confidence", "path")


def samples_for(config: ModelConfig, cohort: Cohort, further_terms: Sequence[str] = ()) -> list[Sample]:
    """Read the sheet. Raises one error that lists every problem, and all that this model could not answer."""
    samples, problems = replace(cohort, feature_encoder=named_encoder(config)).read(config.ladder or "thumbnail")
    for sample in samples:
        try:
            terms = config.tasks[config.task_index(sample.task)].terms + tuple(further_terms)
            if sample.term not in terms:
                raise TrustError(f"{sample.task} has no term {sample.term!r} in this model; use {', '.join(terms)}.")
            if sample.features:
                require_match(config, sample.features, sample.path)
        except TrustError as error:
            problems.append(str(error))
    if problems:
        raise TrustError("\n".join(dict.fromkeys(problems)))
    return samples


def is_learnt(sample: Sample, config: ModelConfig) -> bool:
    """Say whether the model is known to have learnt from this file or patient."""
    known = config.learnt_from
    return known is not None and any(key in known for key in keys_of(sample))


def write_cases(outcomes: Iterable[Outcome], folder: Path) -> None:
    """Write `cases.csv`."""
    write_table(COLUMNS, map(_row, outcomes), folder / "cases.csv")


def _row(outcome: Outcome) -> dict[str, Any]:
    return vars(outcome.sample) | {
        "slide": outcome.sample.path.name,
        "truth": outcome.sample.term,
        "term": outcome.term,
        "status": outcome.status.value,
        "probability": float(outcome.probabilities.max()),
        "confidence": outcome.confidence,
    }
