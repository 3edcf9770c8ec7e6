"""The colour and grain of the pixels under each token, which tell apart much that the encoder blurs together."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.slide.slide import Pixels

Plane = NDArray[np.float32]

#: How many numbers describe a token.
TEXTURE_WIDTH = 18
# Keeps ratios finite on glass, where there is no stain to divide by.
FAINTEST_DENSITY = 0.1
# In pixels. At 1 µm/px these bands hold chromatin, small nuclei and large ones.
BAND_STEPS = (1, 2, 4)
HUE_QUANTILES = (0.1, 0.5, 0.9)
# Each number's usual spread in H&E at 1 µm/px, so that all count alike.
SPREADS = np.array([0.6, 0.035, 0.02, 0.07, 0.12, 0.075, *[0.04] * 3, *[0.5, 0.5, 1.0] * 3], np.float32)


def texture(pixels: Pixels, tokens_per_side: int) -> Plane:
    """Describe each token of a tile, as [tokens, TEXTURE_WIDTH].

    All but the first number are relative to the amount of stain, so they carry over to a paler or darker slide.
    """
    token_px = len(pixels) // tokens_per_side
    channels = Image.fromarray(pixels).resize((token_px * tokens_per_side,) * 2).split()
    red, green, blue = -np.log((np.array(channels, np.float32) + 1) / 256)
    averaging = np.eye(tokens_per_side, dtype=np.float32).repeat(token_px, axis=1) / token_px

    def mean(plane: Plane) -> Plane:
        return np.asarray(averaging @ plane @ averaging.T, np.float32)

    def deviation(plane: Plane) -> Plane:
        return np.asarray(np.sqrt(np.maximum(mean(plane * plane) - mean(plane) ** 2, 0)))

    density = red + green + blue + FAINTEST_DENSITY
    stain = mean(density)
    numbers = [np.log(stain), mean(red) / stain, mean(blue) / stain]
    numbers += [deviation(plane) / stain for plane in (red, green, green - red)]
    # Haematoxylin absorbs red light and eosin hardly does, so this share follows nuclei against cytoplasm and fibres.
    hue = (red / density).reshape(tokens_per_side, token_px, tokens_per_side, token_px).swapaxes(1, 2)
    ranked = np.sort(hue.reshape(tokens_per_side, tokens_per_side, -1))
    numbers += [ranked[..., int(quantile * token_px**2)] for quantile in HUE_QUANTILES]
    for step in BAND_STEPS:
        smoother_red = _blurred(red, step)
        smoother_green = _blurred(green, step)
        detail = red - smoother_red
        numbers += [np.log(mean(np.abs(band)) / stain + 0.002) for band in (detail, green - smoother_green)]
        # Dark spots on a pale ground skew the band one way, and pale gaps in a dark one the other.
        numbers.append(mean(detail * detail * detail) / (mean(detail * detail) + 1e-5) ** 1.5)
        red = smoother_red
        green = smoother_green
    return np.asarray(np.stack(numbers, axis=-1).reshape(-1, TEXTURE_WIDTH) / SPREADS / TEXTURE_WIDTH**0.5)


def _blurred(plane: Plane, step: int) -> Plane:
    """A binomial filter whose three taps are `step` pixels apart."""
    padded = np.pad(plane, step, mode="reflect")
    rows = padded[: -2 * step] + padded[2 * step :] + 2 * padded[step:-step]
    return np.asarray((rows[:, : -2 * step] + rows[:, 2 * step :] + 2 * rows[:, step:-step]) / 16)
