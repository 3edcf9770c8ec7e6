"""From a file's samples to 8-bit sRGB."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from napari_wsi_trust.slide.readers.source import Pixels

# High enough for sparse nuclei to set the scale, and low enough that a camera's hot pixels do not.
WHITE_QUANTILE = 0.9999
# In grey levels.
DIMMEST_GLASS = 190
WIDEST_GLASS_CHROMA = 12
DIMMEST_BRIGHT_FIELD = 100


def white_level(samples: Iterable[NDArray[Any]]) -> float:
    """The value to show as white in an image of over 8 bits, few of which use their whole range."""
    values = np.concatenate([np.zeros(1), *(sample.ravel() for sample in samples)])
    return float(np.quantile(values[np.isfinite(values)], WHITE_QUANTILE, method="higher")) or 1.0


def eight_bit(samples: NDArray[Any], white: float) -> Pixels:
    """Samples scaled so that `white` becomes 255."""
    scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def srgb_transform(icc_profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    """The conversion to sRGB, or None for no profile, sRGB itself, or a profile that does not describe RGB."""
    if not icc_profile:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if (profile.profile.profile_description or "").startswith("sRGB"):
            return None
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None


def full_scale(samples: NDArray[Any]) -> int:
    """The largest value of the camera's own depth, which is often 10, 12 or 14 bits in a file of 16."""
    bits = max(int(samples.max()).bit_length(), 8)
    return int(2 ** (bits + bits % 2) - 1)


def holds_ycbcr(samples: Iterable[NDArray[Any]]) -> bool | None:
    """Whether three 8-bit channels are YCbCr and not RGB, going by the glass. None if too little glass is seen."""
    pixels = _pixels_in(samples)
    brightest = pixels[pixels[:, 0] >= DIMMEST_GLASS]
    if len(brightest) <= 0.01 * len(pixels):
        return None
    # In RGB a stain varies most in green, however near to glass in YCbCr its colour is.
    varies_in_first = pixels[:, 0].std() + 1 >= pixels[:, 1].std()
    if varies_in_first and np.abs(np.median(brightest[:, 1:], axis=0) - 128).max() <= WIDEST_GLASS_CHROMA:
        return True
    return False if (brightest.min(1) >= DIMMEST_GLASS).mean() > 0.05 else None


def rgb_from_ycbcr(samples: Pixels) -> Pixels:
    """Convert full-range YCbCr, as JPEG has it."""
    return np.asarray(Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB"))


def is_bright_field(samples: Iterable[NDArray[Any]]) -> bool:
    """Whether three 8-bit channels are those of a stained slide, and not of three dyes. Unscanned black is no guide."""
    pixels = _pixels_in(samples)
    scanned = pixels[pixels.any(1)]
    return len(scanned) > 0 and bool(np.quantile(scanned.min(1), 0.75) >= DIMMEST_BRIGHT_FIELD)


def rgb_order(channel_names: Sequence[str]) -> list[int]:
    """The indices of the red, green and blue channels. Where their names do not tell, they are in that order."""
    initials = [name.strip()[:1].lower() for name in channel_names]
    return [initials.index(initial) for initial in "rgb"] if sorted(initials) == ["b", "g", "r"] else [0, 1, 2]


def _pixels_in(samples: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([np.zeros((0, 3), np.uint8), *(sample.reshape(-1, 3) for sample in samples)])
