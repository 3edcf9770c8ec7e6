"""All of a model that is not weights: its config.json. Needs no torch, so the dock can list the tasks."""

import json
import math
from pathlib import Path

from pydantic import Field

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model import version_1
from napari_wsi_trust.model.ladder import LadderSetting
from napari_wsi_trust.model.patients import KnownPatients
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.stored import Stored
from napari_wsi_trust.wording import canonical, either

CONFIG_FILE = "config.json"
FORMAT_VERSION = 2


class FeatureKind(Stored):
    """What a feature file says of how it was made."""

    width: int
    encoder: str | None = None
    tile_um: float | None = None
    #: Only `wsi-trust embed` records this.
    spec: EncoderSpec | None = None

    def matches(self, other: "FeatureKind") -> bool:
        same_scale = math.isclose(self.tile_um or 0, other.tile_um or 0, rel_tol=0.05)
        return same_scale and (self.width, self.encoder, self.spec) == (other.width, other.encoder, other.spec)

    def __str__(self) -> str:
        revision = f" (revision {self.spec.revision[:7]})" if self.spec else ""
        tiles = f", on tiles of {self.tile_um:.0f} µm" if self.tile_um else ""
        return f"{self.width} values from {self.encoder or 'an unnamed encoder'}{revision}{tiles}"


class NetworkSize(Stored):
    """The shape of a transformer."""

    width: int
    heads: int
    layers: int


class ModelConfig(Stored):
    """The content of config.json."""

    format_version: int = FORMAT_VERSION
    #: A model is trained either on pixels, through an encoder, or on feature files of one kind.
    trained_on: EncoderSpec | FeatureKind
    #: Empty for feature files.
    ladder: LadderSetting
    features: int
    tuned_blocks: int = 0
    #: For the test of likeness, which only tasks learnt from tiles or regions have.
    prototypes: int = 0
    #: Whether it has the further tests of familiarity for tasks learnt from slides alone. Version 1 has not.
    has_slide_familiarity: bool = False
    branch: NetworkSize
    mecformer: NetworkSize
    tasks: tuple[Task, ...] = Field(min_length=1)
    #: None in a model of format version 1, which kept no trace of them.
    learnt_from: KnownPatients | None = None

    @property
    def magnifications(self) -> int:
        return 2 if self.ladder == "thumbnail" else max(len(self.ladder), 1)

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
        return ModelConfig.model_validate(version_1.upgraded(content) if content["format_version"] == 1 else content)
    except (ValueError, KeyError, TypeError) as error:
        raise TrustError(f"{path} is damaged or is not a wsi-trust model; restore it or train again.") from error
