"""Where on the glass the tissue is."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import remove_small_objects

from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.slide.tissue import brightfield
from napari_wsi_trust.slide.tissue.filters import Mask, broad_areas, dense_areas, grain

THUMBNAIL_FINEST_MPP = 4.0
THUMBNAIL_LONGEST_PX = 1536
# Grey levels away from the glass. Otsu alone would split noise on an empty slide, and strong from weak stain
# on a full one, so its threshold is kept in this range.
CONTRAST_RANGE = (10, 18)
BRIGHTEST_DARK_FIELD = 25
WIDEST_GAP_UM = 80
LEAST_SHINING_SHARE = 0.03
LARGEST_HOLE_UM2 = 20_000
LARGEST_SPECK_UM2 = 1_000
# What is left of a stroke's rim can pass for tissue, but is narrower than this.
WIDEST_INK_RIM_UM = 80


@dataclass(frozen=True)
class TissueMask:
    """Where a slide's tissue is. `mask`, `under_ink` and `thumbnail` are stretched over `box`."""

    box: Box
    mask: Mask
    thumbnail: Pixels
    #: Parts of the slide that could not be decoded, where tissue may have been missed.
    damage: tuple[Box, ...] = ()
    #: What was left out of `mask` as ink, and probably covers tissue. By default nothing.
    under_ink: Mask = field(default_factory=lambda: np.zeros((), bool))

    def __post_init__(self) -> None:
        if self.under_ink.shape != self.mask.shape and not self.under_ink.any():
            object.__setattr__(self, "under_ink", np.zeros_like(self.mask))

    @cached_property
    def _summed(self) -> NDArray[np.float64]:
        return np.pad(self.mask.cumsum(0, dtype=np.float64).cumsum(1), ((1, 0), (1, 0)))

    def area_mm2(self, mpp: float) -> float:
        """The area of the tissue that can be seen."""
        return self._area_mm2(self.mask, mpp)

    def under_ink_mm2(self, mpp: float) -> float:
        """The area of the tissue that ink probably hides."""
        return self._area_mm2(self.under_ink, mpp)

    def _area_mm2(self, mask: Mask, mpp: float) -> float:
        return float(mask.mean() * self.box.width * self.box.height * (mpp / 1000) ** 2)

    def under(self, box: Box) -> Mask:
        """The mask's pixels that `box` touches."""
        step_y, step_x = self.box.height / self.mask.shape[0], self.box.width / self.mask.shape[1]
        rows = slice(int((box.y - self.box.y) / step_y), math.ceil((box.bottom - self.box.y) / step_y))
        cols = slice(int((box.x - self.box.x) / step_x), math.ceil((box.right - self.box.x) / step_x))
        return self.mask[rows, cols]

    def shares(self, grid: Grid) -> NDArray[np.float32]:
        """The share of each of the grid's squares that is tissue, exact at fractions of a mask pixel."""
        step_y, step_x = self.box.height / self.mask.shape[0], self.box.width / self.mask.shape[1]
        rows = (grid.y - self.box.y + grid.step_px * np.arange(grid.rows + 1)) / step_y
        cols = (grid.x - self.box.x + grid.step_px * np.arange(grid.cols + 1)) / step_x
        summed = np.ascontiguousarray(_rows_at(_rows_at(self._summed, rows).T, cols).T)
        shares = np.diff(np.diff(summed, axis=0), axis=1) * (step_x * step_y / grid.step_px**2)
        return np.asarray(shares.round(5).clip(0, 1), np.float32)


