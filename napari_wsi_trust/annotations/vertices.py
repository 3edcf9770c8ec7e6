"""Vertices as ASAP and ImageScope both write them."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element


def points_of(vertices: Iterable[Element]) -> list[tuple[float, float]]:
    # Both programs write a decimal comma where the computer's language has one, and never group thousands.
    return [(float(v.attrib["X"].replace(",", ".")), float(v.attrib["Y"].replace(",", "."))) for v in vertices]
