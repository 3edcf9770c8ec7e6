"""Plain images, which are held in memory. Pixels stay as they are stored, whatever EXIF says is up."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageFile

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.readers.colour import eight_bit, full_scale, white_level
from napari_wsi_trust.slide.readers.source import BLACK, WHITE, OtherReaderError, Source

LARGEST_MEGAPIXELS = 175
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF")


@dataclass(frozen=True)
class PlainLevel:
    """A whole image as a slide's only level."""

    image: Image.Image
    downsample = 1.0

    @property
    def size_px(self) -> tuple[int, int]:
        return self.image.size

    tile_px = size_px

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        return self.image.crop((col, row, col + width, row + height))


def open_plain(path: Path) -> Source:
    """An image that is not stored in tiles."""
    too_large = TrustError(
        f"{path.name} has over {LARGEST_MEGAPIXELS} megapixels, too many for a plain image; "
        "save it as a tiled pyramidal TIFF."
    )
    try:
        # Pillow warns of large images and of odd metadata, neither of which the user need act on.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > LARGEST_MEGAPIXELS * 1e6:
                raise too_large
            if image.mode.startswith(("I", "F")):
                samples = np.asarray(image)
                grey = Image.fromarray(eight_bit(samples, white_level([samples[::3, ::3]])))
                return Source(levels=[PlainLevel(grey.convert("RGBA"))], background=BLACK)
            if image.format in ("PNG", "WEBP", "GIF") and getattr(image, "n_frames", 1) > 1:
                raise OtherReaderError(f"{path.name} is an animation; save the picture that you want on its own.")
            levels = [PlainLevel(_eight_bit_colour(image, path).convert("RGBA"))]
            return Source(levels=levels, background=WHITE, icc_profile=image.info.get("icc_profile"))
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise unsupported(path) from error


def _eight_bit_colour(image: ImageFile.ImageFile, path: Path) -> Image.Image:
    """Pillow would keep the top 8 bits of 16, of which a 12-bit camera fills only half."""
    is_deep_png = image.format == "PNG" and ";16" in str(image.tile[0].args)
    if image.mode not in ("RGB", "RGBA") or not (is_deep_png or image.format == "JPEG2000"):
        return image
    samples = (imagecodecs.png_decode if is_deep_png else imagecodecs.jpeg2k_decode)(path.read_bytes())
    colour, alpha = np.split(samples, [3 if samples.shape[-1] > 2 else 1], axis=-1)
    planes = [eight_bit(part, full_scale(part)) for part in (colour, alpha) if part.size]
    return Image.fromarray(np.concatenate(planes, axis=-1))


def unsupported(path: Path) -> TrustError:
    """The error for a file that no reader knows."""
    return TrustError(
        f"{path.name} is incomplete or not in a supported format; "
        "use a slide that OpenSlide reads (such as SVS, NDPI or DICOM), an OME-TIFF, or an image such as PNG or JPEG."
    )
