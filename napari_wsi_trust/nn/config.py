"""All of a model that is not weights: its config.json. Needs no torch, so the dock can list the tasks."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.wording import canonical, either

CONFIG_FILE = "config.json"
FORMAT_VERSION = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EncoderSpec(Record):
    """All that decides the features. A model stores it, because equal width does not mean equal features."""

    hub_id: str
    revision: str
    architecture: str
    field_px: int
    tokens_per_side: int
    features: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class NetworkSize(Record):
    width: int
    heads: int
    layers: int


class FocusLimits(Record):
    """Log-odds for a finding, in held-out fields without one and with one."""

    clean_mean: float
    clean_deviation: float
    finding_median: float


class Limits(Record):
    """What held-out fields were like. A slide beyond these is blurred, unfamiliar or has a suspicious focus."""

    least_sharpness: float
    largest_distance: float
    #: None where the task has no negative term.
    focus: FocusLimits | None


class Calibration(Record):
    temperature: float = Field(gt=0)
    least_confidence: float = Field(ge=0, le=1)


class Task(Record):
    name: str
    terms: tuple[str, ...] = Field(min_length=2)
    #: Terms that state an absence, such as benign.
    negatives: tuple[str, ...]
    limits: Limits
    #: Without it the task is never `supported`.
    calibration: Calibration | None = None

    @property
    def negative_indices(self) -> list[int]:
        return [self.terms.index(term) for term in self.negatives]

    @model_validator(mode="after")
    def _negatives_are_terms(self) -> Self:
        if not set(self.negatives) < set(self.terms):
            raise ValueError("negatives must be some, and not all, of the terms")
        return self


class ModelConfig(Record):
    format_version: int = FORMAT_VERSION
    encoder: EncoderSpec
    ladder: tuple[float, ...]
    branch: NetworkSize
    mecformer: NetworkSize
    tasks: tuple[Task, ...] = Field(min_length=1)

    def task_index(self, name: str) -> int:
        names = [task.name for task in self.tasks]
        if canonical(name) not in names:
            raise TrustError(f"This model has no task {name!r}; choose {either([repr(n) for n in names])}.")
        return names.index(canonical(name))


def read_config(folder: Path) -> ModelConfig:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise TrustError(f"{folder} is not a model (it has no {CONFIG_FILE}); choose a folder from `wsi-trust train`.")
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise TrustError(f"The model {folder.name} was made by a newer napari-wsi-trust; upgrade to use it.")
        return ModelConfig.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise TrustError(f"{path} is damaged or is not a wsi-trust model; restore it or train again.") from error
