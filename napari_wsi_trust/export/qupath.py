"""Writing QuPath's GeoJSON, in its current dialect."""

import json
from collections.abc import Sequence
from typing import Any

import shapely

from napari_wsi_trust.annotations.qupath import qupath_origin
from napari_wsi_trust.export.contents import Contents, ExportOptions, Outline, review_facts, verdict_facts
from napari_wsi_trust.export.outlines import outlines_of
from napari_wsi_trust.slide.regions import collector_paused


@collector_paused()
def write(slides: Sequence[Contents], options: ExportOptions) -> str:
    """Return a feature for each outline, with its author's opinion of the slide as metadata."""
    [contents] = slides
    verdict = verdict_facts(contents.result) if contents.result else {}
    opinion = review_facts(contents.review)
    outlines = outlines_of(contents, qupath_origin(contents.bounds, uncropped=options.uncropped))
    geometries = shapely.to_geojson([each.geometry for each in outlines])
    features = [
        _feature(each, json.loads(geometry), verdict if each.is_suggestion else opinion)
        for each, geometry in zip(outlines, geometries, strict=True)
    ]
    collection = {"type": "FeatureCollection", "verdict": verdict, "review": opinion, "features": features}
    return json.dumps(collection, allow_nan=False) + "\n"


def _feature(outline: Outline, geometry: Any, metadata: dict[str, str]) -> dict[str, Any]:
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
