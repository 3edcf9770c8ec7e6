"""Where on the glass the tissue is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import remove_small_holes, remove_small_objects

from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Pixels, Slide

THUMBNAIL_FINEST_MPP, THUMBNAIL_LONGEST_PX = 4.0, 1536
# Grey levels away from the glass. Otsu alone would split noise on an empty slide, and strong from weak stain
# on a full one, so its threshold is kept in this range.
CONTRAST_RANGE = (12, 24)
DIMMEST_GLASS, BRIGHTEST_DARK_FIELD = 180, 25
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
    red, green, blue = np.moveaxis(thumbnail, -1, 0).astype(np.int16)
    brightest, dimmest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if np.quantile(brightest, 0.95) < DIMMEST_GLASS and np.median(brightest) < BRIGHTEST_DARK_FIELD:
        contrast, ink = brightest - int(np.quantile(brightest, 0.25)), np.zeros(red.shape, bool)  # Fluorescence
    else:
        glass = _glass_colour(thumbnail[(dimmest >= DIMMEST_GLASS) & (brightest - dimmest <= 15)], red.size)
        contrast = np.maximum(np.maximum(glass[0] - red, glass[1] - green), glass[2] - blue)
        is_black = (brightest < 70) & (brightest - dimmest < 15)
        is_green_or_blue = (green - red > 30) & (dimmest < 150)  # H&E and DAB absorb green at least as much as red.
        # Only broad strokes count as ink; single nuclei can have its colour.
        ink = ndimage.binary_dilation(
            ndimage.binary_erosion(is_black | is_green_or_blue, iterations=2, border_value=1), iterations=4
        )
    stained = contrast > np.clip(threshold_otsu(contrast), *CONTRAST_RANGE)
    filled = remove_small_holes(np.pad(stained, 1), max_size=min(int(LARGEST_HOLE_UM2 / mpp**2), sum(red.shape)))[
        1:-1, 1:-1
    ]
    mask: NDArray[np.bool_] = remove_small_objects(filled & ~ink, max_size=int(LARGEST_SPECK_UM2 / mpp**2))
    return mask


def _glass_colour(pale_grey: Pixels, all_pixels: int) -> list[int]:
    """White where the image shows next to no glass. Pure white is mostly area that was never scanned."""
    scanned = pale_grey[pale_grey[:, 1] < 255]
    if len(scanned) < 0.02 * all_pixels:
        return [255, 255, 255]
    return [int(level) for level in np.median(scanned[:: len(scanned) // 50_000 + 1], axis=0)]
