"""Aperio ImageScope's XML, which counts from the slide's corner where all of the slide was scanned."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
from shapely import Geometry, affinity

from napari_wsi_trust.annotations.markup import points_of
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region, less_exclusions, line, outline, repaired

IMAGESCOPE_ROOT = "Annotations"
FREEHAND, RECTANGLE, ELLIPSE, ARROW, RULER, COUNTER = "012345"
UNIT_CIRCLE = shapely.Point(0, 0).buffer(1, quad_segs=32)


def require_imagescope_frame(bounds: Box, name: str) -> None:
    """Raise TrustError for a slide on which it is not known where ImageScope's coordinates lie."""
    if bounds.x or bounds.y:
        raise TrustError(
            f"{name} cannot be placed: where the scanned area is only a part of the glass, as in Leica SCN, "
            "ImageScope counts from that area and may swap the axes; use QuPath's GeoJSON for this slide."
        )


def imagescope_regions(layer: Element) -> Iterator[Region]:
    """The regions of one `Annotation`, less what the negative pen excludes in that layer."""
    elements = list(layer.iter("Region"))
    drawn = list(zip(elements, repaired([_geometry(element) for element in elements]), strict=True))
    marked = [(element, geometry) for element, geometry in drawn if not _is_negative(element)]
    exclusions = [geometry for element, geometry in drawn if _is_negative(element)]
    cut = less_exclusions([geometry for _, geometry in marked], exclusions)
    layer_name = layer.get("Name", "").strip() and layer.get("Name")
    layer_attribute = _named_attribute(layer)
    if exclusions and not marked:  # A layer of the negative pen alone can only mean the other layers.
        yield from (Region(geometry, "Exclusion") for geometry in exclusions)
    for (element, _), geometry in zip(marked, cut, strict=True):
        yield Region(geometry, layer_name or element.get("Text") or _description(element) or layer_attribute)


def _is_negative(region: Element) -> bool:
    return region.get("NegativeROA", "0").strip().casefold() in ("1", "true")


def _geometry(region: Element) -> Geometry:
    points = points_of(region.iter("Vertex"))
    kind = region.get("Type", FREEHAND).strip()
    if kind == RECTANGLE and len(points) == 2:
        return shapely.box(*points[0], *points[1])
    if kind in (FREEHAND, RECTANGLE):
        return outline(points)
    if kind == ELLIPSE:
        left, top, right, bottom = shapely.MultiPoint(points).bounds
        stretch = [(right - left) / 2, 0, 0, (bottom - top) / 2]
        return affinity.affine_transform(UNIT_CIRCLE, [*stretch, (left + right) / 2, (top + bottom) / 2])
    if kind in (ARROW, RULER, COUNTER):
        return shapely.MultiPoint(points) if kind == COUNTER else line(points)
    raise ValueError(f"ImageScope has no region type {kind!r}")


def _description(region: Element) -> str | None:
    return next(filter(None, (each.get("Value") for each in region.iterfind("Attributes/Attribute"))), None)


def _named_attribute(layer: Element) -> str | None:
    """People also name a layer by typing over its one attribute, which starts as "Description"."""
    first = layer.find("Attributes/Attribute")
    return None if first is None or first.get("Name") == "Description" else first.get("Name")
