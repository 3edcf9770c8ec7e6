"""Opening a path with the reader that suits it, or saying why none does."""

from dataclasses import replace
from pathlib import Path

import openslide

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import (
    DEEP_ZOOM_SUFFIX,
    FOREIGN_FORMATS,
    IMAGE_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_SUFFIXES,
    deep_zoom_of,
    dicom_series,
    files_of,
    find_slides,
    fingerprint,
    is_dicom_slide,
    is_zarr,
)
from napari_wsi_trust.slide.readers.deep_zoom import open_deep_zoom
from napari_wsi_trust.slide.readers.plain import open_plain, unsupported
from napari_wsi_trust.slide.readers.scanner import open_scanner
from napari_wsi_trust.slide.readers.source import CONVERT, OtherReaderError, Source, damaged, unread_kind
from napari_wsi_trust.slide.readers.tiff import open_tiff
from napari_wsi_trust.slide.readers.unwritten import checked
from napari_wsi_trust.slide.scenes import file_and_scene

__all__ = ["SLIDE_SUFFIXES", "find_slides", "fingerprint", "is_for_us", "open_source"]

LONGEST_SIDE_PX = 2_000_000
UNREAD_WORDS = ("unsupported", "not supported", "dissimilar main images", "multiple macro", "can't find main image")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_for_us(path: Path) -> bool:
    """Whether to claim a path in napari. A damaged slide is claimed, so that its user learns what is wrong."""
    if path.suffix.lower() in (*TIFF_SUFFIXES, ".czi") or is_zarr(file_and_scene(path)[0]):
        try:
            open_source(path).close()
        except (TrustError, OSError) as error:
            return not isinstance(error, OtherReaderError)
        return True
    if path.is_dir():
        return deep_zoom_of(path) is not None or len(dicom_series(path)) == 1
    return path.suffix.lower() in SLIDE_SUFFIXES


def open_source(path: Path) -> Source:
    """The levels of a slide, or of one of its scenes. Raises TrustError, with the cause, if it cannot be read."""
    file, scene = file_and_scene(path)
    if not file.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    try:
        source = _open(file, scene)
    except openslide.OpenSlideError as error:
        raise _refusal(file, error) from error
    if max(source.levels[0].size_px) > LONGEST_SIDE_PX:
        source.close()
        raise TrustError(f"{path.name} is over {LONGEST_SIDE_PX:,} pixels long; export the part that holds tissue.")
    return replace(source, levels=checked(source.levels))


def _open(path: Path, scene: int | None) -> Source:
    # zarr and pydicom are slow to import, and most slides have no use for them.
    if is_zarr(path):
        from napari_wsi_trust.slide.readers.ome_zarr import open_zarr

        return open_zarr(path, scene)
    file = files_of(path)[0] if path.is_dir() else path
    if is_dicom_slide(file):
        from napari_wsi_trust.slide.readers.dicom import open_dicom

        return open_dicom(path, files_of(path), scene)
    return _open_file(file, scene)


def _open_file(path: Path, scene: int | None) -> Source:
    suffix = path.suffix.lower()
    with path.open("rb") as file:  # OpenSlide would report a lack of permission as an unknown format.
        start = file.read(4)
    if not start:
        raise TrustError(f"{path.name} is empty (0 bytes); copy or download it again.")
    if suffix in FOREIGN_FORMATS:
        raise OtherReaderError(f"{path.name} is in the {FOREIGN_FORMATS[suffix]} format, which is not read; {CONVERT}.")
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "dicom":  # pydicom found no slide in it, and OpenSlide can crash on such a header.
        raise damaged(path, "its header cannot be read")
    # Only by suffix: a MIRAX file without its data folder is a JPEG preview, and a cut-off NDPI is a TIFF.
    is_plain = vendor is None and suffix in IMAGE_SUFFIXES + TIFF_SUFFIXES
    is_simple_tiff = start in TIFF_STARTS and (is_plain or vendor in ("aperio", "generic-tiff"))
    if is_simple_tiff and (source := open_tiff(path, scene)):
        return source
    if scene and scene > 1:
        raise TrustError(f"{path.name} has no scene {scene} that can be read; {CONVERT}.")
    if suffix == DEEP_ZOOM_SUFFIX:
        return open_deep_zoom(path)
    return open_plain(path) if is_plain else open_scanner(path)


def _refusal(path: Path, error: openslide.OpenSlideError) -> TrustError:
    is_unknown = isinstance(error, openslide.OpenSlideUnsupportedFormatError)
    if path.suffix.lower() == ".mrxs" and (is_unknown or "Couldn't open" in str(error)):
        return TrustError(f"{path.name} lacks some of its MIRAX data; copy all of the folder {path.stem} beside it.")
    if is_unknown:
        return unsupported(path)
    # OpenSlide has one error for what is broken and for what it was not written to read.
    if path.suffix.lower() == ".czi" or any(word in str(error).lower() for word in UNREAD_WORDS):
        return unread_kind(path, path.suffix[1:].upper(), error)
    return damaged(path, error)
