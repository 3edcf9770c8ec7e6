"""A small slide with classed outlines, to teach a classifier from."""

import json

import numpy as np
import shapely
from cohorts import epidermis, write_sheet
from slides import dermis, write_tiff


def two_layers(folder):
    """A sheet for `layers.tiff`, which has dermis on the left and epidermis on the right."""
    write_tiff(folder / "layers.tiff", np.hstack([dermis(400, 300), epidermis(400, 300)]))
    boxes = {"dermis": shapely.box(20, 20, 380, 280), "epidermis": shapely.box(420, 20, 780, 280)}
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(box), "properties": {"classification": name}}
        for name, box in boxes.items()
    ]
    (folder / "layers.geojson").write_text(json.dumps(features))
    return write_sheet(folder / "layers.csv", [["slide", "region"], ["layers.tiff", "layers.geojson"]])
