"""Neighbourhood measures on a thumbnail."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]


def grain(plane: NDArray[np.int16]) -> NDArray[np.float32]:
    """How far pixels lie from the mean of their neighbours, around each pixel."""
    return np.asarray(ndimage.uniform_filter(np.abs(plane - ndimage.uniform_filter(plane, 3, np.float32)), 3))


def dense_areas(plane: NDArray[Any], least_mean: float, width_px: float) -> Mask:
    """Where every square of this width has a mean over `least_mean`. That bridges gaps and leaves outlines be."""
    reach = max(round(width_px / 2), 1)
    means = ndimage.uniform_filter(np.pad(plane.astype(np.float32), reach), 2 * reach + 1, mode="constant")
    return np.asarray(ndimage.minimum_filter(means > least_mean, 2 * reach + 1)[reach:-reach, reach:-reach])
