"""What the XML formats and the report share."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, indent, tostring

import shapely
from shapely import Geometry

# XML has no way to write these, not even escaped.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def points_of(vertices: Iterable[Element]) -> list[tuple[float, float]]:
    # Both programs write a decimal comma where the computer's language has one, and never group thousands.
    return [(float(v.attrib["X"].replace(",", ".")), float(v.attrib["Y"].replace(",", "."))) for v in vertices]


def vertices_of(geometry: Geometry) -> list[dict[str, str]]:
    """Of points, a line, or a ring without its closing point."""
    points = shapely.get_coordinates(geometry).tolist()
    return [{"X": str(x), "Y": str(y)} for x, y in (points[:-1] if geometry.geom_type == "LinearRing" else points)]


def writable(text: str) -> str:
    return UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def xml_text(root: Element) -> str:
    indent(root, "\t")
    return writable(f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')
