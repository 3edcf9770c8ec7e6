"""ASAP's XML, which counts from the corner of the uncropped slide."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely

from napari_wsi_trust.annotations.markup import points_of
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
