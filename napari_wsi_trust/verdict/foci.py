"""Finding a small focus among many tiles."""

from statistics import NormalDist

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from napari_wsi_trust.model.config import FocusLimits

FALSE_FOCUS_CHANCE = 0.05
# Log-odds for a finding, which are 0 for tissue that proves nothing. A head fitted to mosaics gives a typical finding
# 2.2. On slides paved from held-out tiles, benign windows stayed under 1 and small foci passed 1.5.
LEAST_SUSPICION = 0.4
CLEAR_FINDING = 1.0
SURE_FINDING = 1.5
TYPICAL_FINDING = 2.2
LEAST_BASELINE_TILES = 30


def window_evidence(square_evidence: NDArray[np.float32], squares_per_side: int) -> NDArray[np.float32]:
    """[rows, cols, terms]: the mean around each square of the slide, so a focus counts whole though tiles divide it.

    The window is a square narrower than a tile. What is NaN, being glass or not examined, gives no evidence.
    """
    side = max(squares_per_side - 1, 1)
    return np.asarray(ndimage.uniform_filter(np.nan_to_num(square_evidence), (side, side, 1), mode="constant"))


def suspicious(log_odds: Tensor, limits: FocusLimits, tissue_tiles: int, *, learnt_from_slides: bool) -> Tensor:
    """Which tiles forbid a negative verdict.

    A larger slide has more chances of a false alarm, so the bar rises, but never above a real finding. From tiles,
    it also comes down for a slide that reads low all over, where a finding would too.
    """
    finding = min(CLEAR_FINDING, float(torch.median(log_odds)) + TYPICAL_FINDING)
    bar = limits.clean_mean + _deviations(tissue_tiles) * limits.clean_deviation
    return log_odds > max(min(bar, limits.finding_median if learnt_from_slides else finding), LEAST_SUSPICION)


def standing_out(log_odds: Tensor, tissue_tiles: int) -> Tensor:
    """Which tiles suffice to name a finding. Another lab shifts a whole slide, so they must differ from its rest."""
    bar = SURE_FINDING
    if len(log_odds) >= LEAST_BASELINE_TILES:
        # From the median absolute deviation. Importing scipy.stats for it would slow every start.
        deviation = np.median(np.abs(log_odds.numpy() - np.median(log_odds.numpy()))) / NormalDist().inv_cdf(0.75)
        bar = np.clip(float(torch.median(log_odds)) + _deviations(tissue_tiles) * deviation, CLEAR_FINDING, bar)
    return log_odds > bar


def groups(places: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The places, split into groups that touch at a side or a corner."""
    marked = np.zeros(places.max(0, initial=0) + 1, bool)
    marked[tuple(places.T)] = True
    labels, _ = ndimage.label(marked, np.ones((3, 3)))
    return [np.stack(indices, axis=1) for indices in ndimage.value_indices(labels, ignore_value=0).values()]


def _deviations(tiles: int) -> float:
    """How far above the mean the top one of so many clean tiles seldom lies."""
    return NormalDist().inv_cdf(1 - FALSE_FOCUS_CHANCE / tiles)
