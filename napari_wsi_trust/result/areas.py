"""A map of squares as areas in mm² and as outlines, for an analysis and for a taught classifier alike."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_wsi_trust.slide.geometry import Box, Grid

#: The index of a square that has no class yet.
NO_CLASS = -1
# A square's share of an outline is judged at up to 4 x 4 points, and at fewer once there are this many in all.
MOST_POINTS = 100_000
FINEST_PARTS = 4


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A class for each square of a grid. Only a square's tissue counts, so the areas add up to the tissue."""

    grid: Grid
    mpp: float
    names: Sequence[str]
    #: [rows, cols]: an index into `names`, or NO_CLASS.
    classes: NDArray[np.integer]
    #: [rows, cols]: the share of each square that is tissue.
    tissue: NDArray[np.floating] | NDArray[np.bool_]

    def areas_mm2(self, within: shapely.Geometry | None = None) -> dict[str, float]:
        """Return each class's area, on the whole grid or inside an outline in level-0 pixels."""
        squares, covered = (np.flatnonzero(self.tissue), 1) if within is None else squares_in(within, self.grid)
        tissue = self.tissue.ravel()[squares] * covered
        counts = np.bincount(self.classes.ravel()[squares] - NO_CLASS, tissue, len(self.names) + 1)[1:]
        return dict(zip(self.names, (counts * (self.grid.step_px * self.mpp / 1000) ** 2).tolist(), strict=True))

    def outline(self, name: str) -> shapely.Geometry:
        """Return a class's outline in level-0 pixels. Those of two classes never overlap."""
        return outline_of((self.classes == self.names.index(name)) & (self.tissue >= 0.5), self.grid.extent)


def outline_of(is_set: NDArray[np.bool_], extent: Box) -> shapely.Geometry:
    """Return the area of the squares that are set, with its corners cut. The squares are stretched over `extent`."""
    rows, cols = np.flatnonzero(is_set.any(1)), np.flatnonzero(is_set.any(0))
    if not len(rows):
        return shapely.MultiPolygon()
    framed = np.pad(is_set[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1], 1)
    contours = contourpy.contour_generator(z=framed, fill_type="ChunkCombinedOffsetOffset")
    [points], [ring_starts], [polygon_starts] = contours.filled(0.5, 2)  # type: ignore[misc]
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (ring_starts, polygon_starts))
    area = shapely.multipolygons(shapely.simplify(polygons, 0, preserve_topology=False))
    step_px = np.array([extent.width, extent.height]) / is_set.shape[::-1]
    return shapely.transform(
        area, lambda xy: (xy + np.array([cols[0], rows[0]]) - 0.5) * step_px + (extent.x, extent.y)
    )


def squares_touching(box: Box, grid: Grid) -> tuple[range, range]:
    """Return the rows and the columns of the grid that a box touches."""

    def span(start_px: float, end_px: float, count: int) -> range:
        first, last = np.clip([start_px // grid.step_px, math.ceil(end_px / grid.step_px)], 0, count).astype(int)
        return range(first, last)

    return span(box.y - grid.y, box.bottom - grid.y, grid.rows), span(box.x - grid.x, box.right - grid.x, grid.cols)


@functools.lru_cache(maxsize=64)
def squares_in(area: shapely.Geometry, grid: Grid) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return the row-major indices of the squares that an area covers, and how much of each."""
    left, top, right, bottom = (0, 0, 0, 0) if area.is_empty else area.bounds
    rows, cols = squares_touching(Box(left, top, right - left, bottom - top), grid)
    parts = int(np.clip(math.sqrt(MOST_POINTS / max(len(rows) * len(cols), 1)), 1, FINEST_PARTS))
    y = grid.y + (np.arange(rows.start * parts, rows.stop * parts) + 0.5) * grid.step_px / parts
    x = grid.x + (np.arange(cols.start * parts, cols.stop * parts) + 0.5) * grid.step_px / parts
    shapely.prepare(area)
    covered = shapely.contains_xy(area, x, y[:, None]).reshape(len(rows), parts, len(cols), parts).mean((1, 3))
    down, across = np.nonzero(covered)
    return (rows.start + down) * grid.cols + cols.start + across, covered[down, across].astype(np.float32)
