"""Plain images, which are held in memory. Pixels stay as they are stored, whatever EXIF says is up."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.readers.colour import eight_bit, white_level
from napari_wsi_trust.slide.readers.source import BLACK, WHITE, Source

LARGEST_MEGAPIXELS = 175


@dataclass(frozen=True)
class PlainLevel:
    image: Image.Image
    downsample = 1.0

    @property
    def size_px(self) -> tuple[int, int]:
        return self.image.size

    tile_px = size_px

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        return self.image.crop((col, row, col + width, row + height))


def open_plain(path: Path) -> Source:
    too_large = TrustError(
        f"{path.name} has over {LARGEST_MEGAPIXELS} megapixels, too many for a plain image; "
        "save it as a tiled pyramidal TIFF."
    )
    try:
        # Pillow warns of large images and of odd metadata, neither of which the user need act on.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=("PNG", "JPEG", "TIFF")) as image:
            if image.width * image.height > LARGEST_MEGAPIXELS * 1e6:
                raise too_large
            if image.mode.startswith(("I", "F")):
                samples = np.asarray(image)
                grey = Image.fromarray(eight_bit(samples, white_level([samples[::3, ::3]])))
                return Source(levels=[PlainLevel(grey.convert("RGBA"))], background=BLACK)
            levels = [PlainLevel(image.convert("RGBA"))]
            return Source(levels=levels, background=WHITE, icc_profile=image.info.get("icc_profile"))
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError) as error:
        raise unsupported(path) from error


def unsupported(path: Path) -> TrustError:
    return TrustError(
        f"{path.name} is incomplete or not in a supported format; "
        "use a slide that OpenSlide reads (such as SVS, NDPI or DICOM), an OME-TIFF, or a PNG, JPEG or TIFF image."
    )
