"""Annotated regions of a slide as areas of one term each, and as tiles."""

from pathlib import Path

import numpy as np
import shapely

from napari_wsi_trust.annotations.drawing import read_drawing
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.tissue.mask import TissueMask
from napari_wsi_trust.training.progress import say

SMALLEST_TILE_UM = 24
MOST_TILES = 32
ENOUGH_TILES = 4
LEAST_TISSUE_SHARE = 0.25


def labelled_areas(path: Path, bounds: Box, mpp: float, default_term: str | None) -> dict[str, shapely.Geometry]:
    """The area of each term in an annotation file, checked to be wide enough to learn from."""
    drawing = read_drawing(path, bounds)
    areas = drawing.areas_by_class(default_term)
    unclassified = sum(not region.label and not default_term for region in drawing.regions if region.geometry.area)
    if drawing.left_out:
        say(drawing.left_out)
    if areas and unclassified:
        say(f"Left out {unclassified:,} area(s) with no class in {path.name}.")
    if not areas:
        raise TrustError(f"{path.name} has no area with a class; classify its regions, or fill in term.")
    if small := [term for term, area in areas.items() if _is_thin(area, SMALLEST_TILE_UM / mpp)]:
        raise TrustError(f"The {small[0]} regions of {path.name} are too thin or off the slide; redraw or remove them.")
    return areas


def _is_thin(area: shapely.Geometry, radius_px: float) -> bool:
    """Part by part, since the first that is wide enough settles it."""
    return all(part.buffer(-radius_px).is_empty for part in shapely.get_parts(area))


def tiles_in(area: shapely.Geometry, tissue: TissueMask, mpp: float, largest_um: float) -> list[Box]:
    """Squares of tissue inside the area, as large as still gives a few, and spread over all of it."""
    left, top, right, bottom = area.bounds
    shapely.prepare(area)
    side_um = largest_um
    boxes = list[Box]()
    while len(boxes) < ENOUGH_TILES and side_um >= SMALLEST_TILE_UM / 2:
        grid = Grid.covering(Box(left, top, right - left, bottom - top), side_um / mpp)
        squares = map(grid.box, np.flatnonzero(tissue.shares(grid) >= LEAST_TISSUE_SHARE).tolist())
        boxes = [box for box in squares if area.covers(shapely.Polygon(box.corners()))]
        side_um /= 2
    return boxes[:: -(-len(boxes) // MOST_TILES) or 1]
