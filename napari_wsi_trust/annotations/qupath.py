"""QuPath's GeoJSON: read in all of its dialects."""

from collections.abc import Iterator
from typing import Any

import shapely
from shapely import Geometry

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region, line

# As `objectType` has them, and as the `id` had them up to QuPath 0.2.
DETECTION_KINDS = ("detection", "cell", "tile", "pathdetectionobject", "pathcellobject", "pathtileobject")
ROOT_KINDS = ("root", "pathrootobject")


def qupath_origin(bounds: Box, *, uncropped: bool) -> tuple[float, float]:
    """QuPath counts from the corner of the scanned area, unless the image was added to it `uncropped`."""
    return (0.0, 0.0) if uncropped else (float(bounds.x), float(bounds.y))


def qupath_regions(node: Any) -> Iterator[Region]:
    """The regions of a FeatureCollection, a Feature, a bare geometry or a list of them, in QuPath's own frame."""
    match node:
        case {"type": "FeatureCollection", "features": list(members)} | list(members):
            for member in members:
                yield from qupath_regions(member)
        case {"type": "Feature"}:
            yield from _feature_regions(node)
        case _:
            yield from (Region(part, None) for part in _geometries(node))


def _feature_regions(feature: dict[str, Any]) -> Iterator[Region]:
    """An object's own regions, then those of the objects below it in QuPath's hierarchy."""
    properties = dict(feature.get("properties") or {})
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id")).casefold()
    if kind not in ROOT_KINDS:
        label = _class_name(properties.get("classification"))
        for part in _geometries(feature["geometry"]):
            yield Region(part, label, is_detection=kind in DETECTION_KINDS)
    yield from qupath_regions(properties.get("childObjects") or feature.get("childObjects") or [])


def _class_name(classification: Any) -> str | None:
    match classification:
        case {"name": str(name), "parentClass": parent}:
            return ": ".join(filter(None, [_class_name(parent), name]))
        case {"name": str(name)} | str(name):
            return name
        case {"names": list(names)} | list(names):
            return ": ".join(names)
    if classification:
        raise ValueError("a classification has no name")
    return None


def _geometries(geometry: Any) -> list[Geometry]:
    match geometry:
        case None | {"coordinates": []}:
            return []
        case {"type": "Polygon", "coordinates": list(rings)}:
            return [_polygon(rings)]
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            return [shapely.MultiPolygon([_polygon(rings) for rings in polygons if rings])]
        case {"type": "LineString", "coordinates": list(points)}:
            return [line(points)]
        case {"type": "MultiLineString", "coordinates": list(lines)}:
            return [shapely.multilinestrings([shapely.linestrings(points) for points in lines])]
        case {"type": "Point", "coordinates": list(point)}:
            return [shapely.Point(point)]
        case {"type": "MultiPoint", "coordinates": list(points)}:
            return [shapely.MultiPoint(points)]
        case {"type": "GeometryCollection", "geometries": list(members)}:
            return [part for member in members for part in _geometries(member)]
    raise ValueError("it holds something other than GeoJSON features and geometries")


def _polygon(rings: list[Any]) -> Geometry:
    shell, *holes = rings
    return shapely.Polygon(shell, [hole for hole in holes if len(hole) >= 3]) if len(shell) >= 3 else shapely.Polygon()
