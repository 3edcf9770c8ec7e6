"""A taught classifier's measurement, as the exports hold it."""

from dataclasses import replace

from napari_wsi_trust.export.contents import Contents, Outline, TaughtAreas, suggestion
from napari_wsi_trust.export.outlines import AREA
from napari_wsi_trust.teaching.measurement import Measurement


def with_areas(contents: Contents, measurement: Measurement) -> Contents:
    """Return the contents with the measured areas, and an outline for each class that has any."""
    outlines = tuple(
        Outline(
            outline,
            suggestion(name),
            f"Area of {name}, by a classifier that is not validated",
            measurement.colours[name],
            {AREA: measurement.areas_mm2[name], "percent of the tissue": measurement.percentages[name]},
        )
        for name, outline in measurement.outlines.items()
        if not outline.is_empty
    )
    areas = TaughtAreas(measurement.classifier, measurement.areas_mm2, outlines, measurement.notes)
    return replace(contents, areas=areas)
