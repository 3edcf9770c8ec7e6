"""How well a tile is in focus."""

import numpy as np

from napari_wsi_trust.slide.slide import Pixels

#: What `sharpness` falls towards as an image is blurred. Noise has 1.
NO_DETAIL = 0.25


def sharpness(pixels: Pixels) -> float:
    """Contrast between neighbouring pixels over contrast four pixels apart. Stain strength cancels out."""
    green = pixels[..., 1].astype(np.float32)

    def contrast(lag: int) -> float:
        return float(np.abs(green[lag:] - green[:-lag]).mean() + np.abs(green[:, lag:] - green[:, :-lag]).mean())

    return contrast(1) / max(contrast(4), 1e-6)
