"""What the Teach dock and its worker process send each other."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_wsi_trust.slide.geometry import Box, Grid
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
    view: Box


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
class NewMap:
    """An empty map. A large slide's would hold up the window if it were sent as it is."""

    grid: Grid
    names: tuple[str, ...]
    packed_tissue: bytes

    @classmethod
    def like(cls, tissue_map: TissueMap) -> Self:
        """Return the message for a map with the same tissue and classes."""
        return cls(tissue_map.grid, tissue_map.names, zlib.compress(tissue_map.tissue.tobytes(), 1))

    def unpacked(self) -> TissueMap:
        """Return the map."""
        tissue = np.frombuffer(zlib.decompress(self.packed_tissue), np.uint8).reshape(self.grid.shape)
        return TissueMap.empty(self.grid, self.names, tissue)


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


Content = Said | Learnt | NewMap | Mapped | Areas | Found | Measurement


@dataclass(frozen=True)
class Answer:
    """Whatever the worker sends, with the counts of the `Teach` that it was working on."""

    number: int
    visit: int
    content: Content
