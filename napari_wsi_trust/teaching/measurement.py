"""The areas that a classifier found on one slide. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely

from napari_wsi_trust.result.maps import UNCLEAR, Rgb
from napari_wsi_trust.teaching.lesson import Lesson

CAVEAT = "These are areas, not counts of cells, by a classifier that is not validated."
UNCLEAR_COLOUR: Rgb = (40, 40, 40)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """How much of a slide's tissue each taught class covers."""

    path: Path
    mpp: float
    classifier: str
    #: By class, and last `unclear`. They add up to the tissue.
    areas_mm2: Mapping[str, float]
    #: Sentences about tissue that could not be measured.
    notes: tuple[str, ...] = ()
    #: By class, in level-0 pixels.
    outlines: Mapping[str, shapely.Geometry] = field(default_factory=dict, repr=False)
    colours: Mapping[str, Rgb] = field(default_factory=dict, repr=False)

    @property
    def tissue_mm2(self) -> float:
        """Return the area of all the tissue that was measured."""
        return sum(self.areas_mm2.values())

    @property
    def percentages(self) -> dict[str, float]:
        """Return each class's percentage of the tissue, `unclear` included."""
        return percentages_of(self.areas_mm2)

    def summary(self) -> dict[str, Any]:
        """Return what `measure --json` prints."""
        return {
            "slide": self.path.name,
            "path": str(self.path),
            "status": "done",
            "mpp": self.mpp,
            "classifier": self.classifier,
            "tissue_mm2": self.tissue_mm2,
            "areas_mm2": dict(self.areas_mm2),
            "reasons": [*self.notes, CAVEAT],
        }


def percentages_of(areas_mm2: Mapping[str, float]) -> dict[str, float]:
    """Return each area's percentage of them all."""
    total_mm2 = sum(areas_mm2.values())
    return {name: 100 * area_mm2 / (total_mm2 or 1) for name, area_mm2 in areas_mm2.items()}


def colours_of(lesson: Lesson) -> dict[str, Rgb]:
    """Return the colour of each class and of `unclear`."""
    return {each.name: each.colour for each in lesson.classes} | {UNCLEAR: UNCLEAR_COLOUR}
