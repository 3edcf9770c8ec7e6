"""Whether a tile has the colours of H&E. Training hides colour from the network, which therefore cannot tell."""

import numpy as np

from napari_wsi_trust.slide.slide import Pixels

PALEST_STAIN_LEVEL = 200


def other_stain_share(pixels: Pixels) -> float:
    """Of the stained pixels, those that are not pink or purple: brown, blue, green or grey."""
    red, green, blue = np.moveaxis(pixels[::4, ::4], -1, 0)
    red_or_blue = np.minimum(red, blue)
    is_stained = np.minimum(red_or_blue, green) < PALEST_STAIN_LEVEL
    return float((green >= red_or_blue)[is_stained].mean()) if is_stained.any() else 0.0
