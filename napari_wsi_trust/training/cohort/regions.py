"""Annotated regions of a slide as areas of one term each, and as tiles."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely

from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.tissue.mask import TissueMask
from napari_wsi_trust.wording import canonical

SMALLEST_TILE_UM = 24
MOST_TILES = 32
ENOUGH_TILES = 4
LEAST_TISSUE_SHARE = 0.25


def labelled_areas(path: Path, bounds: Box, mpp: float, default_term: str | None) -> dict[str, shapely.Geometry]:
    """By term. Where outlines of two terms overlap the smaller one holds, as a focus drawn inside benign tissue."""
    drawn = [
        (canonical(region.label) if region.label else default_term, region.geometry)
        for region in read_regions(path, bounds)
        # QuPath's classes that end in a star mean "ignore".
        if not region.is_suggestion and not (region.label or "").endswith("*") and region.geometry.area > 0
    ]
    outlines = [(term, geometry) for term, geometry in drawn if term]
    tree = shapely.STRtree([geometry for _, geometry in outlines])
    pieces = defaultdict(list)
    for term, geometry in outlines:
        nearby = (outlines[index] for index in tree.query(geometry))
        smaller = [other for name, other in nearby if name != term and other.area <= geometry.area]
        pieces[term].append(geometry.difference(shapely.union_all(smaller)) if smaller else geometry)
    scanned = shapely.Polygon(bounds.corners())
    areas = {term: shapely.disjoint_subset_union_all(parts) & scanned for term, parts in sorted(pieces.items())}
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
