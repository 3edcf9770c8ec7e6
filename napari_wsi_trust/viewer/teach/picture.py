"""The map and the strokes as pixels, for the part of the slide that is in view. Needs no Qt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.result.maps import Rgb
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.teaching.lesson import Stroke
from napari_wsi_trust.teaching.tissue_map import TissueMap

STROKE_ALPHA = 215
STROKE_EDGE = (0, 0, 0, 255)
# A wider one, such as an imported outline, would hide the tissue and the map, and so is only outlined.
WIDEST_FILLED_STROKE_PX = 50
BORDER_ALPHA = 235
HATCH_PX = 4
# Where a token spans fewer pixels than this, borders would be all that one sees of a filled map.
LEAST_BORDERED_TOKEN_PX = 4


@dataclass(frozen=True, kw_only=True)
class Scene:
    """All that is drawn."""

    map: TissueMap | None
    strokes: Sequence[Stroke]
    colours: Mapping[str, Rgb]
    #: From 0 to 1. At 0 only the classes' borders are drawn.
    fill: float

    def pixels(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """Return RGBA for a box within the slide."""
        image = Image.new("RGBA", (width_px, height_px))
        if self.map and self.map.names:
            image = Image.fromarray(self._map_pixels(self.map, box, width_px, height_px)).copy()
        zoom = np.array([width_px / box.width, height_px / box.height])
        view = shapely.Polygon(box.corners())
        for stroke in self.strokes:
            if view.intersects(stroke.area):
                for polygon in parts_of(shapely.transform(stroke.area, lambda xy: (xy - (box.x, box.y)) * zoom)):
                    _draw(image, polygon, self.colours[stroke.class_name])
        return np.asarray(image)

    def _map_pixels(self, tissue_map: TissueMap, box: Box, width_px: int, height_px: int) -> Pixels:
        classes = tissue_map.classes_in(box, width_px, height_px)
        alphas = round(255 * self.fill), BORDER_ALPHA
        # The map may be a moment behind a class that was renamed or removed. The last colour is for no class.
        palette = np.zeros((2, len(tissue_map.names) + 1, 4), np.uint8)
        for index, name in enumerate(tissue_map.names):
            if name in self.colours:
                palette[:, index] = [(*self.colours[name], alpha) for alpha in alphas]
        filled, bordered = palette.view(np.uint32)[..., 0]
        pixels = filled[classes]
        # Hatched, because a plain grey over stained tissue passes for one more colour.
        is_gap = np.add.outer(np.arange(height_px, dtype=np.int16), np.arange(width_px, dtype=np.int16)) & HATCH_PX > 0
        pixels[is_gap & (classes == len(tissue_map.names) - 1)] = 0
        if not self.fill or tissue_map.grid.step_px * width_px / box.width >= LEAST_BORDERED_TOKEN_PX:
            is_border = _borders(classes)
            pixels[is_border] = bordered[classes[is_border]]
        return np.asarray(pixels[..., None].view(np.uint8))


def _borders(classes: NDArray[np.int8]) -> NDArray[np.bool_]:
    is_border = np.zeros(classes.shape, bool)
    for marks, plane in ((is_border, classes), (is_border.T, classes.T)):
        differs = plane[1:] != plane[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return is_border


def _draw(image: Image.Image, polygon: shapely.Geometry, colour: Rgb) -> None:
    """Through a stencil, so that what lies in a hole stays."""
    left, top = np.maximum(polygon.bounds[:2], 0).astype(int).tolist()
    right, bottom = np.minimum(np.add(polygon.bounds[2:], 2), image.size).astype(int).tolist()
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygon)]
    if 2 * polygon.area > WIDEST_FILLED_STROKE_PX * polygon.length:
        for ring in rings:
            ImageDraw.Draw(image).line(ring.ravel().tolist(), (*colour, 255), width=5)
    elif right > left and bottom > top:
        stencil = Image.new("1", (right - left, bottom - top))
        for number, ring in enumerate(rings):
            ImageDraw.Draw(stencil).polygon((ring - (left, top)).ravel().tolist(), fill=int(number == 0))
        image.paste((*colour, STROKE_ALPHA), (left, top, right, bottom), stencil)
    for ring in rings:
        ImageDraw.Draw(image).line(ring.ravel().tolist(), STROKE_EDGE)
