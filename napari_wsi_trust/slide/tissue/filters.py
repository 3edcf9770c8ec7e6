"""Neighbourhood measures on a thumbnail."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]


def grain(plane: NDArray[np.int16]) -> NDArray[np.float32]:
    """How far pixels lie from the mean of their neighbours, around each pixel."""
    return _sum_of_nine(np.abs(9 * plane - _sum_of_nine(plane))).astype(np.float32) / np.float32(81)


def _sum_of_nine(plane: NDArray[np.int16]) -> NDArray[np.int16]:
    """Over each pixel and its neighbours. Whole numbers are several times faster than scipy's means."""
    padded = np.pad(plane, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray(rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])


def dense_areas(plane: NDArray[Any], least_mean: float, width_px: float) -> Mask:
    """Where every square of this width has a mean over `least_mean`. That bridges gaps and leaves outlines be."""
    reach = max(round(width_px / 2), 1)
    means = ndimage.uniform_filter(np.pad(plane.astype(np.float32), reach), 2 * reach + 1, mode="constant")
    return np.asarray(ndimage.minimum_filter(means > least_mean, 2 * reach + 1)[reach:-reach, reach:-reach])


def broad_areas(mask: Mask, width_px: float) -> Mask:
    """The parts of a mask that a square of this width fits in."""
    side_px = 2 * max(round(width_px / 2), 1) + 1
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(mask, side_px), side_px))
