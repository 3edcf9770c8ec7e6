"""The pixels of one TIFF page, decoded a tile or a strip at a time."""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from napari_wsi_trust.slide.readers.colour import eight_bit
from napari_wsi_trust.slide.readers.source import LARGEST_READ_PX, Colour, DecodeError, Pixels

TILE_CACHE_BYTES = 16e6
UNCOMPRESSED_TILE_PX = 256
SAMPLED_TILES = 256
# A JPEG header segment which says that the channels are RGB. Aperio leaves it out, and a decoder then assumes YCbCr.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# Aperio names a JPEG 2000 stream's colours in the TIFF tag. The decoder instead takes it for YCbCr if the second
# channel has a sample for every second pixel, so the two must agree.
APERIO_CHROMA_STEPS: dict[int, bytes] = {COMPRESSION.APERIO_JP2000_RGB: b"\1", COMPRESSION.APERIO_JP2000_YCBC: b"\2"}
CHROMA_STEP_IN_HEADER = slice(46, 47)


def colour_channels(page: TiffPage) -> int:
    return 3 if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1


def has_alpha(page: TiffPage) -> bool:
    is_alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    return is_alpha and page.samplesperpixel == colour_channels(page) + 1


class Tiles:
    """A page's samples as they are stored. A strip is a tile as wide as the page."""

    def __init__(self, page: TiffPage) -> None:
        self.page = page
        self._file = page.parent.filehandle
        self._decode = page.decode
        self._planes = page.shaped[0]
        self._mapped: NDArray[Any] | None = None
        if page.is_tiled:
            self.width = page.tilewidth
            self.height = page.tilelength
        elif page.is_final:
            # Without compression, one strip is often the whole image.
            dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
            self._mapped = np.memmap(self._file.path, dtype, "r", page.dataoffsets[0], page.shaped)
            self.width = self.height = UNCOMPRESSED_TILE_PX
        else:
            self.width = page.imagewidth
            self.height = page.rowsperstrip
        self.cols = math.ceil(page.imagewidth / self.width)
        self.rows = math.ceil(page.imagelength / self.height)
        is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
        self.is_rgb_jpeg = is_jpeg and page.shaped[-1] == 3
        self._jpeg_start = b"\xff\xd8"
        if self.is_rgb_jpeg:
            # A JFIF header, which means YCbCr, outranks the marker.
            self._jpeg_start += RGB_MARKER * (page.photometric == PHOTOMETRIC.RGB) + (page.jpegtables or b"")[2:-2]

    @property
    def is_rgb_jpeg_2000(self) -> bool:
        step = APERIO_CHROMA_STEPS.get(self.page.compression)
        return step is not None and self.page.shaped[-1] == 3 and self._stored(0)[CHROMA_STEP_IN_HEADER] == step

    @property
    def cache_size(self) -> tuple[int, float]:
        """How many tiles to keep decoded, and their bytes. Strips are kept for the full height of a read."""
        tile_bytes = self.width * self.height * self.page.nbytes / (self.page.imagewidth * self.page.imagelength)
        band = min(math.ceil(LARGEST_READ_PX / self.height) + 1, self.rows) if self.cols == 1 else 1
        count = max(int(TILE_CACHE_BYTES / tile_bytes), band)
        return count, count * tile_bytes

    def samples(self, col: int, row: int, shrink: int = 1) -> NDArray[Any] | None:
        """[rows, cols, samples], or None for a tile that was never written. Only JPEG heeds `shrink`."""
        if self._mapped is not None:
            top, left = row * self.height, col * self.width
            return np.concatenate(self._mapped[:, 0, top : top + self.height, left : left + self.width], axis=-1)
        indices = [(plane * self.rows + row) * self.cols + col for plane in range(self._planes)]
        try:
            if not all(self.page.databytecounts[index] for index in indices):
                return None
            planes = [self._decoded(index, shrink) for index in indices]
            return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
        except (ValueError, TypeError, RuntimeError, IndexError) as error:  # Each codec has a RuntimeError of its own.
            raise DecodeError(error) from error

    def spread_sample(self) -> Iterator[NDArray[Any]]:
        """Some colour samples from all over the page."""
        for index in np.unique(np.linspace(0, self.rows * self.cols - 1, SAMPLED_TILES, dtype=int)):
            row, col = divmod(int(index), self.cols)
            with suppress(DecodeError):
                if (samples := self.samples(col, row)) is not None:
                    step = math.isqrt(samples.size // 5000) + 1
                    yield samples[::step, ::step, : colour_channels(self.page)].copy()

    def _stored(self, index: int) -> bytes:
        with self._file.lock:
            self._file.seek(self.page.dataoffsets[index])
            return self._file.read(min(self.page.databytecounts[index], self._file.size))

    def _decoded(self, index: int, shrink: int) -> NDArray[Any]:
        data = self._stored(index)
        if not self.is_rgb_jpeg:
            return np.asarray(self._decode(data, index, jpegtables=self.page.jpegtables)[0]).squeeze(0)
        # Unlike tifffile's decoder this one reports damage, and can skip the detail that is not wanted.
        smallest = {"min_width": self.width // shrink, "min_height": self.height // shrink} if shrink > 1 else {}
        return np.asarray(simplejpeg.decode_jpeg(self._jpeg_start + data[2:], **smallest))


class TiffLevel:
    """A page, `shrink` times smaller than it is stored. `white` is the sample value that becomes 255."""

    def __init__(self, tiles: Tiles, page_downsample: float, shrink: int, white: float, background: Colour) -> None:
        self._tiles = tiles
        self._shrink = shrink
        self._white = white
        self._background = background
        self.downsample = page_downsample * shrink
        self.size_px = tiles.page.imagewidth // shrink, tiles.page.imagelength // shrink
        self.tile_px = tiles.width // shrink, tiles.height // shrink
        self._tile = functools.lru_cache(tiles.cache_size[0])(self._rgb_tile)

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        region = Image.new("RGB", (width, height), self._background)
        tile_width, tile_height = self.tile_px
        cols = range(max(col // tile_width, 0), math.ceil(min(col + width, self.size_px[0]) / tile_width))
        rows = range(max(row // tile_height, 0), math.ceil(min(row + height, self.size_px[1]) / tile_height))
        for tile_row, tile_col in itertools.product(rows, cols):
            if tile := self._tile(tile_col, tile_row):
                region.paste(tile, (tile_col * tile_width - col, tile_row * tile_height - row))
        return region

    def forget(self) -> None:
        self._tile.cache_clear()

    def _rgb_tile(self, col: int, row: int) -> Image.Image | None:
        samples = self._tiles.samples(col, row, self._shrink)
        if samples is None:
            return None
        tile = Image.fromarray(self._rgb(samples))
        if self._shrink > 1 and not self._tiles.is_rgb_jpeg:
            tile = tile.reduce(self._shrink)
        # Tiles at the edges are padded.
        width = min(self.size_px[0] - col * self.tile_px[0], self.tile_px[0])
        height = min(self.size_px[1] - row * self.tile_px[1], self.tile_px[1])
        return tile if tile.size == (width, height) else tile.crop((0, 0, width, height))

    def _rgb(self, samples: NDArray[Any]) -> Pixels:
        page = self._tiles.page
        colour = samples[..., : colour_channels(page)]
        if colour.dtype != np.uint8 or self._white != 255:
            colour = eight_bit(colour, self._white)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            colour = 255 - colour
        if has_alpha(page):
            alpha = samples[..., -1:] / (1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1)
            covered = colour if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA else colour * alpha
            return eight_bit(covered + (1 - alpha) * self._background, 255)
        return colour if colour.shape[-1] == 3 else colour.repeat(3, axis=-1)