def _rows_at(table: NDArray[np.float64], positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolated between rows. Past either end, the row at that end."""
    inside = positions.clip(0, len(table) - 1)
    before = np.minimum(inside.astype(np.intp), len(table) - 2)
    return np.asarray(table[before] + (table[before + 1] - table[before]) * (inside - before)[:, None])


def find_tissue(slide: Slide, mpp: float) -> TissueMask:
    """The mask of a slide's scanned area, made from a thumbnail."""
    box = slide.bounds
    step_px = max(THUMBNAIL_FINEST_MPP / mpp, max(box.width, box.height) / THUMBNAIL_LONGEST_PX, 1)
    damage: list[Box] = []
    thumbnail = slide.read(box, max(round(box.width / step_px), 1), max(round(box.height / step_px), 1), damage=damage)
    mask, under_ink = _seen_and_under_ink(thumbnail, step_px * mpp, 1.0)
    return TissueMask(box, mask, thumbnail, tuple(damage), under_ink)


def with_sensitivity(tissue: TissueMask, mpp: float, sensitivity: float) -> TissueMask:
    """Found again on the same thumbnail, with the contrast that tissue needs divided by `sensitivity`."""
    thumbnail_mpp = mpp * tissue.box.width / tissue.thumbnail.shape[1]
    mask, under_ink = _seen_and_under_ink(tissue.thumbnail, thumbnail_mpp, sensitivity)
    return replace(tissue, mask=mask, under_ink=under_ink)


def tissue_in(thumbnail: Pixels, mpp: float, sensitivity: float = 1.0) -> Mask:
    """The pixels of a thumbnail that show tissue."""
    return _seen_and_under_ink(thumbnail, mpp, sensitivity)[0]


def _seen_and_under_ink(thumbnail: Pixels, mpp: float, sensitivity: float) -> tuple[Mask, Mask]:
    no_ink = np.zeros(thumbnail.shape[:2], bool)
    if not _is_grey(thumbnail):
        thumbnail = brightfield.without_black_fill(thumbnail)
    glass = brightfield.glass_colour(thumbnail)
    if _is_dark_field(thumbnail, has_glass=glass is not None):
        return _tidied(_shining(thumbnail, mpp, sensitivity), mpp), no_ink
    glass = np.full(3, 255.0) if glass is None else glass
    channels = brightfield.white_balanced(thumbnail, glass)
    glass_level = int(glass.max())
    if _is_grey(thumbnail):  # There is no colour to tell ink or shadows by.
        return _tidied(_standing_out(glass_level - channels[0], sensitivity), mpp), no_ink
    channels = brightfield.with_green_as_pink(channels)
    stained = _standing_out(brightfield.stain_contrast(channels, glass_level), sensitivity)
    ink = brightfield.ink(channels, glass_level, mpp) | brightfield.blots(channels, stained, mpp)
    tinted = stained | brightfield.fat(channels, mpp)
    seen = _tidied(tinted | brightfield.lobules(channels, glass_level, tinted & ~ink, mpp), mpp, ink)
    if not ink.any():
        return seen, no_ink
    return seen, _beside_tissue(seen, ink, mpp) | brightfield.shows_through(channels, ink, mpp)


def _beside_tissue(seen: Mask, ink: Mask, mpp: float) -> Mask:
    """Ink is taken to cover what lies nearest beside it, be that tissue or glass."""
    rows, cols = ndimage.distance_transform_edt(ink, return_distances=False, return_indices=True)
    sections = ndimage.binary_propagation(broad_areas(seen, WIDEST_INK_RIM_UM / mpp), mask=seen)
    beside_tissue = ndimage.maximum_filter(sections, 5)
    return np.asarray(ink & beside_tissue[rows, cols])


def _is_grey(thumbnail: Pixels) -> bool:
    return all(np.array_equal(thumbnail[..., 0], thumbnail[..., channel]) for channel in (1, 2))


def _is_dark_field(thumbnail: Pixels, *, has_glass: bool) -> bool:
    if _is_grey(thumbnail):
        # Whichever way it is lit, the background is the smoothest part.
        grey = thumbnail[..., 0].astype(np.int16)
        roughness = grain(grey)
        background = np.median(grey[roughness <= np.quantile(roughness, 0.1)])
        return bool(background < max(threshold_otsu(grey), BRIGHTEST_DARK_FIELD))
    # One or two dyes leave a channel dark even where tissue fills the picture.
    sample = thumbnail[::3, ::3]
    darkness = min(np.median(sample.max(-1)), np.quantile(sample.min(-1), 0.9))
    return not has_glass and bool(darkness < BRIGHTEST_DARK_FIELD)


def _shining(thumbnail: Pixels, mpp: float, sensitivity: float) -> Mask:
    """A dye may mark only the nuclei, so the gaps between them are closed."""
    brightest = np.maximum.reduce(np.moveaxis(thumbnail, -1, 0).astype(np.int16, order="C"))
    background = int(np.quantile(ndimage.uniform_filter(brightest, 3), 0.05))
    shining = _standing_out(brightest - background, sensitivity)
    return shining | dense_areas(shining, LEAST_SHINING_SHARE, WIDEST_GAP_UM / mpp)


def _standing_out(contrast: NDArray[np.int16], sensitivity: float) -> Mask:
    smooth = ndimage.uniform_filter(contrast.clip(0), 3)
    return np.asarray(smooth > np.clip(threshold_otsu(smooth), *CONTRAST_RANGE) / sensitivity)


def _tidied(found: Mask, mpp: float, ink: Mask | np.bool_ = np.False_) -> Mask:
    # Glass that reaches the image's edge is no hole, however small the image.
    holes = ndimage.binary_fill_holes(found) & ~found
    small_holes = holes & ~remove_small_objects(holes, max_size=int(LARGEST_HOLE_UM2 / mpp**2))
    return np.asarray(remove_small_objects((found | small_holes) & ~ink, max_size=int(LARGEST_SPECK_UM2 / mpp**2)))
