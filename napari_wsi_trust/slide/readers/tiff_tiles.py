"""The pixels of one TIFF page, decoded a tile or a strip at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from napari_wsi_trust.slide.readers import codecs
from napari_wsi_trust.slide.readers.colour import eight_bit, holds_ycbcr, rgb_from_ycbcr
from napari_wsi_trust.slide.readers.source import LARGEST_READ_PX, Colour, DecodeError, Pixels
from napari_wsi_trust.slide.readers.tiled import TILE_CACHE_BYTES, TiledLevel

COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
UNCOMPRESSED_TILE_PX = 256
SAMPLED_TILES = 256
SAMPLED_STREAMS = 5
JPEG_2000 = (
    COMPRESSION.JPEG2000,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.APERIO_JP2000_YCBC,
)


def has_alpha(page: TiffPage) -> bool:
    """Whether a page's last sample is its opacity."""
    is_alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    return is_alpha and page.samplesperpixel == (4 if page.photometric in COLOURS else 2)


class Tiles:
    """The samples of a page, or of a page for each channel, as stored. A strip is a tile as wide as the page."""

    def __init__(self, pages: Sequence[TiffPage]) -> None:
        self.page = page = pages[0]
        self.size_px = page.imagewidth, page.imagelength
        self.channels = 3 if page.photometric in COLOURS or len(pages) * page.samplesperpixel == 3 else 1
        self._other_channels = [Tiles([other]) for other in pages[1:]] if self.channels == 3 else []
        self._file = page.parent.filehandle
        self._file.set_lock(True)
        if self._file.closed:  # It is another file of the same OME-TIFF set.
            self._file.open()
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
        self.is_jpeg_2000 = page.compression in JPEG_2000 and page.bitspersample == 8 and page.shaped[-1] == 3

    def is_shrunk(self, samples: NDArray[Any], shrink: int) -> bool:
        """Whether the decoder has made a tile `shrink` times smaller."""
        return shrink == 1 or self.is_rgb_jpeg or (self.is_jpeg_2000 and samples.shape[1] * shrink == self.width)

    def covers(self, full: "Tiles") -> bool:
        """Whether this level has a tile wherever the full image has one. If not, it would show tissue as glass."""
        if full is self or self._mapped is not None or all(self.page.databytecounts):
            return True
        if full._mapped is not None:
            return False
        rows, cols = np.divmod(np.flatnonzero(full.page.databytecounts[: full.rows * full.cols]), full.cols)
        scale = self.size_px[0] / full.size_px[0]
        own_rows = np.minimum((rows + 0.5) * full.height * scale // self.height, self.rows - 1)
        own_cols = np.minimum((cols + 0.5) * full.width * scale // self.width, self.cols - 1)
        return bool(np.take(self.page.databytecounts, (own_rows * self.cols + own_cols).astype(int)).all())

    @property
    def cache_size(self) -> tuple[int, float]:
        """How many tiles to keep decoded, and their bytes. Strips are kept for the full height of a read."""
        tile_bytes = self.width * self.height * self.page.nbytes / (self.page.imagewidth * self.page.imagelength)
        band = min(math.ceil(LARGEST_READ_PX / self.height) + 1, self.rows) if self.cols == 1 else 1
        count = max(int(TILE_CACHE_BYTES / tile_bytes), band)
        return count, count * tile_bytes

    def samples(self, col: int, row: int, shrink: int = 1) -> NDArray[Any] | None:
        """[rows, cols, samples], or None for a tile that was never written. Some codecs heed `shrink`."""
        channels = [tiles._own_samples(col, row, shrink) for tiles in (self, *self._other_channels)]
        written = [samples for samples in channels if samples is not None]
        if len(written) < len(channels):
            return None
        return written[0] if len(written) == 1 else np.concatenate(written, axis=-1)

    def _own_samples(self, col: int, row: int, shrink: int) -> NDArray[Any] | None:
        if self._mapped is not None:
            top, left = row * self.height, col * self.width
            return np.concatenate(self._mapped[:, 0, top : top + self.height, left : left + self.width], axis=-1)
        indices = [(plane * self.rows + row) * self.cols + col for plane in range(self._planes)]
        try:
            if not all(self.page.databytecounts[index] for index in indices):
                return None
            planes = [self._decoded(index, shrink) for index in indices]
            return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
        except codecs.CODEC_ERRORS as error:
            raise DecodeError(error) from error

    def spread_sample(self) -> Iterator[NDArray[Any]]:
        """Some colour samples from all over the page."""
        for index in np.unique(np.linspace(0, self.rows * self.cols - 1, SAMPLED_TILES, dtype=int)):
            row, col = divmod(int(index), self.cols)
            with suppress(DecodeError):
                if (samples := self.samples(col, row)) is not None:
                    step = math.isqrt(samples.size // 5000) + 1
                    yield samples[::step, ::step, : self.channels].copy()

    def _stored(self, index: int) -> bytes:
        with self._file.lock:
            self._file.seek(self.page.dataoffsets[index])
            return self._file.read(min(self.page.databytecounts[index], self._file.size))

    def _decoded(self, index: int, shrink: int) -> NDArray[Any]:
        data = self._stored(index)
        if self.is_rgb_jpeg:
            stream = b"\xff\xd8" + (self.page.jpegtables or b"")[2:-2] + data[2:]
            return codecs.decode_jpeg(stream, is_called_rgb=self.page.photometric != PHOTOMETRIC.YCBCR, shrink=shrink)
        if not self.is_jpeg_2000:
            return np.asarray(self._decode(data, index, jpegtables=self.page.jpegtables)[0]).squeeze(0)
        samples = np.asarray(imagecodecs.jpeg2k_decode(codecs.shrunk_jpeg_2000(data, shrink)))
        if shrink > 1 and self.width not in (samples.shape[1], samples.shape[1] * shrink):
            samples = np.asarray(imagecodecs.jpeg2k_decode(data))  # An unpadded edge tile's size would mislead.
        return rgb_from_ycbcr(samples) if self._decodes_to_ycbcr else samples

    @cached_property
    def _decodes_to_ycbcr(self) -> bool:
        """Whether JPEG 2000 does. The colour of the glass decides, and only without any do the tags."""
        written = np.flatnonzero(self.page.databytecounts)
        is_called_so = self.page.compression == COMPRESSION.APERIO_JP2000_YCBC
        samples = []
        for index in np.unique(written[np.linspace(0, len(written) - 1, SAMPLED_STREAMS, dtype=int)]):
            with suppress(*codecs.CODEC_ERRORS):
                stream = self._stored(index)
                if codecs.has_half_chroma(stream):
                    return False
                samples.append(imagecodecs.jpeg2k_decode(codecs.shrunk_jpeg_2000(stream, 4)))
                is_called_so |= self.page.photometric == PHOTOMETRIC.YCBCR and not codecs.names_its_colours(stream)
        seen = holds_ycbcr(samples)
        return is_called_so if seen is None else seen


def tiff_level(tiles: Tiles, page_downsample: float, shrink: int, white: float, background: Colour) -> TiledLevel:
    """A page, `shrink` times smaller than it is stored. `white` is the sample value that becomes 255."""

    def decode(col: int, row: int) -> Image.Image | None:
        samples = tiles.samples(col, row, shrink)
        if samples is None:
            return None
        tile = Image.fromarray(_rgb(samples, tiles, white, background))
        return tile if tiles.is_shrunk(samples, shrink) else tile.reduce(shrink)

    return TiledLevel(
        decode,
        downsample=page_downsample * shrink,
        size_px=(tiles.size_px[0] // shrink, tiles.size_px[1] // shrink),
        tile_px=(tiles.width // shrink, tiles.height // shrink),
        background=background,
        cached_tiles=tiles.cache_size[0],
    )


def _rgb(samples: NDArray[Any], tiles: Tiles, white: float, background: Colour) -> Pixels:
    page = tiles.page
    colour = samples[..., : tiles.channels]
    if colour.dtype != np.uint8 or white != 255:
        colour = eight_bit(colour, white)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = 255 - colour
    if has_alpha(page):
        alpha = samples[..., -1:] / (1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1)
        covered = colour if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA else colour * alpha
        return eight_bit(covered + (1 - alpha) * background, 255)
    return colour if colour.shape[-1] == 3 else colour.repeat(3, axis=-1)
