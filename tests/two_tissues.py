"""A slide with planted areas of two tissues, and strokes on it."""

import json

import numpy as np
import shapely
from slides import GLASS, sample_pixels, write_tiff

MPP = 1.0
#: In pixels, and so in µm. There is glass above them, and their border falls on no token's edge.
LEFT = shapely.box(0, 50, 400, 560)
RIGHT = shapely.box(400, 50, 1000, 560)
PLANTED_MM2 = {"epidermis": LEFT.area / 1e6, "dermis": RIGHT.area / 1e6}
PATHS = {"epidermis": [(100, 100), (220, 250), (330, 420)], "dermis": [(480, 420), (620, 260), (780, 120)]}
STROKES = {name: shapely.LineString(path).buffer(15) for name, path in PATHS.items()}


def paved(piece, area):
    """The piece, mirrored again and again to fill the area."""
    left, top, right, bottom = map(int, area.bounds)
    height = bottom - top
    width = right - left
    return np.s_[top:bottom, left:right], np.pad(piece, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]


def two_tissues():
    sample = sample_pixels()
    pixels = np.full((560, 1000, 3), GLASS, np.uint8)
    for piece, area in ((sample[335:395, 220:330], LEFT), (sample[480:680, 750:1000], RIGHT)):
        window, filling = paved(piece, area)
        pixels[window] = filling
    return pixels


def write_two_tissues(path, pixels=None):
    return write_tiff(path, two_tissues() if pixels is None else pixels, mpp=MPP)


def write_classed(path, areas):
    features = [
        {"type": "Feature", "geometry": area.__geo_interface__, "properties": {"classification": {"name": name}}}
        for name, area in areas.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
