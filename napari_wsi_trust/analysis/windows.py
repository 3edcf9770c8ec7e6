"""Sliding windows over the squares of a slide, so that a focus counts whole though tiles divide it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Map = NDArray[np.float32]

# A window with less of the best-filled one's tissue is a sliver, whose features are mostly noise.
LEAST_FILL = 0.4
REACH_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Windows:
    """A Gaussian window around each square. Only examined tissue counts in it."""

    #: [rows, cols]: each square's share of tissue, or 0 where it was not examined.
    tissue: Map
    deviation_squares: float

    @cached_property
    def _fill(self) -> Map:
        return self._blurred(self.tissue)

    @property
    def is_judged(self) -> NDArray[np.bool_]:
        """Which squares have enough tissue around them to be called suspicious."""
        return np.asarray((self.tissue > 0) & (self._fill >= LEAST_FILL * self._fill.max()))

    def mean(self, values: Map) -> Map:
        """Return each window's mean of `values` [rows, cols, ...], and NaN where there is no examined tissue."""
        per_value = (..., *[None] * (values.ndim - 2))
        sums = self._blurred(np.nan_to_num(values) * self.tissue[per_value])
        return np.asarray(sums / np.where(self.tissue > 0, self._fill, np.nan)[per_value], np.float32)

    def around(self, square: int) -> tuple[NDArray[np.intp], Map]:
        """Return the squares of one window, by row-major index, and their weights, which sum to 1."""
        centre = np.zeros_like(self.tissue)
        centre.flat[square] = 1
        weights = (self._blurred(centre) * self.tissue).ravel()
        squares = np.flatnonzero(weights)
        return squares, weights[squares] / weights.sum()

    def _blurred(self, values: Map) -> Map:
        blurred = ndimage.gaussian_filter(
            values, self.deviation_squares, mode="constant", truncate=REACH_DEVIATIONS, axes=(0, 1)
        )
        return np.asarray(blurred)
