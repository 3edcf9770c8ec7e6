"""What the viewer and its worker process send each other, over pipes that only the two of them hold."""

from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Update


@dataclass(frozen=True)
class Analysis:
    """Analyses one slide. The worker replies with each update."""

    slide: Path
    request: AnalysisRequest


@dataclass(frozen=True)
class Preload:
    """Loads a model, and finds a slide's tissue, ahead of the click. The worker sends it back when done or failed."""

    model: Path
    device: str
    #: With its scale.
    slide: tuple[Path, float] | None = None


@dataclass(frozen=True)
class Order:
    """Ends whatever the worker is doing and, given a job, starts that."""

    number: int
    job: Analysis | Preload | None


@dataclass(frozen=True)
class Reply:
    """To the request with this number. Text is the reason for a failure."""

    number: int
    content: Update | str


@dataclass(frozen=True)
class Devices:
    """Sent once, at the start: each device's name by its id, best first."""

    names: dict[str, str]
    #: Why a faster device is going unused, and what to do. Empty if none is.
    note: str = ""


Answer = Reply | Preload | Devices
