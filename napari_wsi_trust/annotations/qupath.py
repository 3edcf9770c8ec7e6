"""QuPath's GeoJSON: written in its current dialect, and read in all of them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import shapely
from shapely import Geometry

from napari_wsi_trust.annotations import contents
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region, collector_paused, line


def qupath_origin(bounds: Box, *, uncropped: bool) -> tuple[float, float]:
    """QuPath counts from the corner of the scanned area, unless the image was added to it `uncropped`."""
    return (0.0, 0.0) if uncropped else (float(bounds.x), float(bounds.y))


def qupath_regions(node: Any) -> Iterator[Region]:
    """The regions of a FeatureCollection, a Feature, a bare geometry or a list of them, in QuPath's own frame."""
    match node:
        case {"type": "FeatureCollection", "features": list(members)} | list(members):
            for member in members:
                yield from qupath_regions(member)
        case {"type": "Feature", "geometry": geometry}:
            label = _class_name(node.get("properties"))
            yield from (Region(part, label) for part in _geometries(geometry))
        case _:
            yield from (Region(part, None) for part in _geometries(node))


def _class_name(properties: Any) -> str | None:
    match properties:
        case {"classification": {"name": str(name)} | str(name)}:
            return name
        case {"classification": {"names": list(names)} | list(names)}:
            return ": ".join(names)
        case {"classification": classification} if classification:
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


def geojson_text(result: Result, review: Review, *, uncropped: bool = False) -> str:
    verdict = contents.verdict_facts(result)
    opinion = contents.review_facts(review)
    outlines = contents.outlines_of(result, review, qupath_origin(result.slide.bounds, uncropped=uncropped))
    return _collection(outlines, verdict=verdict, review=opinion)


def regions_text(regions: Sequence[Region], bounds: Box) -> str:
    """Only these regions, on a slide with this scanned area."""
    return _collection(contents.own_outlines(regions, qupath_origin(bounds, uncropped=False)))


def _feature(outline: contents.Outline, geometry: Any, metadata: dict[str, str]) -> dict[str, Any]:
    properties = {
        "objectType": "annotation",
        "name": outline.name,
        "isLocked": outline.is_suggestion,
        "measurements": outline.measurements,
        "metadata": metadata,
    }
    if outline.label:
        properties["classification"] = {"name": outline.label, "color": outline.colour}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@collector_paused()
def _collection(outlines: Sequence[contents.Outline], **members: dict[str, str]) -> str:
    features = [
        _feature(each, json.loads(geometry), members.get("verdict" if each.is_suggestion else "review", {}))
        for each, geometry in zip(outlines, shapely.to_geojson([each.geometry for each in outlines]), strict=True)
    ]
    return json.dumps({"type": "FeatureCollection", **members, "features": features}, allow_nan=False) + "\n"
