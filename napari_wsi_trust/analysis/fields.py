"""A slide's fields at one magnification: where they are, and their features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.sharpness import sharpness
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.slide.tissue import TissueMask

# A cell with less tissue than this counts as glass.
LEAST_TISSUE_SHARE = 0.02


class EmbeddedField(NamedTuple):
    cells: Tensor
    sharpness: float


class FieldSource:
    """Fields are named by their row-major index in `grid`. Each is embedded at most once."""

    def __init__(
        self,
        slide: Slide,
        mask: TissueMask,
        encoder: Encoder,
        grid: Grid,
        cells_per_side: int,
        within: NDArray[np.bool_] | None,
    ) -> None:
        """`within` marks the fields that are tissue to the magnification above, if there is one."""
        self._slide, self._mask, self._encoder = slide, mask, encoder
        self.grid, self.cells_per_side = grid, cells_per_side
        self.cell_grid = grid.split(cells_per_side)
        shares = mask.shares(self.cell_grid)
        #: [cell rows, cell cols]
        self.cell_tissue = np.where(shares >= LEAST_TISSUE_SHARE, shares, np.float32(0))
        if within is not None:
            self.cell_tissue *= within.repeat(cells_per_side, axis=0).repeat(cells_per_side, axis=1)
        blocks = self.cell_tissue.reshape(grid.rows, cells_per_side, grid.cols, cells_per_side)
        #: [rows, cols]
        self.field_tissue = blocks.mean((1, 3))
        self.embedded: dict[int, EmbeddedField] = {}
        self.unreadable: set[int] = set()

    def cell_indices(self, fields: Sequence[int]) -> NDArray[np.intp]:
        """[fields, cells]: row-major indices in `cell_grid`."""
        rows, cols = np.divmod(np.array(fields, np.intp)[:, None], self.grid.cols)
        down, across = np.divmod(np.arange(self.cells_per_side**2), self.cells_per_side)
        return np.asarray(
            (rows * self.cells_per_side + down) * self.cell_grid.cols + cols * self.cells_per_side + across
        )

    def embed(self, fields: Sequence[int]) -> list[int]:
        """Embed one batch, and return those of its fields that could be read."""
        new = [field for field in fields if field not in self.embedded]
        with ThreadPoolExecutor() as pool:
            read = {
                field: pixels
                for field, pixels in zip(new, pool.map(self._read, new), strict=True)
                if pixels is not None
            }
        self.unreadable |= set(new) - set(read)
        if read:
            tokens = self._encoder.spec.tokens_per_side
            boxes = map(self.grid.box, read)
            token_tissue = np.stack(
                [self._mask.shares(Grid(b.x, b.y, b.width / tokens, tokens, tokens)) for b in boxes]
            )
            cells = self._encoder.cells(np.stack(list(read.values())), token_tissue, self.cells_per_side)
            for (field, pixels), features in zip(read.items(), cells, strict=True):
                self.embedded[field] = EmbeddedField(features, sharpness(pixels))
        return [field for field in fields if field in self.embedded]

    def _read(self, field: int) -> Pixels | None:
        damage: list[Box] = []
        side_px = self._encoder.spec.field_px
        pixels = self._slide.read(self.grid.box(field), side_px, side_px, damage=damage)
        return None if damage else pixels
