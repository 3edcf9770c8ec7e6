"""Telling stain from glass and from ink, on a thumbnail of a slide that is lit from behind."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import remove_small_objects
from skimage.segmentation import clear_border

from napari_wsi_trust.slide.readers.source import Pixels
from napari_wsi_trust.slide.tissue.filters import Mask, broad_areas, dense_areas, grain

Channels = NDArray[np.int16]

# In grey levels.
DIMMEST_GLASS = 180
DIMMEST_TINTED_GLASS = 130
DARKEST_SCANNED = 4
FAINTEST_INK = 10
FAINTEST_EOSIN = 2.0
FAINTEST_GRAIN = 1.0
ROUGHEST_RED_INK = 3.0
FAINTEST_GRAIN_UNDER_INK = 2.0
GRAIN_TO_LIGHT_UNDER_INK = 0.03
FAINTEST_COUNTERSTAIN = 8
LEAST_EXTRA_BLUE = 70
BRIGHTEST_SOOT = 110
WIDEST_SOOT_TINT = 35
SMOOTHEST_COUNTERSTAIN = 3.0
LEAST_GLASS_SHARE = 0.02
INK_RIM_PX = 16
FAT_CELL_UM = 150
# Fat's membranes against the glass's own noise, and how much of a lobule they cover.
FAINTEST_MEMBRANE = 0.8
MEMBRANE_TO_NOISE = 2.0
LEAST_MEMBRANE_SHARE = 0.4
LEAST_STAINED_SHARE = 0.05
# Air under the coverslip has grain too, but is this many times darker than it is grainy.
SHADOW_TO_GRAIN = 5
# Hairs, dust and the coverslip's edge are grainy too, but narrower.
NARROWEST_LOBULE_UM = 400
# Pigment, and the dye on a surgical margin, are narrower than any pen. A pool of blood can be as red and as smooth.
NARROWEST_STROKE_UM = 70
LARGEST_BLOOD_POOL_UM2 = 50_000
NARROWEST_BLOT_UM = 150
BLOT_TO_TISSUE_GRAIN = 0.6
# Less tissue than this is a tile, and too little to tell what is usual on it.
SMALLEST_BLOTTED_UM2 = 2_000_000


def without_black_fill(thumbnail: Pixels) -> Pixels:
    """Some scanners paint what they did not scan black. Beside a bright field it is made white, as by others."""
    channels = _channels(thumbnail)
    is_black = channels.max(0) <= DARKEST_SCANNED
    fill = is_black & ~clear_border(is_black)
    if not fill.any() or fill.all() or np.quantile(channels.min(0)[~fill], 0.75) < DIMMEST_TINTED_GLASS:
        return thumbnail
    return np.where(fill[..., None], np.uint8(255), thumbnail)


def glass_colour(thumbnail: Pixels) -> NDArray[np.float64] | None:
    """The colour of the glass, or None if next to none shows. Pure white is mostly area that was never scanned."""
    red, green, blue = _channels(thumbnail)
    brightest = np.maximum(np.maximum(red, green), blue)
    dimmest = np.minimum(np.minimum(red, green), blue)
    is_pale_grey = (brightest - dimmest <= 15) & (dimmest >= DIMMEST_GLASS)
    # A camera's white balance can turn glass green, yellow or blue, but stains are pink or purple.
    is_tinted = (2 * green >= red + blue) & (brightest - dimmest <= 70) & (green >= DIMMEST_TINTED_GLASS)
    is_white = green == 255
    is_smooth = grain(green) < FAINTEST_GRAIN
    is_glass = is_tinted & is_smooth & ~is_white
    if is_glass.mean() <= max(LEAST_GLASS_SHARE, is_white.mean()):
        is_glass = is_pale_grey & ~is_white
    if is_glass.mean() < LEAST_GLASS_SHARE:
        return None
    if is_white.mean() > LEAST_GLASS_SHARE and is_smooth[is_glass].mean() < 0.5:
        return np.full(3, 255.0)  # Here the white is the glass, and the grainy grey is pale tissue.
    glass = thumbnail[is_glass]
    return np.asarray(np.median(glass[:: len(glass) // 50_000 + 1], axis=0))


def white_balanced(thumbnail: Pixels, glass: NDArray[np.float64]) -> Channels:
    """Red, green and blue planes in which the glass is grey, and nothing is brighter."""
    gains = (glass.max() / glass).astype(np.float32)
    return _channels((thumbnail * gains).round().clip(max=int(glass.max())))


def with_green_as_pink(channels: Channels) -> Channels:
    """Where the counterstain is green, the same picture in pink, so that it is not taken for ink.

    A stain, unlike a pen, is grainy all over, and is most of the colour on its slide.
    """
    red, green, blue = channels
    is_green = green - np.minimum(red, blue) > FAINTEST_COUNTERSTAIN
    is_green &= green >= np.maximum(red, blue) - FAINTEST_COUNTERSTAIN
    is_green &= green > red
    if is_green.sum() <= 2 * np.count_nonzero(_tint(channels) > FAINTEST_COUNTERSTAIN):
        return channels
    if np.quantile(grain(red)[is_green], 0.25) < SMOOTHEST_COUNTERSTAIN:
        return channels
    return np.where(is_green, np.stack([green, channels.min(0), channels.max(0)]), channels)


def stain_contrast(channels: Channels, glass_level: int) -> Channels:
    """How much darker than glass each pixel is. Shadows and the coverslip's edge are darker too, but have no tint."""
    return np.asarray(np.minimum(glass_level - channels.min(0), 3 * _tint(channels)).clip(0))


