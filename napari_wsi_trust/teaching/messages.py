"""What the Teach dock and its worker process send each other."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching.lesson import Lesson, Stroke, TaughtSlide
from napari_wsi_trust.teaching.measurement import Measurement
from napari_wsi_trust.teaching.tissue_map import TissueMap, Window


@dataclass(frozen=True, kw_only=True)
class Teach:
    """All that the map depends on. It takes the place of any earlier one."""

    #: Counts the changes to the lesson.
    number: int
    #: Counts the times that the window has thrown its map away.
    visit: int
    folder: Path
    lesson: Lesson
    #: The one on screen.
    slide: TaughtSlide | None
    device: str


@dataclass(frozen=True)
class Look:
    """What is on screen, and so is mapped first. None stops all work until the next order."""

    view: Box | None


@dataclass(frozen=True)
class Outlines:
    """The user's outlines, inside each of which the areas are wanted too."""

    areas: tuple[shapely.Geometry, ...]


@dataclass(frozen=True)
class FindNext:
    """Asks where a stroke would help most."""


@dataclass(frozen=True)
class FindSimilar:
    """Asks for the places that look like this one, in level-0 pixels."""

    x: float
    y: float


@dataclass(frozen=True)
class Save:
    """Asks for the classifier to be saved."""

    folder: Path


@dataclass(frozen=True)
class Measure:
    """Asks for the outlines of the finished map."""


Question = FindNext | FindSimilar | Save | Measure
Order = Teach | Look | Outlines | Question


@dataclass(frozen=True)
class Said:
    """A sentence for the user."""

    text: str
    is_problem: bool = False


@dataclass(frozen=True)
class Learnt:
    """What came of the lesson."""

    #: The classes that have strokes on tissue.
    taught: list[str]
    on_glass: list[Stroke]
    problems: list[str]


@dataclass(frozen=True)
class Mapped:
    """The parts of the map that one step changed."""

    supports: list[tuple[Window, NDArray[np.uint8]]]
    done_share: float


@dataclass(frozen=True)
class Areas:
    """In mm², of what has been mapped."""

    on_slide: dict[str, float]
    in_outlines: list[dict[str, float]]


@dataclass(frozen=True)
class Found:
    """The places that were asked for, best first."""

    question: FindNext | FindSimilar
    places: list[Box]


#: A TissueMap is a new, empty one.
Content = Said | Learnt | TissueMap | Mapped | Areas | Found | Measurement


@dataclass(frozen=True)
class Answer:
    """Whatever the worker sends, with the counts of the `Teach` that it was working on."""

    number: int
    visit: int
    content: Content
