"""Patch selection by non-maximum suppression (NMS-PS)."""

import numpy as np
from numpy.typing import NDArray


def in_attention_order(attention: NDArray[np.floating], eligible: NDArray[np.bool_]) -> list[int]:
    """Row-major indices of the eligible squares, highest attention first, ties to the lowest index."""
    indices = np.flatnonzero(eligible)
    return [int(index) for index in indices[np.argsort(-attention.ravel()[indices], kind="stable")]]


def select_patches(attention: NDArray[np.floating], eligible: NDArray[np.bool_], count: int) -> list[int]:
    """Up to `count` squares in attention order, no two sharing an edge."""
    picks: list[int] = []
    suppressed: set[tuple[int, int]] = set()
    for index in in_attention_order(attention, eligible):
        if len(picks) == count:
            break
        row, col = divmod(index, attention.shape[1])
        if (row, col) not in suppressed:
            picks.append(index)
            suppressed |= {(row - 1, col), (row + 1, col), (row, col - 1), (row, col + 1)}
    return picks
