"""Geometry in the forms that other programs accept."""

from collections.abc import Iterator, Sequence

import shapely
from shapely import Geometry

from napari_wsi_trust.slide.regions import repaired

# QuPath snaps to this on import, and rejects the file if that makes an outline cross itself.
PRECISION_PX = 0.01


def snapped(geometries: Sequence[Geometry]) -> list[list[Geometry]]:
    """Of each, its points, its lines and its area, each valid and apart, since no format takes them mixed."""
    on_grid = shapely.set_precision(repaired(geometries), PRECISION_PX)
    # Shapely would go on snapping whatever is made from them.
    return [_by_kind(parts_of(each)) for each in shapely.set_precision(on_grid, 0)]


def _by_kind(pieces: list[Geometry]) -> list[Geometry]:
    if len(pieces) == 1:
        return pieces
    collectors = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
    kinds = [[piece for piece in pieces if shapely.get_dimensions(piece) == dimensions] for dimensions in range(3)]
    return [kind[0] if len(kind) == 1 else join(kind) for kind, join in zip(kinds, collectors, strict=True) if kind]


def parts_of(geometry: Geometry) -> list[Geometry]:
    """The single points, lines and polygons in a geometry, however deeply they are collected."""
    if hasattr(geometry, "geoms"):
        return [part for member in geometry.geoms for part in parts_of(member)]
    return [] if geometry.is_empty else [geometry]


def without_holes(polygon: Geometry) -> Iterator[Geometry]:
    """Pieces that cover the same area, cut through each hole. Filling a hole would claim what was left out."""
    if not polygon.interiors:
        yield polygon
        return
    hole_xs = sorted(shapely.Polygon(ring).representative_point().x for ring in polygon.interiors)
    cut = hole_xs[len(hole_xs) // 2]
    (left, top, right, bottom) = polygon.bounds
    for half in (shapely.box(left, top, cut, bottom), shapely.box(cut, top, right, bottom)):
        for piece in parts_of(polygon.intersection(half)):
            if piece.area:
                yield from without_holes(piece)
