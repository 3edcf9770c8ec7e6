"""ASAP's XML, which counts from the corner of the uncropped slide."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
from shapely import Geometry

from napari_wsi_trust.annotations import contents
from napari_wsi_trust.annotations.markup import points_of, tag, vertices_of, xml_text
from napari_wsi_trust.annotations.shapes import parts_of, without_holes
from napari_wsi_trust.result.maps import STATUS_COLOURS, Rgb
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.regions import Region, line, outline

ASAP_ROOT = "ASAP_Annotations"
NO_GROUP = "None"


def asap_regions(annotation: Element) -> Iterator[Region]:
    """The region of one `Annotation`, labelled by its group."""
    points = points_of(sorted(annotation.iter("Coordinate"), key=lambda coordinate: int(coordinate.get("Order", 0))))
    match annotation.attrib["Type"].strip().casefold():
        case "polygon" | "spline" | "rectangle":
            geometry = outline(points)
        case "measurement":
            geometry = line(points)
        case "dot" | "pointset" | "none":
            geometry = shapely.Point(points[0]) if len(points) == 1 else shapely.MultiPoint(points)
        case other:
            raise ValueError(f"ASAP has no annotation type {other!r}")
    group = annotation.get("PartOfGroup")
    yield Region(geometry, None if group == NO_GROUP else group)


def asap_text(result: Result, review: Review) -> str:
    """A group for each class, and an empty one for each opinion of the slide."""
    groups = [_group(contents.verdict_title(result), STATUS_COLOURS[result.status], contents.verdict_facts(result))]
    if facts := contents.review_facts(review):
        groups.append(_group(contents.review_title(review), contents.OWN_COLOUR, facts))
    outlines = contents.outlines_of(result, review)
    colours = {each.label: each.colour for each in outlines if each.label}
    groups += [_group(label, colour, {}) for label, colour in colours.items()]
    annotations = (annotation for each in outlines for annotation in _annotations(each))
    return xml_text(tag(ASAP_ROOT, {}, [tag("Annotations", {}, annotations), tag("AnnotationGroups", {}, groups)]))


def _annotations(each: contents.Outline) -> Iterator[str]:
    named = {"Name": each.name, "PartOfGroup": each.label or NO_GROUP, "Color": _hex(each.colour)}
    for kind, points in _typed_parts(each.geometry):
        coordinates = (f'<Coordinate Order="{order}" {xy} />' for order, xy in enumerate(vertices_of(points)))
        yield tag("Annotation", named | {"Type": kind}, [tag("Coordinates", {}, coordinates)])


def _typed_parts(geometry: Geometry) -> list[tuple[str, Geometry]]:
    if geometry.area:
        return [("Polygon", piece.exterior) for part in parts_of(geometry) for piece in without_holes(part)]
    if geometry.length:
        return [("Measurement", part) for part in parts_of(geometry)]
    return [("Dot" if geometry.geom_type == "Point" else "PointSet", geometry)]


def _group(name: str, colour: Rgb, facts: dict[str, str]) -> str:
    attributes = tag("Attributes", {}, (tag("Attribute", {key: text}) for key, text in facts.items()))
    return tag("Group", {"Name": name, "PartOfGroup": NO_GROUP, "Color": _hex(colour)}, [attributes])


def _hex(colour: Rgb) -> str:
    return "#" + bytes(colour).hex().upper()
