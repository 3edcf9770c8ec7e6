"""TIFF files through tifffile: which page is the slide, and which pages are its levels."""

import itertools
import logging
import math
import struct
from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import ParseError

from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.readers.colour import white_level
from napari_wsi_trust.slide.readers.source import BLACK, WHITE, Colour, OtherReaderError, Source
from napari_wsi_trust.slide.readers.tiff_scale import ome_images, ome_mpp, tagged_mpp
from napari_wsi_trust.slide.readers.tiff_tiles import TiffLevel, Tiles, colour_channels, has_alpha

MOST_PAGES = 64
LARGEST_CACHE_MB = 600
# The tissue mask needs all of the smallest level, and this much takes minutes to decode.
LARGEST_OVERVIEW_GIGAPIXELS = 10
# JPEG decodes at these fractions of its size for less than the whole costs.
SHRINKS = (2, 4, 8)
DAMAGED_FILE_ERRORS = (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, struct.error, ParseError)

# tifffile logs each oddity that it gets past, which Python would print for want of a handler.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path, *, is_aperio: bool) -> Source | None:
    """None if OpenSlide or Pillow reads this kind of TIFF better."""
    with ExitStack() as opened:
        try:
            tiff = opened.enter_context(TiffFile(path))
            tiff.filehandle.set_lock(True)
            pages = [page.aspage() for page in itertools.islice(tiff.pages, MOST_PAGES)]
            # A label or a thumbnail may come first in OME-TIFF, and a macro image may outsize a small scan elsewhere.
            full = max(pages, key=_area) if tiff.is_ome or pages[0].is_reduced else pages[0]
            _require_one_picture(tiff, full, pages, path.name)
            pyramid = [Tiles(page) for page in _pyramid(tiff, full, pages)]
            if not _is_ours(pyramid, is_aperio=is_aperio):
                return None
            _require_within_limits(pyramid, path.name)
            is_deep = full.bitspersample > 8
            white = white_level(pyramid[-1].spread_sample()) if is_deep else 2**full.bitspersample - 1
            background = BLACK if is_deep and colour_channels(full) == 1 else WHITE
            levels = _levels(pyramid, white, background)
            mpp_xy = next(map(ome_mpp, ome_images(tiff)), None) or tagged_mpp(tiff, full)
        except DAMAGED_FILE_ERRORS as error:
            raise damaged(path, error) from error
        for level in levels:
            opened.callback(level.forget)
        close = opened.pop_all().close
    return Source(levels=levels, mpp_xy=mpp_xy, background=background, icc_profile=full.iccprofile, close=close)


def damaged(path: Path, error: Exception) -> TrustError:
    return TrustError(f"{path.name} is damaged or incomplete ({error}); copy or export it again.")


def _area(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength


def _require_one_picture(tiff: TiffFile, full: TiffPage, pages: list[TiffPage], name: str) -> None:
    """Further RGB pages are other planes of focus, so the first will do. Further grey ones are other markers."""
    images = ome_images(tiff)
    is_grey = full.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    has_more_planes = (
        sum(page.shape == full.shape for page in pages) > 1
        or (tiff.imagej_metadata or {}).get("images", 1) > 1
        or any(int(image.get("SizeC", 1)) > 1 for image in images[:1])
    )
    if full.imagedepth > 1 or (is_grey and not has_alpha(full) and (full.samplesperpixel > 1 or has_more_planes)):
        raise OtherReaderError(
            f"{name} is a multiplex image or a stack of planes; "
            "export one channel or an RGB picture, or view it with another napari reader."
        )
    scales = [scale for scale in map(ome_mpp, images) if scale]
    if scales and scales.count(scales[0]) > 1:
        raise OtherReaderError(f"{name} holds {scales.count(scales[0])} scenes; export each as a file of its own.")


def _require_within_limits(pyramid: list[Tiles], name: str) -> None:
    advice = "save it as a tiled pyramidal TIFF"
    if _area(pyramid[-1].page) > LARGEST_OVERVIEW_GIGAPIXELS * 1e9:
        raise TrustError(f"{name} has no level under {LARGEST_OVERVIEW_GIGAPIXELS} gigapixels; {advice}.")
    if max(tiles.cache_size[1] for tiles in pyramid) > LARGEST_CACHE_MB * 1e6:
        raise TrustError(f"{name} is stored in strips or tiles that take over {LARGEST_CACHE_MB} MB to read; {advice}.")


def _pyramid(tiff: TiffFile, full: TiffPage, pages: list[TiffPage]) -> list[TiffPage]:
    """Levels are known by their shape, because many writers do not flag them."""
    nested = [page.aspage() for page in full.pages or ()]
    by_width = {full.imagewidth: full}
    for page in nested + [page for page in pages if page.is_tiled and not tiff.is_ome]:
        downsample = _downsample(page, full)
        is_in_proportion = abs(full.imagelength / downsample - page.imagelength) <= 1.5
        if is_in_proportion and (page.dtype, page.samplesperpixel) == (full.dtype, full.samplesperpixel):
            by_width.setdefault(page.imagewidth, page)
    return sorted(by_width.values(), key=_area, reverse=True)


def _downsample(page: TiffPage, full: TiffPage) -> float:
    return (full.imagewidth + full.imagelength) / (page.imagewidth + page.imagelength)


def _is_ours(pyramid: list[Tiles], *, is_aperio: bool) -> bool:
    full = pyramid[0].page
    if full.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        return full.bitspersample > 1
    if is_aperio and full.bitspersample == 8:
        # OpenSlide knows the colours of all of Aperio's JPEG 2000, and fills the tiles that some scanners leave out.
        return all(all(each.page.databytecounts) and (each.is_rgb_jpeg or each.is_rgb_jpeg_2000) for each in pyramid)
    decodes_to_rgb = full.photometric == PHOTOMETRIC.YCBCR and pyramid[0].is_rgb_jpeg
    return (full.photometric == PHOTOMETRIC.RGB or decodes_to_rgb) and full.compression != COMPRESSION.OJPEG


def _levels(pyramid: list[Tiles], white: float, background: Colour) -> list[TiffLevel]:
    """Each page, then its shrunken forms as far as the next page."""
    downsamples = [_downsample(tiles.page, pyramid[0].page) for tiles in pyramid]
    levels = []
    for tiles, downsample, next_downsample in zip(pyramid, downsamples, [*downsamples[1:], math.inf], strict=True):
        shrinks = [
            shrink
            for shrink in SHRINKS
            if tiles.width % shrink == tiles.height % shrink == 0
            and shrink <= min(tiles.page.imagewidth, tiles.page.imagelength)
            and shrink * downsample < 0.9 * next_downsample
        ]
        levels += [TiffLevel(tiles, downsample, shrink, white, background) for shrink in (1, *shrinks)]
    return levels
