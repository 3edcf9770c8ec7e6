"""From a file's samples to 8-bit sRGB."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageCms

from napari_wsi_trust.slide.readers.source import Pixels

# High enough for sparse nuclei to set the scale, and low enough that a camera's hot pixels do not.
WHITE_QUANTILE = 0.9999


def white_level(samples: Iterable[NDArray[Any]]) -> float:
    """The value to show as white in an image of over 8 bits, few of which use their whole range."""
    values = np.concatenate([np.zeros(1), *(sample.ravel() for sample in samples)])
    return float(np.quantile(values[np.isfinite(values)], WHITE_QUANTILE, method="higher")) or 1.0


def eight_bit(samples: NDArray[Any], white: float) -> Pixels:
    scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def srgb_transform(icc_profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to apply: no profile, sRGB itself, or one that does not describe RGB."""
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
