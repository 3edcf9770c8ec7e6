"""Outlines as a picture, for more of them than napari can hold as shapes."""

from collections.abc import Sequence

import numpy as np
import shapely
from napari.utils.color import ColorValue

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.viewer.canvas.shapes import POINT_RADIUS_PX

LINE_PX = 2


class Outlines:
    """Clear but for the lines, which are equally thick at every scale. It reaches to the far corner of `bounds`."""

    def __init__(self, geometries: Sequence[shapely.Geometry], bounds: Box, colour: str) -> None:
        self.width = round(bounds.right)
        self.height = round(bounds.bottom)
        self._rgba = np.round(255 * ColorValue(colour)).astype(np.uint8)
        self._lines = np.array(geometries, object)
        dimensions = shapely.get_dimensions(self._lines)
        self._lines[dimensions == 0] = shapely.buffer(self._lines[dimensions == 0], POINT_RADIUS_PX, quad_segs=1)
        self._lines[dimensions != 1] = shapely.boundary(self._lines[dimensions != 1])
        self._extents = shapely.bounds(self._lines)

    def glance(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """Return the lines within the box, as RGBA of the given size."""
        step_px = np.array([box.width / width_px, box.height / height_px])
        # A line just outside the box still reaches into it.
        near = (box.x, box.y) - LINE_PX * step_px
        far = (box.right, box.bottom) + LINE_PX * step_px
        low = self._extents[:, :2]
        high = self._extents[:, 2:]
        is_seen = ((low < far) & (high > near)).all(1)
        is_dot = (high - low < step_px).all(1)
        lines = shapely.segmentize(shapely.clip_by_rect(self._lines[is_seen & ~is_dot], *near, *far), step_px.min())
        points = np.concatenate([low[is_seen & is_dot], shapely.get_coordinates(lines)])
        cols, rows = np.floor((points - (box.x, box.y)) / step_px).astype(int).T
        pixels = np.zeros((height_px, width_px, 4), np.uint8)
        for down, across in np.ndindex(LINE_PX, LINE_PX):
            row = rows + down - LINE_PX // 2
            col = cols + across - LINE_PX // 2
            is_inside = (row >= 0) & (row < height_px) & (col >= 0) & (col < width_px)
            pixels[row[is_inside], col[is_inside], 3] = self._rgba[3]
        pixels[..., :3] = self._rgba[:3]
        return pixels
