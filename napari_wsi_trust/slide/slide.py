"""A slide's pixels, for any box at any scale."""

import itertools
import math
from pathlib import Path
from typing import Self

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.formats import open_handle
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.scale import require_plausible

Pixels = NDArray[np.uint8]

# Larger reads go piece by piece, which bounds memory on slides that have no pyramid.
LARGEST_READ_PX = 2048
# Level sizes are rounded, so a level that is meant to be 4 times smaller may report 4.0002.
DOWNSAMPLE_TOLERANCE = 1.02


class Slide:
    """A whole-slide file or a plain image. Reading is safe from several threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handle = open_handle(path)
        properties = dict(self._handle.properties)
        self.width, self.height = self._handle.dimensions
        self._downsamples = self._handle.level_downsamples
        self._background = "#" + properties.get("openslide.background-color", "ffffff")
        bounds = [properties.get(f"openslide.bounds-{key}") for key in ("x", "y", "width", "height")]
        stated_bounds = [int(value) for value in bounds if value is not None]
        #: The scanned part of the glass.
        self.bounds = Box(*stated_bounds) if len(stated_bounds) == 4 else Box(0, 0, self.width, self.height)
        mpp_x, mpp_y = (float(properties.get(f"openslide.mpp-{axis}", "nan")) for axis in "xy")
        #: What the file says, believable or not. Pixels that are not square have no one scale.
        self.stated_mpp = mpp_x if math.isclose(mpp_x, mpp_y, rel_tol=0.05) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._handle.close()

    def mpp(self, given: float | None = None) -> float:
        """The scale to work at: the user's, else the file's. Raises ScaleError unless it is plausible."""
        longest_side_px = max(self.bounds.width, self.bounds.height)
        return require_plausible(self.stated_mpp if given is None else given, longest_side_px, self.path.name)

    def read(self, box: Box, width_px: int, height_px: int, *, damage: list[Box] | None = None) -> Pixels:
        """RGB pixels of `box`, resampled to the given size. What was not scanned has the background colour.

        A damaged piece raises TrustError or, given a `damage` list, is noted there and left blank.
        """
        step_x, step_y = box.width / width_px, box.height / height_px
        fine_enough = [d for d in self._downsamples if d <= max(step_x, step_y) * DOWNSAMPLE_TOLERANCE]
        level = max(len(fine_enough) - 1, 0)
        piece_px = max(int(LARGEST_READ_PX * self._downsamples[level] / max(step_x, step_y)), 1)
        pixels = np.empty((height_px, width_px, 3), np.uint8)
        for top, left in itertools.product(range(0, height_px, piece_px), range(0, width_px, piece_px)):
            target = pixels[top : top + piece_px, left : left + piece_px]
            rows, cols = target.shape[:2]
            piece = Box(box.x + left * step_x, box.y + top * step_y, cols * step_x, rows * step_y)
            try:
                target[:] = np.asarray(self._resample(piece, level, (cols, rows)))
            except openslide.OpenSlideError as error:
                if damage is None:
                    raise TrustError(
                        f"{self.path.name} cannot be decoded ({error}); copy or export it again."
                    ) from error
                damage.append(piece)
                target[:] = 255
        return pixels

    def _resample(self, box: Box, level: int, size_px: tuple[int, int]) -> Image.Image:
        # Read whole pixels of the level, and leave the fractions to the resampler.
        downsample = self._downsamples[level]
        left, top, right, bottom = (edge / downsample for edge in (box.x, box.y, box.right, box.bottom))
        col, row = math.floor(left), math.floor(top)
        location = round(col * downsample), round(row * downsample)
        region = self._read_region(location, level, (math.ceil(right) - col, math.ceil(bottom) - row))
        opaque = Image.new("RGB", region.size, self._background)
        opaque.paste(region, mask=region)
        return opaque.resize(size_px, Image.Resampling.BICUBIC, (left - col, top - row, right - col, bottom - row))

    def _read_region(self, location: tuple[int, int], level: int, size_px: tuple[int, int]) -> Image.Image:
        try:
            return self._handle.read_region(location, level, size_px)
        except openslide.OpenSlideError:
            # After one error a handle fails every call, so the error may be another read's. Only a new one can tell.
            handle = open_handle(self.path)
            region = handle.read_region(location, level, size_px)
            self._handle = handle
            return region
