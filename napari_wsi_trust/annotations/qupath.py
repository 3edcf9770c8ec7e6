"""GeoJSON for QuPath."""

import json
from pathlib import Path
from typing import Any

from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.maps import PATCH_COLOUR, STATUS_COLOURS, Rgb
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box


def write_geojson(result: Result, path: Path, *, uncropped: bool = False) -> None:
    """The patches in rank order, then a frame around the slide that carries the verdict.

    QuPath counts from the corner of the scanned area, unless the image was added to it `uncropped`.
    """
    bounds = result.slide.bounds
    origin = (0.0, 0.0) if uncropped else (float(bounds.x), float(bounds.y))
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
                "classification": {"name": f"Model suggests {suggestion}".replace(":", " -"), "color": colour},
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
            {"rank": rank, "attention": patch.attention, "uncertainty": patch.uncertainty, "µm per pixel": patch.mpp},
        )
        for rank, patch in enumerate(result.patches, start=1)
    ]
    figures = {f"probability of {term}": probability for term, probability in result.probabilities.items()}
    figures |= {"uncertainty": result.uncertainty, "conflict": result.conflict}
    name = f"Slide verdict: {result.headline} ({result.status})"
    features.append(feature(bounds, name, f"{verdict} for the slide", STATUS_COLOURS[result.status], figures))
    text = json.dumps({"type": "FeatureCollection", "features": features}, indent=1, allow_nan=False)
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
