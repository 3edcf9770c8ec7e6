"""A slide's map of taught classes, as the window and the exports read it. Needs no torch."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.result.areas import NO_CLASS, squares_touching
from napari_wsi_trust.slide.geometry import Box, Grid

#: Rows and columns of tokens.
Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class TissueMap:
    """A support for each class at each token. Between tokens the supports are blended, so borders are smooth."""

    grid: Grid
    #: The taught classes, and last `unclear`.
    names: tuple[str, ...]
    #: [names, rows, cols]. The largest wins. All are 0 where nothing has been mapped.
    support: NDArray[np.uint8]
    #: [rows, cols]: each token's share of tissue, out of 255.
    tissue: NDArray[np.uint8]

    @classmethod
    def empty(cls, grid: Grid, names: tuple[str, ...], tissue: NDArray[np.uint8]) -> Self:
        """Return a map of which nothing has been mapped yet."""
        return cls(grid, names, np.zeros((len(names), *grid.shape), np.uint8), tissue)

    def classes_in(self, box: Box, width_px: int, height_px: int) -> NDArray[np.int8]:
        """Return each pixel's index in `names`, or NO_CLASS, for a box within the grid."""
        grid = self.grid
        # At low power a pixel spans many tokens, and one of them stands for the rest.
        stride = max(int(box.width / width_px / grid.step_px), 1)
        margin_px = stride * grid.step_px
        around = Box(box.x - margin_px, box.y - margin_px, box.width + 2 * margin_px, box.height + 2 * margin_px)
        rows, cols = squares_touching(around, grid)
        window = slice(rows.start, rows.stop, stride), slice(cols.start, cols.stop, stride)
        corners = (np.array([(box.x, box.y), (box.right, box.bottom)]) - (grid.x, grid.y)) / grid.step_px
        part = ((corners - (cols.start, rows.start)) / stride).clip(0, self.tissue[window].shape[::-1])

        def resized(plane: NDArray[np.uint8]) -> NDArray[np.uint8]:
            image = Image.fromarray(plane[window])
            return np.asarray(image.resize((width_px, height_px), Image.Resampling.BICUBIC, tuple(part.ravel())))

        classes = np.full((height_px, width_px), NO_CLASS, np.int8)
        best = np.zeros((height_px, width_px), np.uint8)
        for index, plane in enumerate(map(resized, self.support)):
            np.putmask(classes, plane > best, index)
            best = np.maximum(best, plane)
        np.putmask(classes, resized(self.tissue) < 128, NO_CLASS)
        return classes
