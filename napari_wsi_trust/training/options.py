"""What the user chooses about a training."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from napari_wsi_trust.model.ladder import LadderSetting
from napari_wsi_trust.model.task import USUAL_ERROR_RATE

ALL_BLOCKS = -1


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The options of `train`. None leaves a choice to the cohort."""

    encoder: str | None = None
    ladder: LadderSetting | None = None
    finetune: int = 0
    negatives: Sequence[str] = ()
    #: Each a task's name, and a sentence on what it will miss.
    caveats: Sequence[Sequence[str]] = ()
    #: The share of `supported` verdicts that may be wrong.
    error_rate: float = USUAL_ERROR_RATE
    calibration_folds: int = 5
    #: Calibrate on held-out sites in place of held-out patients.
    for_new_sites: bool = False
    mosaics: int | None = None
    steps: int | None = None
    seed: int = 0
    device: str = "auto"
    #: A Dask scheduler's address. It changes no answer, so it is left out of the key of an unfinished run.
    scheduler: str | None = field(default=None, repr=False)
