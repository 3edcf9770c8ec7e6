"""A slide as lazy arrays for napari."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.viewer.canvas.tiles import TILE_PX, Picture, TiledLevel

SMALLEST_LEVEL_PX = 1024


@dataclass(frozen=True, eq=False)
class LazyPixels:
    """Some rows and columns of one level. Slicing narrows them, and only making an array reads pixels."""

    level: TiledLevel
    rows: range
    cols: range

    dtype = np.dtype(np.uint8)
    ndim = 3
    #: napari asks for whole chunks, and so for nothing while a small move stays within them.
    chunks = (TILE_PX, TILE_PX, 4)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.rows), len(self.cols), self.level.channels

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> Any:
        row, col, *rest = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))
        if not all(isinstance(part, int | np.integer | slice) for part in (row, col)):
            return np.asarray(self)[key]
        rows, row_left = _narrowed(self.rows, row)
        cols, col_left = _narrowed(self.cols, col)
        view = replace(self, rows=rows, cols=cols)
        remainder = (row_left, col_left, *rest[:1])
        is_whole = all(isinstance(part, slice) and part == slice(None) for part in remainder)
        return view if is_whole else np.asarray(view)[remainder]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return self.level.read(self.rows, self.cols) if self.size else np.empty(self.shape, self.dtype)

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # napari copies a layer's data to duplicate it; a slide handle cannot be copied.


def _narrowed(span: range, index: Any) -> tuple[range, Any]:
    """The unbroken span that `index` touches, and the index that is left to apply to it."""
    if not isinstance(index, slice):
        return range(span[index], span[index] + 1), 0
    chosen = span[index]
    if chosen.step == 1 or not chosen:
        return chosen, slice(None)
    return range(min(chosen), max(chosen) + 1), slice(None, None, chosen.step)


def pyramid(slide: Picture, channels: int = 3) -> list[LazyPixels]:
    """Return levels that halve, whatever the file holds: over wider gaps napari reads far more than it shows.

    Each level is stretched over the whole slide, as napari assumes, so rounding its size shifts nothing.
    """
    halvings = max(math.ceil(math.log2(max(slide.width, slide.height) / SMALLEST_LEVEL_PX)), 0)
    shapes = [(math.ceil(slide.height / 2**level), math.ceil(slide.width / 2**level)) for level in range(halvings + 1)]
    levels: list[LazyPixels] = []
    for rows, cols in shapes:
        # napari reads both of the last two at once, and without a pyramid in the file each would take all its pixels.
        source = levels[-1].level if levels and len(levels) == halvings else slide
        levels.append(LazyPixels(TiledLevel(source, rows, cols, channels), range(rows), range(cols)))
    return levels


def read_ahead(levels: list[LazyPixels], report: Callable[[int, int], None]) -> None:
    """Read what the first view of a slide needs. For a file with no pyramid, that takes all of its pixels."""
    level = levels[-2]
    tops = range(0, len(level.rows), TILE_PX)
    for done, top in enumerate(tops):
        report(done, len(tops))
        np.asarray(level[top : top + TILE_PX])
