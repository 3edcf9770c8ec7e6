"""Opening a file as an OpenSlide handle, or saying why that cannot be done."""

import hashlib
from pathlib import Path

import openslide
from PIL import Image

from napari_wsi_trust.errors import TrustError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
SCANNER_SUFFIXES = (".svs", ".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs")
SLIDE_SUFFIXES = SCANNER_SUFFIXES + IMAGE_SUFFIXES


def open_handle(path: Path) -> openslide.AbstractSlide:
    if not path.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    if path.is_dir():
        raise TrustError(f"{path} is a folder; choose a slide file inside it.")
    if path.stat().st_size == 0:
        raise TrustError(f"{path.name} is empty (0 bytes); copy or download it again.")
    path.open("rb").close()  # OpenSlide would report a lack of permission as an unknown format.
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        # Only by suffix: a MIRAX file without its data folder is a JPEG preview that Pillow would open.
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            raise _unsupported(path) from None
        return openslide.ImageSlide(_plain_image(path))
    except openslide.OpenSlideError as error:
        raise TrustError(f"{path.name} is damaged or incomplete ({error}); copy or export it again.") from error


def _plain_image(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as image:
            is_stack = image.format == "TIFF" and image.mode == "L" and getattr(image, "n_frames", 1) > 1
            if is_stack or image.mode.startswith(("I", "F")):
                raise TrustError(f"{path.name} is a stack or has over 8 bits a channel; export it as 8-bit RGB.")
            return image.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise TrustError(f"{path.name} is too large for a plain image; save it as a tiled pyramidal TIFF.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise _unsupported(path) from error


def _unsupported(path: Path) -> TrustError:
    return TrustError(
        f"{path.name} is incomplete or not in a supported format; "
        "use a slide that OpenSlide reads (such as SVS, NDPI or tiled TIFF) or a PNG, JPEG or TIFF image."
    )


def fingerprint(path: Path) -> str:
    """Identify a file by its size and 64 evenly spread blocks, so that gigabytes take milliseconds."""
    block_bytes, size_bytes = 65536, path.stat().st_size
    digest = hashlib.sha256(str(size_bytes).encode())
    with path.open("rb") as file:
        for offset in range(0, size_bytes, max(size_bytes // 64, block_bytes)):
            file.seek(offset)
            digest.update(file.read(block_bytes))
    return digest.hexdigest()
