"""A slide's fields at one magnification: where they are, and their features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.analysis.cache import Batches
from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.sharpness import sharpness
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.slide.tissue import TissueMask

# A cell with less tissue than this counts as glass.
LEAST_TISSUE_SHARE = 0.02
# Small on a CPU, where it is no slower and Stop takes effect sooner.
CPU_BATCH_FIELDS, GPU_BATCH_FIELDS = 8, 32


class EmbeddedField(NamedTuple):
    cells: Tensor
    reach: Tensor
    sharpness: float


#: By field and the tissue mask under it, which decides how its tokens are pooled.
KeptFields = dict[tuple[int, bytes], EmbeddedField]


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
        self._slide, self._mask, self.encoder = slide, mask, encoder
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
        self.met_damage = False
        self._leads_down = within is None and cells_per_side > 1
        self._cache: Batches | None = None
        #: Fields of earlier analyses of this slide, to which new ones are added.
        self.kept: KeptFields | None = None

    @property
    def batch_size(self) -> int:
        return CPU_BATCH_FIELDS if self.encoder.device.type == "cpu" else GPU_BATCH_FIELDS

    def cell_indices(self, fields: Sequence[int]) -> NDArray[np.intp]:
        """[fields, cells]: row-major indices in `cell_grid`."""
        rows, cols = np.divmod(np.array(fields, np.intp)[:, None], self.grid.cols)
        down, across = np.divmod(np.arange(self.cells_per_side**2), self.cells_per_side)
        return np.asarray(
            (rows * self.cells_per_side + down) * self.cell_grid.cols + cols * self.cells_per_side + across
        )

    def keep_in(self, cache: Batches) -> None:
        """Take the fields that `cache` holds, and add new ones to it."""
        self._cache = cache
        for batch in cache.read():
            self._take(batch)

    def embed(self, fields: Sequence[int]) -> list[int]:
        """Embed one batch, and return those of its fields that could be read."""
        if self.kept:
            self.embedded |= {field: self.kept[key] for field in fields if (key := self._kept_as(field)) in self.kept}
        new = [field for field in fields if field not in self.embedded]
        if not new:
            return list(fields)
        read, pixels, token_tissue = self.inputs(new)
        if read:
            batch = self.encoder.embed(pixels, token_tissue, self.cells_per_side)._asdict()
            batch |= {"fields": torch.tensor(read), "sharpness": torch.tensor(list(map(sharpness, pixels.numpy())))}
            self._take(batch)
            if self._cache and not self.met_damage:
                self._cache.add(batch)
            if self.kept is not None and not self.met_damage:
                self.kept |= {self._kept_as(field): self.embedded[field] for field in read}
        return [field for field in fields if field in self.embedded]

    def inputs(self, fields: Sequence[int]) -> tuple[list[int], Tensor, Tensor]:
        """The fields that can be read, their pixels, and their tokens' shares of tissue."""
        with ThreadPoolExecutor() as pool:
            attempts = zip(fields, pool.map(self._read, fields), strict=True)
            read = {field: pixels for field, pixels in attempts if pixels is not None}
        self.unreadable |= set(fields) - set(read)
        tokens = self.encoder.spec.tokens_per_side
        boxes = map(self.grid.box, read)
        token_tissue = [self._mask.shares(Grid(box.x, box.y, box.width / tokens, tokens, tokens)) for box in boxes]
        return list(read), torch.from_numpy(np.array(list(read.values()))), torch.from_numpy(np.array(token_tissue))

    def gathered(self, fields: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Of embedded fields: features [fields, cells, features], and the encoder's reach and the share of tissue."""
        embedded = [self.embedded[field] for field in fields]
        tissue = torch.from_numpy(self.cell_tissue.ravel()[self.cell_indices(fields)])
        return torch.stack([each.cells for each in embedded]), torch.stack([each.reach for each in embedded]), tissue

    def _kept_as(self, field: int) -> tuple[int, bytes]:
        return field, np.packbits(self._mask.under(self.grid.box(field))).tobytes()

    def _take(self, batch: dict[str, Tensor]) -> None:
        embedded = map(EmbeddedField, batch["cells"], batch["reach"], batch["sharpness"].tolist())
        self.embedded.update(zip(batch["fields"].tolist(), embedded, strict=True))

    def _read(self, field: int) -> Pixels | None:
        damage: list[Box] = []
        side_px, box = self.encoder.spec.field_px, self.grid.box(field)
        pixels = self._slide.read(box, side_px, side_px, damage=damage)
        self.met_damage |= bool(damage)
        # Dropping a survey field would also drop all that is whole beneath it.
        damaged_share = sum((part := each.clipped(box)).width * part.height for each in damage) / box.width**2
        return None if damage and not (self._leads_down and damaged_share < 0.5) else pixels
