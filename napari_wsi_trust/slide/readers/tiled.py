"""What all formats that are stored in tiles share: assembling a read, and placing a level."""

import functools
import itertools
import math
from collections.abc import Callable

from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.readers.source import WHITE, Colour

Size = tuple[int, int]
TILE_CACHE_BYTES = 16e6
LARGEST_CACHE_MB = 600
# The tissue mask needs all of the smallest level, and this much takes minutes to decode.
LARGEST_OVERVIEW_GIGAPIXELS = 10
# JPEG decodes at these fractions of its size for less than the whole costs.
SHRINKS = (2, 4, 8)
# A level's size was rounded, one way or the other.
ROUNDING_PX = 1.5


class TiledLevel:
    """A level whose tiles come from `decode(col, row)`, which gives None for a tile that was never written."""

    def __init__(
        self,
        decode: Callable[[int, int], Image.Image | None],
        *,
        downsample: float,
        size_px: Size,
        tile_px: Size,
        background: Colour = WHITE,
        cached_tiles: int | None = None,
    ) -> None:
        self._decode = decode
        self._background = background
        self.downsample = downsample
        self.size_px = size_px
        self.tile_px = tile_px
        cached_tiles = cached_tiles or math.ceil(TILE_CACHE_BYTES / (3 * math.prod(tile_px)))
        self._tile = functools.lru_cache(cached_tiles)(self._unpadded_tile)

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        """RGB pixels, or RGBA ones that are transparent where a tile was never written."""
        region = Image.new("RGB", (width, height), self._background)
        tile_width, tile_height = self.tile_px
        cols = range(max(col // tile_width, 0), math.ceil(min(col + width, self.size_px[0]) / tile_width))
        rows = range(max(row // tile_height, 0), math.ceil(min(row + height, self.size_px[1]) / tile_height))
        unwritten = []
        for tile_row, tile_col in itertools.product(rows, cols):
            left = tile_col * tile_width - col
            top = tile_row * tile_height - row
            if tile := self._tile(tile_col, tile_row):
                region.paste(tile, (left, top))
            else:
                unwritten.append((left, top, left + tile_width, top + tile_height))
        if unwritten:
            region.putalpha(255)
        for box in unwritten:
            region.paste((*self._background, 0), box)
        return region

    def forget(self) -> None:
        """Free the tiles that are kept decoded."""
        self._tile.cache_clear()

    def _unpadded_tile(self, col: int, row: int) -> Image.Image | None:
        tile = self._decode(col, row)
        width = min(self.size_px[0] - col * self.tile_px[0], self.tile_px[0])
        height = min(self.size_px[1] - row * self.tile_px[1], self.tile_px[1])
        return tile if tile is None or tile.size == (width, height) else tile.crop((0, 0, width, height))


def downsample_of(size_px: Size, full_px: Size, tile_px: Size, stated: float | None) -> float | None:
    """How many times smaller a level is than the full image, or None if it is no level of that image.

    Some writers pad each level to whole tiles. Its size then misleads, and only the `stated` spacing places it.
    """
    if stated and stated >= 1:
        paddings = [side - full / stated for side, full in zip(size_px, full_px, strict=True)]
        is_whole_tiles = not any(side % tile for side, tile in zip(size_px, tile_px, strict=True))
        fits = all(-ROUNDING_PX <= padding < tile for padding, tile in zip(paddings, tile_px, strict=True))
        if is_whole_tiles and fits and max(paddings) > ROUNDING_PX:
            return stated
    by_size = sum(full_px) / sum(size_px)
    return by_size if by_size >= 1 and abs(full_px[1] / by_size - size_px[1]) <= ROUNDING_PX else None


def shrinks_of(size_px: Size, tile_px: Size, downsample: float, next_downsample: float) -> list[int]:
    """The fractions of its size at which to offer a stored level, as far as the next one. The first is 1."""
    return [1] + [
        shrink
        for shrink in SHRINKS
        if tile_px[0] % shrink == tile_px[1] % shrink == 0
        and shrink <= min(size_px)
        and shrink * downsample < 0.9 * next_downsample
    ]


def require_within_limits(name: str, smallest_px: Size, cache_bytes: float) -> None:
    """Raise TrustError for a file that would take too long, or too much memory, to read."""
    advice = "save it as a tiled pyramidal TIFF"
    if math.prod(smallest_px) > LARGEST_OVERVIEW_GIGAPIXELS * 1e9:
        raise TrustError(f"{name} has no level under {LARGEST_OVERVIEW_GIGAPIXELS} gigapixels; {advice}.")
    if cache_bytes > LARGEST_CACHE_MB * 1e6:
        raise TrustError(f"{name} is stored in strips or tiles that take over {LARGEST_CACHE_MB} MB to read; {advice}.")
