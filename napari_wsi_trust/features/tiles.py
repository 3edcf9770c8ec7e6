"""A slide's fields at one magnification: where they are, and their features."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.features.cache import Batches
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.slide.tissue.mask import TissueMask
from napari_wsi_trust.slide.tissue.sharpness import sharpness
from napari_wsi_trust.slide.tissue.stain import other_stain_share

# A cell with less tissue than this counts as glass.
LEAST_TISSUE_SHARE = 0.02
# Small, so that there is soon something to show.
FIRST_BATCH_FIELDS = 4


class ReadField(NamedTuple):
    pixels: Pixels
    token_tissue: NDArray[np.float32]
    sharpness: float
    other_stain_share: float


class EmbeddedField(NamedTuple):
    cells: Tensor
    reach: Tensor
    sharpness: float
    other_stain_share: float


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
        self._reading: dict[int, Future[ReadField | None]] = {}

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

    def batches(self, fields: Sequence[int], size: int | None = None) -> Iterator[Sequence[int]]:
        """`fields`, to `embed` a batch at a time. Meanwhile the next batch is being read."""
        starts = [0, *range(FIRST_BATCH_FIELDS, len(fields), size or self.encoder.batch_size)] if fields else []
        batches = [fields[start:end] for start, end in itertools.pairwise([*starts, None])]
        pool = ThreadPoolExecutor()
        try:
            for batch, following in itertools.pairwise([*batches, []]):
                self._start_reading(self._new([*batch, *following]), pool)
                yield batch
        finally:
            pool.shutdown(cancel_futures=True)
            self._reading.clear()

    def embed(self, fields: Sequence[int]) -> list[int]:
        """Embed one batch, and return those of its fields that could be read."""
        if read := self._read_all(self._new(fields)):
            batch = self.encoder.embed(*_stacked(read), self.cells_per_side)._asdict()
            batch["fields"] = torch.tensor(list(read))
            batch["quality"] = torch.tensor([(each.sharpness, each.other_stain_share) for each in read.values()])
            self._take(batch)
            if self._cache and not self.met_damage:
                self._cache.add(batch)
            if self.kept is not None and not self.met_damage:
                self.kept |= {self._kept_as(field): self.embedded[field] for field in read}
        return [field for field in fields if field in self.embedded]

    def inputs(self, fields: Sequence[int]) -> tuple[list[int], Tensor, Tensor]:
        """The fields that can be read, their pixels, and their tokens' shares of tissue."""
        read = self._read_all(fields)
        return list(read), *_stacked(read)

    def gathered(self, fields: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Of embedded fields: features [fields, cells, features], and the encoder's reach and the share of tissue."""
        embedded = [self.embedded[field] for field in fields]
        tissue = torch.from_numpy(self.cell_tissue.ravel()[self.cell_indices(fields)])
        return torch.stack([each.cells for each in embedded]), torch.stack([each.reach for each in embedded]), tissue

    def _new(self, fields: Sequence[int]) -> list[int]:
        """Those that are left to embed, once the kept ones have been taken."""
        if self.kept:
            self.embedded |= {field: self.kept[key] for field in fields if (key := self._kept_as(field)) in self.kept}
        return [field for field in fields if field not in self.embedded]

    def _kept_as(self, field: int) -> tuple[int, bytes]:
        return field, np.packbits(self._mask.under(self.grid.box(field))).tobytes()

    def _take(self, batch: dict[str, Tensor]) -> None:
        embedded = map(EmbeddedField, batch["cells"], batch["reach"], *batch["quality"].T.tolist())
        self.embedded.update(zip(batch["fields"].tolist(), embedded, strict=True))

    def _start_reading(self, fields: Sequence[int], pool: ThreadPoolExecutor) -> None:
        self._reading |= {field: pool.submit(self._read, field) for field in fields if field not in self._reading}

    def _read_all(self, fields: Sequence[int]) -> dict[int, ReadField]:
        with ThreadPoolExecutor() as pool:
            self._start_reading(fields, pool)
        read = {field: result for field in dict.fromkeys(fields) if (result := self._reading.pop(field).result())}
        self.unreadable |= set(fields) - set(read)
        return read

    def _read(self, field: int) -> ReadField | None:
        damage: list[Box] = []
        side_px, box = self.encoder.spec.field_px, self.grid.box(field)
        pixels = self._slide.read(box, side_px, side_px, damage=damage)
        if damage:
            self.met_damage = True
        # Dropping a survey field would also drop all that is whole beneath it.
        damaged_share = sum((part := each.clipped(box)).width * part.height for each in damage) / box.width**2
        if damage and not (self._leads_down and damaged_share < 0.5):
            return None
        tokens = self.encoder.spec.tokens_per_side
        token_grid = Grid(box.x, box.y, box.width / tokens, tokens, tokens)
        return ReadField(pixels, self._mask.shares(token_grid), sharpness(pixels), other_stain_share(pixels))


def _stacked(read: dict[int, ReadField]) -> tuple[Tensor, Tensor]:
    pixels, token_tissue = [each.pixels for each in read.values()], [each.token_tissue for each in read.values()]
    return torch.from_numpy(np.array(pixels)), torch.from_numpy(np.array(token_tissue))
