"""What is asked of an analysis. Every interface builds one, and the result keeps it."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope


class Effort(StrEnum):
    """How much of the tissue is examined at high power."""

    NORMAL = "normal"
    QUICK = "quick"
    THOROUGH = "thorough"

    @staticmethod
    def chosen(*, quick: bool, thorough: bool) -> "Effort":
        """Return the effort that the two flags ask for."""
        if quick and thorough:
            raise TrustError("An analysis cannot be both quick and thorough; choose one.")
        if quick:
            return Effort.QUICK
        return Effort.THOROUGH if thorough else Effort.NORMAL


@dataclass(frozen=True, kw_only=True)
class AnalysisRequest:
    """The choices for an analysis, whichever slide it is of."""

    #: None is the starter, wherever each machine has installed it.
    model: Path | None = None
    #: None guesses the organ.
    task: str | None = None
    #: In place of the scale that the file states.
    mpp: float | None = None
    effort: Effort = Effort.NORMAL
    #: The lab that made the slide.
    site: str = field(default_factory=current_lab)
    #: An annotation file, whose areas alone are analysed. It takes the place of the scope's region.
    region: Path | None = None
    scope: Scope = WHOLE_SLIDE
    device: str = "auto"

    @property
    def model_folder(self) -> Path:
        """The folder that the model is read from."""
        return self.model or STARTER_MODEL
