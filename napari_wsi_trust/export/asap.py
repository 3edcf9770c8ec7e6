"""Writing ASAP's XML, which counts from the corner of the uncropped slide."""

from collections.abc import Iterator, Sequence

from shapely import Geometry

from napari_wsi_trust.annotations.asap import ASAP_ROOT, NO_GROUP
from napari_wsi_trust.annotations.markup import tag, vertices_of, xml_text
from napari_wsi_trust.annotations.shapes import parts_of, without_holes
from napari_wsi_trust.export.contents import Contents, ExportOptions, Outline, opinions_of
from napari_wsi_trust.export.outlines import outlines_of
from napari_wsi_trust.result.maps import Rgb


def write(slides: Sequence[Contents], _options: ExportOptions) -> str:
    """Return a group for each class, and an empty one for each opinion of the slide."""
    [contents] = slides
    outlines = outlines_of(contents)
    colours = {each.label: each.colour for each in outlines if each.label}
    groups = [_group(*opinion) for opinion in opinions_of(contents)]
    groups += [_group(label, colour, {}) for label, colour in colours.items()]
    annotations = (annotation for each in outlines for annotation in _annotations(each))
    return xml_text(tag(ASAP_ROOT, {}, [tag("Annotations", {}, annotations), tag("AnnotationGroups", {}, groups)]))


def _annotations(each: Outline) -> Iterator[str]:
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
