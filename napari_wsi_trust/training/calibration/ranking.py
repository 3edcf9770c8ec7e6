"""How well probabilities rank cases: the area under the ROC curve."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


def auc(truth: ArrayLike, probabilities: ArrayLike) -> float | None:
    """The mean, over the terms that occur, of each one's AUC against the rest."""
    labels = np.asarray(truth)
    return defined(weighted_auc(labels, np.asarray(probabilities), np.ones((1, len(labels))))[0])


def weighted_auc(
    truth: NDArray[np.int_], probabilities: NDArray[np.floating], weights: NDArray[np.floating]
) -> NDArray[np.floating]:
    areas = []
    for term in np.unique(truth):
        score = probabilities[:, term]
        is_term = truth == term
        order = np.argsort(score[~is_term])
        below = np.pad(weights[:, ~is_term][:, order].cumsum(1), ((0, 0), (1, 0)))
        # A tie counts half.
        beaten = sum(below[:, np.searchsorted(score[~is_term][order], score[is_term], side)] for side in SIDES) / 2
        with np.errstate(invalid="ignore"):
            areas.append((weights[:, is_term] * beaten).sum(1) / weights[:, is_term].sum(1) / below[:, -1])
    mean: NDArray[np.floating] = np.mean(areas, axis=0)
    return mean


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
