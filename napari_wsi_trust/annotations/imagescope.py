"""Aperio ImageScope's XML, which counts from the corner of the uncropped slide."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import shapely
from shapely import Geometry, affinity

from napari_wsi_trust.annotations import contents
from napari_wsi_trust.annotations.markup import points_of, tag, vertices_of, xml_text
from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.result.maps import STATUS_COLOURS, Rgb
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.regions import Region, line, outline, repaired

IMAGESCOPE_ROOT = "Annotations"
FREEHAND, RECTANGLE, ELLIPSE, ARROW, RULER, COUNTER = "012345"
DRAWN_LAYER = "4"
UNIT_CIRCLE = shapely.Point(0, 0).buffer(1, quad_segs=32)


def imagescope_regions(layer: Element) -> Iterator[Region]:
    """The regions of one `Annotation`, less what the negative pen excludes in that layer."""
    elements = list(layer.iter("Region"))
    drawn = list(zip(elements, repaired([_geometry(element) for element in elements]), strict=True))
    exclusions = shapely.STRtree([geometry for element, geometry in drawn if _is_negative(element)])
    layer_name = layer.get("Name", "").strip() and layer.get("Name")
    layer_attribute = _named_attribute(layer)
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


def imagescope_text(result: Result, review: Review) -> str:
    """A layer for each class, and an empty one for each opinion of the slide."""
    opinions = [_Layer(contents.verdict_title(result), STATUS_COLOURS[result.status], contents.verdict_facts(result))]
    if facts := contents.review_facts(review):
        opinions.append(_Layer(contents.review_title(review), contents.OWN_COLOUR, facts))
    drawn = dict[tuple[str | None, int | None], _Layer]()
    ids = itertools.count(1)
    for number, each in enumerate(contents.outlines_of(result, review)):
        strokes = list(_strokes(each.geometry))
        # The negative pen cuts all of its layer, so an outline with holes needs a layer of its own.
        key = each.label, number if any(is_hole for *_, is_hole in strokes) else None
        layer = drawn.setdefault(key, _Layer(each.label or "", each.colour, {}))
        text = each.name if each.label else ""  # In a layer without a name, the text would be read as the class.
        for kind, points, is_hole in strokes:
            named = {"Id": str(next(ids)), "Type": kind, "Text": text, "NegativeROA": str(int(is_hole))}
            vertices = tag("Vertices", {}, (f"<Vertex {xy} />" for xy in vertices_of(points)))
            layer.regions.append(tag("Region", named, [tag("Attributes", {}), vertices]))
    layers = (layer.text(number) for number, layer in enumerate([*opinions, *drawn.values()], start=1))
    scale = {"MicronsPerPixel": str(result.slide.mpp)} if result.slide.mpp else {}
    return xml_text(tag(IMAGESCOPE_ROOT, scale, layers))


def _strokes(geometry: Geometry) -> Iterator[tuple[str, Geometry, bool]]:
    """Each one's type, its points, and whether it is a hole."""
    if not geometry.length:
        yield COUNTER, geometry, False
        return
    for part in parts_of(geometry):
        if part.area:
            # As lines, which keep their closing point: ImageScope draws a freehand outline only as far as it goes.
            yield from ((FREEHAND, ring, index > 0) for index, ring in enumerate(parts_of(part.boundary)))
        else:
            yield RULER, part, False


@dataclass(frozen=True)
class _Layer:
    name: str
    colour: Rgb
    facts: dict[str, str]
    regions: list[str] = field(default_factory=list)

    def text(self, number: int) -> str:
        line_colour = str(int.from_bytes(bytes(self.colour), "little"))
        named = {"Id": str(number), "Name": self.name, "Type": DRAWN_LAYER, "LineColor": line_colour, "Visible": "1"}
        facts = (
            tag("Attribute", {"Name": key, "Id": str(index), "Value": text})
            for index, (key, text) in enumerate(self.facts.items())
        )
        return tag("Annotation", named, [tag("Attributes", {}, facts), tag("Regions", {}, self.regions)])
