"""A slide's tiles at one magnification: where they are, and their features."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.features.cache import encoder_key
from napari_wsi_trust.features.store import EmbeddedTile, SlideStore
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
    """A tile before it is embedded."""

    pixels: Pixels
    token_tissue: NDArray[np.float32]
    sharpness: float
    other_stain_share: float
    is_damaged: bool
    #: From the describer, if there is one.
    texture: NDArray[np.float32] | None


class Describer(Protocol):
    """Turns the encoder's features into those that are kept."""

    @property
    def key(self) -> str:
        """Return all that decides the outcome."""

    def texture(self, pixels: Pixels) -> NDArray[np.float32]:
        """Return what it needs of a tile's pixels. This runs on the threads that read."""

    def describe(self, squares: Tensor, textures: Tensor) -> Tensor:
        """Return [tiles, squares, features], given the encoder's own."""


class TileSource:
    """The tiles of one magnification, named by their row-major index in `grid`. Their features live in the store."""

    def __init__(
        self,
        slide: Slide,
        store: SlideStore,
        mask: TissueMask,
        encoder: Encoder,
        grid: Grid,
        squares_per_side: int,
        within: NDArray[np.bool_] | None,
        describer: Describer | None = None,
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
        self.unreadable: set[int] = set()
        self.met_damage = False
        self._leads_down = within is None and squares_per_side > 1
        self._describer = describer
        kind = (encoder_key(encoder), grid, squares_per_side, mask.mask.shape)
        self._store = store.tiles(*kind, describer.key) if describer else store.tiles(*kind)
        #: Tiles with a part that could not be decoded. They stay out of the store, so each analysis meets the damage.
        self._damaged: dict[int, EmbeddedTile] = {}
        self._reading: dict[int, Future[ReadTile | None]] = {}

    def square_indices(self, tiles: Sequence[int]) -> NDArray[np.intp]:
        """[tiles, squares]: row-major indices in `square_grid`."""
        rows, cols = np.divmod(np.array(tiles, np.intp)[:, None], self.grid.cols)
        down, across = np.divmod(np.arange(self.squares_per_side**2), self.squares_per_side)
        return np.asarray(
            (rows * self.squares_per_side + down) * self.square_grid.cols + cols * self.squares_per_side + across
        )

    def batches(self, tiles: Sequence[int], size: int | None = None) -> Iterator[Sequence[int]]:
        """`tiles`, to `embed` a batch at a time. Meanwhile the next batch is being read."""
        starts = [0, *range(FIRST_BATCH_TILES, len(tiles), size or self.encoder.batch_size)] if tiles else []
        batches = [tiles[start:end] for start, end in itertools.pairwise([*starts, None])]
        pool = ThreadPoolExecutor()
        try:
            for batch, following in itertools.pairwise([*batches, []]):
                self._start_reading([tile for tile in [*batch, *following] if not self.is_embedded(tile)], pool)
                yield batch
        finally:
            pool.shutdown(cancel_futures=True)
            self._reading.clear()

    def embed(self, tiles: Sequence[int]) -> list[int]:
        """Embed one batch, and return those of its tiles that could be read."""
        return list(self.embedded(tiles))

    def is_embedded(self, tile: int) -> bool:
        """Say whether a tile's features are at hand."""
        return tile in self._damaged or self._key(tile) in self._store

    def embedded(self, tiles: Sequence[int]) -> dict[int, EmbeddedTile]:
        """Return the tiles that can be read, in the order given. Those that the store lacks are embedded now."""
        keys = {tile: self._key(tile) for tile in tiles}
        stored = self._store.get(keys.values())
        found = self._damaged | {tile: stored[key] for tile, key in keys.items() if key in stored}
        if read := self._read_all([tile for tile in keys if tile not in found]):
            embedding = self.encoder.embed(*_stacked(read), self.squares_per_side)
            if self._describer:
                textures = torch.from_numpy(np.array([each.texture for each in read.values()]))
                embedding = embedding._replace(squares=self._describer.describe(embedding.squares, textures))
            for (tile, each), squares, reach in zip(read.items(), *embedding, strict=True):
                found[tile] = EmbeddedTile(squares, reach, each.sharpness, each.other_stain_share)
            self._damaged |= {tile: found[tile] for tile, each in read.items() if each.is_damaged}
            if whole := {keys[tile]: found[tile] for tile, each in read.items() if not each.is_damaged}:
                self._store.add(whole)
        return {tile: found[tile] for tile in keys if tile in found}

    def inputs(self, tiles: Sequence[int]) -> tuple[list[int], Tensor, Tensor]:
        """The tiles that can be read, their pixels, and their tokens' shares of tissue."""
        read = self._read_all(tiles)
        return list(read), *_stacked(read)

    def gathered(self, tiles: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Of embedded tiles: features [tiles, squares, features], and the encoder's reach and the share of tissue."""
        by_tile = self.embedded(tiles)
        embedded = [by_tile[tile] for tile in tiles]
        tissue = torch.from_numpy(self.square_tissue.ravel()[self.square_indices(tiles)])
        return torch.stack([each.squares for each in embedded]), torch.stack([each.reach for each in embedded]), tissue

    def _key(self, tile: int) -> int:
        """The mask under a tile decides how its tokens are pooled, so it is part of the tile's name in the store."""
        under = np.packbits(self._mask.under(self.grid.box(tile))).tobytes()
        return int.from_bytes(hashlib.blake2b(b"%d " % tile + under, digest_size=8).digest(), signed=True)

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
        texture = self._describer.texture(pixels) if self._describer else None
        quality = sharpness(pixels), other_stain_share(pixels)
        return ReadTile(pixels, self._mask.shares(token_grid), *quality, bool(damage), texture)


def _stacked(read: dict[int, ReadTile]) -> tuple[Tensor, Tensor]:
    pixels = [each.pixels for each in read.values()]
    token_tissue = [each.token_tissue for each in read.values()]
    return torch.from_numpy(np.array(pixels)), torch.from_numpy(np.array(token_tissue))
