"""What the XML formats and the report share."""

import re
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

import shapely
from shapely import Geometry

# XML has no way to write these, not even escaped.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#09;", "\n": "&#10;", "\r": "&#13;"}
)


def points_of(vertices: Iterable[Element]) -> list[tuple[float, float]]:
    """The (x, y) of each XML vertex."""
    # Both programs write a decimal comma where the computer's language has one, and never group thousands.
    return [(float(v.attrib["X"].replace(",", ".")), float(v.attrib["Y"].replace(",", "."))) for v in vertices]


def vertices_of(geometry: Geometry) -> list[str]:
    """The attributes of each of some points, a line's, or a ring's without its closing one."""
    points = shapely.get_coordinates(geometry).tolist()
    return [f'X="{x}" Y="{y}"' for x, y in (points[:-1] if isinstance(geometry, shapely.LinearRing) else points)]


def writable(text: str) -> str:
    """Text without the characters that XML cannot hold."""
    return UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def tag(name: str, attributes: Mapping[str, str], children: Iterable[str] = ()) -> str:
    """An element as indented text. ElementTree takes several times as long over a file's million vertices."""
    start = name + "".join(f' {key}="{text.translate(ESCAPES)}"' for key, text in attributes.items())
    inside = "\n".join(children).replace("\n", "\n\t")
    return f"<{start}>\n\t{inside}\n</{name}>" if inside else f"<{start} />"


def xml_text(root: str) -> str:
    """A whole XML document with this root element."""
    return writable(f'<?xml version="1.0" encoding="UTF-8"?>\n{root}\n')
