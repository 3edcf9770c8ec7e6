"""A slide's tiles at one magnification: where they are, and their features."""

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

# A square with less tissue than this counts as glass.
LEAST_TISSUE_SHARE = 0.02
# Small, so that there is soon something to show.
FIRST_BATCH_TILES = 4


class ReadTile(NamedTuple):
    pixels: Pixels
    token_tissue: NDArray[np.float32]
    sharpness: float
    other_stain_share: float


class EmbeddedTile(NamedTuple):
    squares: Tensor
    reach: Tensor
    sharpness: float
    other_stain_share: float


#: By tile and the tissue mask under it, which decides how its tokens are pooled.
KeptTiles = dict[tuple[int, bytes], EmbeddedTile]


class TileSource:
    """TileBatch are named by their row-major index in `grid`. Each is embedded at most once."""

    def __init__(
        self,
        slide: Slide,
        mask: TissueMask,
        encoder: Encoder,
        grid: Grid,
        squares_per_side: int,
        within: NDArray[np.bool_] | None,
    ) -> None:
        """`within` marks the tiles that are tissue to the magnification above, if there is one."""
        self._slide = slide
        self._mask = mask
        self.encoder = encoder
        self.grid = grid
        self.squares_per_side = squares_per_side
        self.square_grid = grid.split(squares_per_side)
        shares = mask.shares(self.square_grid)
        #: [square rows, square cols]
        self.square_tissue = np.where(shares >= LEAST_TISSUE_SHARE, shares, np.float32(0))
        if within is not None:
            self.square_tissue *= within.repeat(squares_per_side, axis=0).repeat(squares_per_side, axis=1)
        blocks = self.square_tissue.reshape(grid.rows, squares_per_side, grid.cols, squares_per_side)
        #: [rows, cols]
        self.tile_tissue = blocks.mean((1, 3))
        self.embedded: dict[int, EmbeddedTile] = {}
        self.unreadable: set[int] = set()
        self.met_damage = False
        self._leads_down = within is None and squares_per_side > 1
        self._cache: Batches | None = None
        #: TileBatch of earlier analyses of this slide, to which new ones are added.
        self.kept: KeptTiles | None = None
        self._reading: dict[int, Future[ReadTile | None]] = {}

    def square_indices(self, tiles: Sequence[int]) -> NDArray[np.intp]:
        """[tiles, squares]: row-major indices in `square_grid`."""
        rows, cols = np.divmod(np.array(tiles, np.intp)[:, None], self.grid.cols)
        down, across = np.divmod(np.arange(self.squares_per_side**2), self.squares_per_side)
        return np.asarray(
            (rows * self.squares_per_side + down) * self.square_grid.cols + cols * self.squares_per_side + across
        )

    def keep_in(self, cache: Batches) -> None:
        """Take the tiles that `cache` holds, and add new ones to it."""
        self._cache = cache
        for batch in cache.read():
            self._take(batch)

    def batches(self, tiles: Sequence[int], size: int | None = None) -> Iterator[Sequence[int]]:
        """`tiles`, to `embed` a batch at a time. Meanwhile the next batch is being read."""
        starts = [0, *range(FIRST_BATCH_TILES, len(tiles), size or self.encoder.batch_size)] if tiles else []
        batches = [tiles[start:end] for start, end in itertools.pairwise([*starts, None])]
        pool = ThreadPoolExecutor()
        try:
            for batch, following in itertools.pairwise([*batches, []]):
                self._start_reading(self._new([*batch, *following]), pool)
                yield batch
        finally:
            pool.shutdown(cancel_futures=True)
            self._reading.clear()

    def embed(self, tiles: Sequence[int]) -> list[int]:
        """Embed one batch, and return those of its tiles that could be read."""
        if read := self._read_all(self._new(tiles)):
            batch = self.encoder.embed(*_stacked(read), self.squares_per_side)._asdict()
            batch["tiles"] = torch.tensor(list(read))
            batch["quality"] = torch.tensor([(each.sharpness, each.other_stain_share) for each in read.values()])
            self._take(batch)
            if self._cache and not self.met_damage:
                self._cache.add(batch)
            if self.kept is not None and not self.met_damage:
                self.kept |= {self._kept_as(tile): self.embedded[tile] for tile in read}
        return [tile for tile in tiles if tile in self.embedded]

    def inputs(self, tiles: Sequence[int]) -> tuple[list[int], Tensor, Tensor]:
        """The tiles that can be read, their pixels, and their tokens' shares of tissue."""
        read = self._read_all(tiles)
        return list(read), *_stacked(read)

    def gathered(self, tiles: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Of embedded tiles: features [tiles, squares, features], and the encoder's reach and the share of tissue."""
        embedded = [self.embedded[tile] for tile in tiles]
        tissue = torch.from_numpy(self.square_tissue.ravel()[self.square_indices(tiles)])
        return torch.stack([each.squares for each in embedded]), torch.stack([each.reach for each in embedded]), tissue

    def _new(self, tiles: Sequence[int]) -> list[int]:
        """Those that are left to embed, once the kept ones have been taken."""
        if self.kept:
            self.embedded |= {tile: self.kept[key] for tile in tiles if (key := self._kept_as(tile)) in self.kept}
        return [tile for tile in tiles if tile not in self.embedded]

    def _kept_as(self, tile: int) -> tuple[int, bytes]:
        return tile, np.packbits(self._mask.under(self.grid.box(tile))).tobytes()

    def _take(self, batch: dict[str, Tensor]) -> None:
        embedded = map(EmbeddedTile, batch["squares"], batch["reach"], *batch["quality"].T.tolist())
        self.embedded.update(zip(batch["tiles"].tolist(), embedded, strict=True))

    def _start_reading(self, tiles: Sequence[int], pool: ThreadPoolExecutor) -> None:
        self._reading |= {tile: pool.submit(self._read, tile) for tile in tiles if tile not in self._reading}

    def _read_all(self, tiles: Sequence[int]) -> dict[int, ReadTile]:
        with ThreadPoolExecutor() as pool:
            self._start_reading(tiles, pool)
        read = {tile: result for tile in dict.fromkeys(tiles) if (result := self._reading.pop(tile).result())}
        self.unreadable |= set(tiles) - set(read)
        return read

    def _read(self, tile: int) -> ReadTile | None:
        damage: list[Box] = []
        side_px = self.encoder.spec.field_px
        box = self.grid.box(tile)
        pixels = self._slide.read(box, side_px, side_px, damage=damage)
        if damage:
            self.met_damage = True
        # Dropping a survey tile would also drop all that is whole beneath it.
        damaged_share = sum((part := each.clipped(box)).width * part.height for each in damage) / box.width**2
        if damage and not (self._leads_down and damaged_share < 0.5):
            return None
        tokens = self.encoder.spec.tokens_per_side
        token_grid = Grid(box.x, box.y, box.width / tokens, tokens, tokens)
        return ReadTile(pixels, self._mask.shares(token_grid), sharpness(pixels), other_stain_share(pixels))


def _stacked(read: dict[int, ReadTile]) -> tuple[Tensor, Tensor]:
    pixels = [each.pixels for each in read.values()]
    token_tissue = [each.token_tissue for each in read.values()]
    return torch.from_numpy(np.array(pixels)), torch.from_numpy(np.array(token_tissue))
