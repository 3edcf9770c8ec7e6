"""Making one lab's images look like many labs', so that colour and sharpness prove nothing."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from napari_wsi_trust.slide.slide import Pixels

# Optical densities of haematoxylin, eosin and what is left (Ruifrok and Johnston, 2001), one a row.
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
DENSITY_OF_LEVEL = -np.log(np.arange(1, 257) / 256).astype(np.float32)

#: The optical density of stained tissue in red, green and blue.
Stain = NDArray[np.floating]


def _levels(density: NDArray[np.floating]) -> Pixels:
    return np.asarray(np.clip(256 * np.exp(-density) - 0.5, 0, 255), np.uint8)


class StainedTile:
    """A tile with its colour measured, so that it can be given another tile's."""

    def __init__(self, pixels: Pixels) -> None:
        self.image = Image.fromarray(pixels)
        density = DENSITY_OF_LEVEL[pixels[::2, ::2]].reshape(-1, 3)
        # The palest pixels of dense tissue are not glass, so only part of their tint is the lamp's.
        self._lamp = 0.7 * np.quantile(density, 0.01, axis=0)
        total = density.sum(axis=1)
        self.stain: Stain = np.maximum(density[total >= np.median(total)].mean(axis=0) - self._lamp, 0.25)

    def restained(self, stain: Stain, strength: float) -> Image.Image:
        """Moved towards `stain`, from not at all (strength 0) to all the way (1). White stays white."""
        gain = (stain / self.stain) ** strength
        density = (DENSITY_OF_LEVEL - strength * self._lamp[:, None]) * gain[:, None]
        return self.image.point(_levels(density).ravel().tolist())


def rescanned(tile: Image.Image, rng: np.random.Generator) -> Pixels:
    """The tile with another stain balance, lamp, focus and compression."""
    amounts = np.exp(rng.normal(0, [0.2, 0.3, 0.2]))
    mixing = np.linalg.inv(STAINS) @ np.diag(amounts) @ STAINS + rng.normal(0, 0.04, (3, 3))
    lamp = rng.uniform(0, 0.08) + rng.normal(0, 0.015, 3)
    image = Image.fromarray(_levels(DENSITY_OF_LEVEL[np.asarray(tile)] @ mixing + lamp))
    focus = rng.random()
    if focus < 0.25:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))
    elif focus < 0.5:
        image = image.filter(ImageFilter.UnsharpMask(1, int(rng.integers(30, 120)), 0))
    if rng.random() < 0.4:
        compressed = io.BytesIO()
        image.save(compressed, "JPEG", quality=int(rng.integers(50, 95)))
        image = Image.open(compressed)
    return np.asarray(image)
