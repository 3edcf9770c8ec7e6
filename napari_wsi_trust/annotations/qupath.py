"""QuPath's GeoJSON: written in its current dialect, and read in all of them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely import Geometry

from napari_wsi_trust.annotations.regions import SUGGESTION_PREFIX, Region, line
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.maps import PATCH_COLOUR, STATUS_COLOURS, Rgb
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box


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


def write_geojson(result: Result, path: Path, *, uncropped: bool = False) -> None:
    """The patches in rank order, then a frame around the slide that carries the verdict."""
    bounds = result.slide.bounds
    origin = qupath_origin(bounds, uncropped=uncropped)
    verdict = f"{result.term} ({result.status})"
    metadata = {
        "task": result.task,
        "term": result.term,
        "status": result.status.value,
        "reasons": " ".join(result.reasons),
        "model": f"{result.model} {result.model_digest}",
    }

    def feature(box: Box, name: str, suggestion: str, colour: Rgb, measurements: dict[str, float]) -> dict[str, Any]:
        ring = [[round(x - origin[0], 2), round(y - origin[1], 2)] for x, y in box.clipped(bounds).corners()]
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "properties": {
                "objectType": "annotation",
                "name": name,
                # QuPath would split the class at a colon.
                "classification": {"name": f"{SUGGESTION_PREFIX} {suggestion}".replace(":", " -"), "color": colour},
                "isLocked": True,
                "measurements": measurements,
                "metadata": metadata,
            },
        }

    features = [
        feature(
            patch.box,
            f"Patch {rank}; slide verdict {verdict}",
            f"{patch.term} in this patch (slide status {result.status})",
            PATCH_COLOUR,
            {"rank": rank, "attention": patch.attention, "uncertainty": patch.uncertainty}
            | ({"µm per pixel": patch.mpp} if patch.mpp else {}),
        )
        for rank, patch in enumerate(result.patches, start=1)
    ]
    figures = {f"probability of {term}": probability for term, probability in result.probabilities.items()}
    figures |= {"uncertainty": result.uncertainty, "conflict": result.conflict}
    name = f"Slide verdict: {result.headline} ({result.status})"
    if bounds.width:  # A feature file may not say where its tiles are.
        features.append(feature(bounds, name, f"{verdict} for the slide", STATUS_COLOURS[result.status], figures))
    text = json.dumps(
        {"type": "FeatureCollection", "verdict": metadata, "features": features}, indent=1, allow_nan=False
    )
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
