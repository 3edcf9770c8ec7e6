"""What a user drew on a slide."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely import Geometry

#: How the class of every outline that we export begins.
SUGGESTION_PREFIX = "Model suggests"
# Far beyond any slide, and far below where geometry overflows.
FARTHEST_PX = 1e9


@dataclass(frozen=True)
class Region:
    """One annotation on a slide."""

    #: An area, a line or points, in level-0 pixels of the uncropped slide.
    geometry: Geometry
    #: The class, group or layer as the user wrote it. None if unclassified.
    label: str | None
    #: Whether QuPath found it, as a cell or a tile, and nobody drew it.
    is_detection: bool = field(default=False, kw_only=True)

    @property
    def is_suggestion(self) -> bool:
        """Whether a model's export wrote it, so that it is no diagnosis to learn from."""
        return (self.label or "").strip().casefold().startswith(SUGGESTION_PREFIX.casefold())


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each vertex is a list for a moment. Searching so many for cycles takes longer than reading or writing them."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def outline(points: Sequence[Sequence[float]]) -> Geometry:
    """The area inside the points, which need not be closed. Empty if they are too few to enclose any."""
    return shapely.polygons(points) if len(points) >= 3 else shapely.Polygon()


def line(points: Sequence[Sequence[float]]) -> Geometry:
    """The line through the points, or the points alone if they are too few."""
    return shapely.linestrings(points) if len(points) >= 2 else shapely.MultiPoint(points)


def moved(geometries: Sequence[Geometry], by_px: tuple[float, float]) -> list[Geometry]:
    """The geometries, shifted by (x, y)."""
    return list(shapely.transform(geometries, lambda xy: xy + by_px))


def less_exclusions(geometries: Sequence[Geometry], exclusions: Sequence[Geometry]) -> list[Geometry]:
    """Each geometry with the exclusions cut out. What is drawn inside an exclusion is an island, and stays."""
    if not exclusions:
        return list(geometries)
    tree = shapely.STRtree(exclusions)
    cut = []
    for geometry in geometries:
        holes = [hole for hole in tree.geometries[tree.query(geometry)] if not _is_island(geometry, hole)]
        cut.append(geometry.difference(shapely.union_all(holes)) if holes else geometry)
    return cut


def _is_island(geometry: Geometry, hole: Geometry) -> bool:
    return bool(hole.covers(geometry) and not geometry.covers(hole))


def repaired(geometries: Sequence[Geometry]) -> list[Geometry]:
    """Valid geometries. Where an outline crosses itself, all that it encloses is kept and spurs are dropped."""
    flat = shapely.force_2d(np.array(geometries, object))
    if not (np.abs(shapely.get_coordinates(flat)) <= FARTHEST_PX).all():
        raise ValueError("a coordinate is not a position on a slide")
    return [each if is_valid else _mended(each) for each, is_valid in zip(flat, shapely.is_valid(flat), strict=True)]


def _mended(geometry: Geometry) -> Geometry:
    pieces = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    # An outline that retraces an edge comes back as pieces that share it, which is still not valid.
    return shapely.union_all(shapely.get_parts(pieces))
