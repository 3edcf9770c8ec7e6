"""Aperio ImageScope's XML, which counts from the corner of the uncropped slide."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
from shapely import Geometry, affinity

from napari_wsi_trust.annotations.regions import Region, line, outline, repaired
from napari_wsi_trust.annotations.vertices import points_of

IMAGESCOPE_ROOT = "Annotations"
FREEHAND, RECTANGLE, ELLIPSE, ARROW, RULER, COUNTER = "012345"
UNIT_CIRCLE = shapely.Point(0, 0).buffer(1, quad_segs=32)


def imagescope_regions(layer: Element) -> Iterator[Region]:
    """The regions of one `Annotation`, less what the negative pen excludes in that layer."""
    elements = list(layer.iter("Region"))
    drawn = list(zip(elements, repaired([_geometry(element) for element in elements]), strict=True))
    exclusions = shapely.STRtree([geometry for element, geometry in drawn if _is_negative(element)])
    layer_name, layer_attribute = layer.get("Name", "").strip() and layer.get("Name"), _named_attribute(layer)
    for element, geometry in drawn:
        if _is_negative(element):
            continue
        touching = exclusions.geometries[exclusions.query(geometry)]
        # What is drawn inside an exclusion is an island, which that exclusion does not remove.
        if holes := [hole for hole in touching if not hole.covers(geometry)]:
            geometry = geometry.difference(shapely.union_all(holes))
        yield Region(geometry, layer_name or element.get("Text") or _description(element) or layer_attribute)


def _is_negative(region: Element) -> bool:
    return region.get("NegativeROA", "0").strip().casefold() in ("1", "true")


def _geometry(region: Element) -> Geometry:
    points, kind = points_of(region.iter("Vertex")), region.get("Type", FREEHAND).strip()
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
