"""Opening a path with the reader that suits it, or saying why none does."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import openslide

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import (
    FOREIGN_FORMATS,
    IMAGE_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_SUFFIXES,
    dicom_series,
    files_of,
    find_slides,
    fingerprint,
)
from napari_wsi_trust.slide.readers.plain import open_plain, unsupported
from napari_wsi_trust.slide.readers.scanner import open_scanner
from napari_wsi_trust.slide.readers.source import OtherReaderError, Source
from napari_wsi_trust.slide.readers.tiff import damaged, open_tiff

__all__ = ["SLIDE_SUFFIXES", "find_slides", "fingerprint", "is_for_us", "open_source"]

LONGEST_SIDE_PX = 2_000_000
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
CONVERT = "export it as an RGB OME-TIFF, with QuPath or the scanner's software"


def is_for_us(path: Path) -> bool:
    """Whether to claim a path in napari. A damaged slide is claimed, so that its user learns what is wrong."""
    if path.is_dir():
        return len(dicom_series(path)) == 1
    if path.suffix.lower() in (*TIFF_SUFFIXES, ".czi"):
        try:
            open_source(path).close()
        except (TrustError, OSError) as error:
            return not isinstance(error, OtherReaderError)
    return path.suffix.lower() in SLIDE_SUFFIXES


def open_source(path: Path) -> Source:
    if not path.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    file = files_of(path)[0] if path.is_dir() else path
    try:
        source = _open_file(file)
    except openslide.OpenSlideError as error:
        raise _refusal(file, error) from error
    if max(source.levels[0].size_px) > LONGEST_SIDE_PX:
        source.close()
        raise TrustError(f"{path.name} is over {LONGEST_SIDE_PX:,} pixels long; export the part that holds tissue.")
    return source


def _open_file(path: Path) -> Source:
    suffix = path.suffix.lower()
    with path.open("rb") as file:  # OpenSlide would report a lack of permission as an unknown format.
        start = file.read(4)
    if not start:
        raise TrustError(f"{path.name} is empty (0 bytes); copy or download it again.")
    if suffix in FOREIGN_FORMATS:
        raise OtherReaderError(f"{path.name} is in the {FOREIGN_FORMATS[suffix]} format, which is not read; {CONVERT}.")
    vendor = openslide.OpenSlide.detect_format(path)
    # Only by suffix: a MIRAX file without its data folder is a JPEG preview, and a cut-off NDPI is a TIFF.
    is_plain = vendor is None and suffix in IMAGE_SUFFIXES + TIFF_SUFFIXES
    is_simple_tiff = start in TIFF_STARTS and (is_plain or vendor in ("aperio", "generic-tiff"))
    if is_simple_tiff and (source := open_tiff(path, is_aperio=vendor == "aperio")):
        return _with_openslides_frame(source, path, vendor) if vendor else source
    return open_plain(path) if is_plain else open_scanner(path)


def _with_openslides_frame(source: Source, path: Path, vendor: str) -> Source:
    """QuPath counts from OpenSlide's bounds, so they hold whoever decodes the pixels."""
    with suppress(openslide.OpenSlideError):  # It lacks some of tifffile's codecs.
        scanned = open_scanner(path)
        scanned.close()
        return replace(source, bounds=scanned.bounds, mpp_xy=scanned.mpp_xy if vendor == "aperio" else source.mpp_xy)
    return source


def _refusal(path: Path, error: openslide.OpenSlideError) -> TrustError:
    is_unknown = isinstance(error, openslide.OpenSlideUnsupportedFormatError)
    if path.suffix.lower() == ".mrxs" and (is_unknown or "Couldn't open" in str(error)):
        return TrustError(f"{path.name} lacks some of its MIRAX data; copy all of the folder {path.stem} beside it.")
    if path.suffix.lower() == ".czi" and not is_unknown:
        return OtherReaderError(f"{path.name} is a kind of CZI that is not read ({error}); {CONVERT}.")
    return unsupported(path) if is_unknown else damaged(path, error)
