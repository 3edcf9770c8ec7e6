"""A slide's pixels, for any box at any scale."""

import itertools
import math
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.readers.colour import srgb_transform
from napari_wsi_trust.slide.readers.formats import open_source
from napari_wsi_trust.slide.readers.source import LARGEST_READ_PX, DecodeError, Level, Pixels
from napari_wsi_trust.slide.scale import require_plausible

__all__ = ["Pixels", "Slide"]

# Level sizes are rounded, so a level that is meant to be 4 times smaller may report 4.0002.
DOWNSAMPLE_TOLERANCE = 1.02
# A model can tell how a level was shrunk, and so a 40x scan from a 20x one, unless the last halving is ours.
# Reads up to a tile's size therefore come from a finer level. Larger ones are for the eye, and must be fast.
LARGEST_TILE_PX = 512
TILE_OVERSAMPLING = 1.8


class Slide:
    """A whole-slide file or one of its scenes, a DICOM, OME-Zarr or DeepZoom folder, or a plain image.

    Reading is safe from several threads. Use it in a `with` block to close its files.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._source = open_source(self.path)
        self._to_srgb = srgb_transform(self._source.icc_profile)
        self.width, self.height = self._source.levels[0].size_px
        #: The scanned part of the glass.
        self.bounds = self._source.bounds or Box(0, 0, self.width, self.height)
        #: How many planes of focus the file holds. Only one of them is read.
        self.focal_planes = self._source.focal_planes
        mpp_x, mpp_y = self._source.mpp_xy or (math.nan, math.nan)
        #: What the file says, believable or not. Pixels that are not square have no one scale.
        self.stated_mpp = mpp_x if math.isclose(mpp_x, mpp_y, rel_tol=0.05) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._source.close()

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        return type(self), (self.path,)  # Open files cannot be shared, so another process opens its own.

    def mpp(self, given: float | None = None) -> float:
        """The scale to work at: the user's, else the file's. Raises ScaleError unless it is plausible."""
        longest_side_px = max(self.bounds.width, self.bounds.height)
        return require_plausible(self.stated_mpp if given is None else given, longest_side_px, self.path.name)

    def read(self, box: Box, width_px: int, height_px: int, *, damage: list[Box] | None = None) -> Pixels:
        """sRGB pixels of `box`, resampled to the given size. What was not scanned has the background colour.

        A damaged tile raises TrustError or, given a `damage` list, is noted there and left blank.
        """
        step_px = max(box.width / width_px, box.height / height_px)
        if max(width_px, height_px) <= LARGEST_TILE_PX:
            with suppress(TrustError):  # Where the finer level is damaged, the usual one may be whole.
                return self._read_level(self._level(step_px / TILE_OVERSAMPLING), box, width_px, height_px, None)
        return self._read_level(self._level(step_px), box, width_px, height_px, damage)

    def glance(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """As `read`, but for the screen: as fast as the file allows, and with damage left blank."""
        step_px = max(box.width / width_px, box.height / height_px)
        level = self._level(step_px)
        is_at_scale = step_px <= level.downsample * DOWNSAMPLE_TOLERANCE
        method = Image.Resampling.NEAREST if is_at_scale else Image.Resampling.BOX
        return self._read_level(level, box, width_px, height_px, [], method)

    def _read_level(
        self,
        level: Level,
        box: Box,
        width_px: int,
        height_px: int,
        damage: list[Box] | None,
        method: Image.Resampling = Image.Resampling.BICUBIC,
    ) -> Pixels:
        step_x, step_y = box.width / width_px, box.height / height_px
        piece_px = max(int(LARGEST_READ_PX * level.downsample / max(step_x, step_y)), 1)
        pixels = np.empty((height_px, width_px, 3), np.uint8)
        for top, left in itertools.product(range(0, height_px, piece_px), range(0, width_px, piece_px)):
            target = pixels[top : top + piece_px, left : left + piece_px]
            rows, cols = target.shape[:2]
            piece = Box(box.x + left * step_x, box.y + top * step_y, cols * step_x, rows * step_y)
            image = self._resample(piece, level, (cols, rows), damage, method)
            target[:] = np.asarray(self._to_srgb.apply(image) if self._to_srgb else image)
        return pixels

    def _level(self, step_px: float) -> Level:
        """The coarsest whose pixels are no larger than this."""
        finest, *coarser = self._source.levels
        return next((each for each in reversed(coarser) if each.downsample <= step_px * DOWNSAMPLE_TOLERANCE), finest)

    def _resample(
        self, box: Box, level: Level, size_px: tuple[int, int], damage: list[Box] | None, method: Image.Resampling
    ) -> Image.Image:
        left, top, right, bottom = (edge / level.downsample for edge in (box.x, box.y, box.right, box.bottom))
        if level.downsample > 1:
            right = _short_of_rounding(left, right, level.size_px[0])
            bottom = _short_of_rounding(top, bottom, level.size_px[1])
        # Read whole pixels of the level, and leave the fractions to the resampler.
        col, row = math.floor(left), math.floor(top)
        whole = col, row, math.ceil(right) - col, math.ceil(bottom) - row
        try:
            region = self._opaque(level.read(*whole))
        except DecodeError as error:
            if damage is None:
                raise TrustError(f"{self.path.name} cannot be decoded ({error}); copy or export it again.") from error
            region = self._salvage(level, *whole, damage)
        return region.resize(size_px, method, (left - col, top - row, right - col, bottom - row))

    def _opaque(self, region: Image.Image) -> Image.Image:
        if region.mode == "RGB":
            return region
        opaque = Image.new("RGB", region.size, self._source.background)
        opaque.paste(region, mask=region)
        return opaque

    def _salvage(self, level: Level, col: int, row: int, width: int, height: int, damage: list[Box]) -> Image.Image:
        """Read tile by tile, so that a damaged one costs only itself."""
        region = Image.new("RGB", (width, height), self._source.background)
        across = _tile_spans(col, width, level.tile_px[0])
        down = _tile_spans(row, height, level.tile_px[1])
        for (top, rows), (left, cols) in itertools.product(down, across):
            try:
                region.paste(self._opaque(level.read(left, top, cols, rows)), (left - col, top - row))
            except DecodeError:
                damage.append(Box(*(length * level.downsample for length in (left, top, cols, rows))))
        return region


def _short_of_rounding(start: float, end: float, level_side_px: int) -> float:
    """A level whose size was rounded down ends just before the slide does, which would draw a blank line there."""
    return level_side_px if start + 1 < level_side_px < end < level_side_px + 1 else end


def _tile_spans(start: int, length: int, tile_px: int) -> list[tuple[int, int]]:
    """The start and length of each part of a span that is cut at the tiles' edges."""
    cuts = [start, *range((start // tile_px + 1) * tile_px, start + length, tile_px), start + length]
    return [(first, last - first) for first, last in itertools.pairwise(cuts)]
