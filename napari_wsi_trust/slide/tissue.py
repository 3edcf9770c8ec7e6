"""Where on the glass the tissue is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import remove_small_objects

from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Pixels, Slide

THUMBNAIL_FINEST_MPP, THUMBNAIL_LONGEST_PX = 4.0, 1536
# Grey levels away from the glass. Otsu alone would split noise on an empty slide, and strong from weak stain
# on a full one, so its threshold is kept in this range.
CONTRAST_RANGE = (10, 18)
DIMMEST_GLASS, BRIGHTEST_DARK_FIELD = 180, 25
INK_RIM_PX = 16
LARGEST_HOLE_UM2, LARGEST_SPECK_UM2 = 20_000, 1_000


@dataclass(frozen=True)
class TissueMask:
    """`mask` and `thumbnail` are stretched over `box`."""

    box: Box
    mask: NDArray[np.bool_]
    thumbnail: Pixels
    #: Parts of the slide that could not be decoded, where tissue may have been missed.
    damage: tuple[Box, ...] = ()

    @cached_property
    def _summed(self) -> NDArray[np.float64]:
        return np.pad(self.mask.cumsum(0, dtype=np.float64).cumsum(1), ((1, 0), (1, 0)))

    def shares(self, grid: Grid) -> NDArray[np.float32]:
        """The share of each of the grid's squares that is tissue, exact at fractions of a mask pixel."""
        step_y, step_x = self.box.height / self.mask.shape[0], self.box.width / self.mask.shape[1]
        rows = (grid.y - self.box.y + grid.step_px * np.arange(grid.rows + 1)) / step_y
        cols = (grid.x - self.box.x + grid.step_px * np.arange(grid.cols + 1)) / step_x
        summed = ndimage.map_coordinates(self._summed, np.meshgrid(rows, cols, indexing="ij"), order=1, mode="nearest")
        shares = np.diff(np.diff(summed, axis=0), axis=1) * (step_x * step_y / grid.step_px**2)
        return np.asarray(shares.round(5).clip(0, 1), np.float32)


def find_tissue(slide: Slide, mpp: float) -> TissueMask:
    box = slide.bounds
    step_px = max(THUMBNAIL_FINEST_MPP / mpp, max(box.width, box.height) / THUMBNAIL_LONGEST_PX)
    damage: list[Box] = []
    thumbnail = slide.read(box, max(round(box.width / step_px), 1), max(round(box.height / step_px), 1), damage=damage)
    return TissueMask(box, tissue_in(thumbnail, step_px * mpp), thumbnail, tuple(damage))


def tissue_in(thumbnail: Pixels, mpp: float) -> NDArray[np.bool_]:
    contrast, ink = _contrast_and_ink(thumbnail)
    contrast = ndimage.uniform_filter(contrast, 3)
    stained = contrast > np.clip(threshold_otsu(contrast), *CONTRAST_RANGE)
    # Glass that reaches the image's edge is no hole, however small the image.
    holes = ndimage.binary_fill_holes(stained) & ~stained
    small_holes = holes & ~remove_small_objects(holes, max_size=int(LARGEST_HOLE_UM2 / mpp**2))
    return np.asarray(remove_small_objects((stained | small_holes) & ~ink, max_size=int(LARGEST_SPECK_UM2 / mpp**2)))


def _contrast_and_ink(thumbnail: Pixels) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
    """How far each pixel is from the glass, in grey levels, and where pen strokes are."""
    red, green, blue = np.moveaxis(thumbnail, -1, 0).astype(np.int16, order="C")
    brightest, dimmest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if np.median(brightest) < BRIGHTEST_DARK_FIELD:  # Fluorescence
        return brightest - int(np.quantile(brightest, 0.25)), np.zeros(red.shape, bool)
    is_grey = brightest - dimmest <= 15
    glass = _glass_colour(thumbnail[is_grey & (dimmest >= DIMMEST_GLASS)], red.size)
    absorbed = np.stack([glass[0] - red, glass[1] - green, glass[2] - blue])
    # Haematoxylin, eosin and DAB all absorb more green than they do of either red or blue.
    contrast, tint = absorbed.max(0).clip(0), absorbed[1] - absorbed.min(0)
    if np.array_equal(brightest, dimmest):  # A grey image has no colour to go by.
        return contrast, np.zeros(red.shape, bool)
    # Single nuclei can be as dark or as blue as ink, so only broad strokes count.
    is_black = (brightest < 50) & (red >= blue - 5) & is_grey
    is_green_or_blue = (green - red > 30) & ((green >= blue) | (2 * red < green))
    strokes = ndimage.minimum_filter(is_black | is_green_or_blue, 3)
    could_be_rim = (contrast > CONTRAST_RANGE[0]) & ((5 * tint < contrast) | (green - red > 10))
    ink = ndimage.binary_dilation(strokes, iterations=INK_RIM_PX, mask=could_be_rim)
    # Shadows and the coverslip's edge are darker than glass too, but have no tint.
    return np.minimum(contrast, 3 * tint), ndimage.maximum_filter(ink, 5)


def _glass_colour(pale_grey: Pixels, all_pixels: int) -> list[int]:
    """White where the image shows next to no glass. Pure white is mostly area that was never scanned."""
    scanned = pale_grey[pale_grey[:, 1] < 255]
    if len(scanned) < 0.02 * all_pixels:
        return [255, 255, 255]
    return [int(level) for level in np.median(scanned[:: len(scanned) // 50_000 + 1], axis=0)]