def fat(channels: Channels, mpp: float) -> Mask:
    """Fat is nearly as clear as glass, but over a cell's width its membranes leave it faintly pink and grainy."""
    red, green, _ = channels
    is_pink = dense_areas(red - green, FAINTEST_EOSIN, FAT_CELL_UM / mpp)
    return is_pink & dense_areas(grain(green), FAINTEST_GRAIN, FAT_CELL_UM / mpp)


def lobules(channels: Channels, glass_level: int, tissue: Mask, mpp: float) -> Mask:
    """Broad grainy areas that hold some `tissue`. A scanner's bands can hide the tint of fat, but not its grain."""
    green = channels[1]
    roughness = grain(green)
    is_clear = np.abs(green - glass_level) <= FAINTEST_INK
    noise = float(np.quantile(roughness[is_clear], 0.25)) if is_clear.any() else 0.0
    is_shadow = glass_level - green > SHADOW_TO_GRAIN * roughness
    membranes = (roughness > max(FAINTEST_MEMBRANE, MEMBRANE_TO_NOISE * noise)) & ~is_shadow
    # Grain is measured over 5 px, so it reaches past what causes it.
    grainy = ndimage.minimum_filter(dense_areas(membranes | tissue, LEAST_MEMBRANE_SHARE, FAT_CELL_UM / mpp), 5)
    labels, count = ndimage.label(broad_areas(grainy, NARROWEST_LOBULE_UM / mpp))
    holds_tissue = np.bincount(labels[tissue], minlength=count + 1) > LEAST_STAINED_SHARE * np.bincount(labels.ravel())
    return np.asarray(holds_tissue[labels] & (labels > 0))


def ink(channels: Channels, glass_level: int, mpp: float) -> Mask:
    """Strokes and dots of a black, green, blue or red pen, with their soft rims."""
    stroke_px = max(int(NARROWEST_STROKE_UM / mpp), 3)
    red, green, blue = channels
    brightest = channels.max(0)
    dimmest = channels.min(0)
    # Single nuclei can be as dark or as blue as ink, so only broad strokes count.
    is_black = (brightest < 50) & (red >= blue - 5) & (brightest - dimmest <= 15)
    is_green_or_blue = (green - red > 30) & ((green >= blue) | (2 * red < green))
    # Thin black ink is a dull brown, with less red in it than DAB.
    is_dull = (red - green <= 14) & (green >= blue - 2)
    black = ndimage.binary_propagation(ndimage.minimum_filter(is_black, stroke_px), mask=is_dull & (brightest < 150))
    # Eosin and blood lean to purple, and have grain.
    is_pure_red = (red - green > 10) & (6 * np.abs(blue - green) < red - green)
    is_red = is_pure_red & (red - green > 100) & (grain(green) < ROUGHEST_RED_INK)
    is_red = remove_small_objects(is_red, max_size=int(LARGEST_BLOOD_POOL_UM2 / mpp**2))
    strokes = black | ndimage.minimum_filter(is_green_or_blue | is_red, stroke_px)
    if not strokes.any():
        return np.asarray(strokes)
    darkness = glass_level - dimmest
    is_unlike_stain = is_dull | is_pure_red | (5 * _tint(channels) < darkness) | (green - red > 10)
    could_be_rim = (darkness > FAINTEST_INK) & is_unlike_stain
    return np.asarray(ndimage.maximum_filter(ndimage.binary_dilation(strokes, None, INK_RIM_PX, could_be_rim), 5))


def blots(channels: Channels, stained: Mask, mpp: float) -> Mask:
    """Violet, or half-clear blue or black, ink. It could be a stain, but for being smooth and unlike the rest."""
    red, _, blue = channels
    if stained.sum() * mpp**2 < SMALLEST_BLOTTED_UM2:
        return np.zeros_like(stained)
    blueness = blue - red
    brightest = channels.max(0)
    is_blue = blueness > np.quantile(blueness[stained], 0.25) + LEAST_EXTRA_BLUE
    is_sooty = (brightest < BRIGHTEST_SOOT) & (brightest - channels.min(0) <= WIDEST_SOOT_TINT)
    candidates = broad_areas(is_blue | is_sooty, NARROWEST_BLOT_UM / mpp)
    if not candidates.any() or not (stained & ~candidates).any():
        return np.zeros_like(stained)
    roughness = grain(red)
    is_smooth = roughness < BLOT_TO_TISSUE_GRAIN * np.median(roughness[stained & ~candidates])
    cores = broad_areas(candidates & dense_areas(is_smooth, 0.5, 5), NARROWEST_BLOT_UM / mpp / 2)
    return np.asarray(ndimage.maximum_filter(ndimage.binary_propagation(cores, mask=candidates), 5))


def shows_through(channels: Channels, ink: Mask, mpp: float) -> Mask:
    """The ink through which tissue's grain can be seen. A pen's own streaks and edges are fainter or narrower."""
    clearest = channels.max(0)
    is_grainy = grain(clearest) > np.maximum(FAINTEST_GRAIN_UNDER_INK, GRAIN_TO_LIGHT_UNDER_INK * clearest)
    inside = ndimage.minimum_filter(ink, 9)
    return broad_areas(dense_areas(is_grainy & inside, LEAST_MEMBRANE_SHARE, 5) & inside, FAT_CELL_UM / mpp)


def _tint(channels: Channels) -> Channels:
    """Haematoxylin, eosin and DAB all let less green through than they do of either red or blue."""
    return np.asarray(channels.max(0) - channels[1])


def _channels(pixels: NDArray[np.uint8 | np.float32]) -> Channels:
    return np.moveaxis(pixels, -1, 0).astype(np.int16, order="C")
