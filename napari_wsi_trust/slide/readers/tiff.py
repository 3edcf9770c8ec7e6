"""TIFF files through tifffile."""

import logging
import math
import struct
from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from napari_wsi_trust.slide.readers.colour import is_bright_field, white_level
from napari_wsi_trust.slide.readers.source import BLACK, WHITE, Colour, Source, damaged, multiplex
from napari_wsi_trust.slide.readers.tiff_scenes import GREYS, Scene, scenes_in
from napari_wsi_trust.slide.readers.tiff_tiles import Tiles, has_alpha, tiff_level
from napari_wsi_trust.slide.readers.tiled import TiledLevel, require_within_limits, shrinks_of
from napari_wsi_trust.slide.scenes import chosen_index, describe

DAMAGED_FILE_ERRORS = (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, struct.error, ParseError)
LEAST_ZEROED_SHARE = 0.01

# tifffile logs each oddity that it gets past, which Python would print for want of a handler.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path, scene_number: int | None) -> Source | None:
    """One scene of a TIFF file, or None if OpenSlide or Pillow reads this kind of TIFF better."""
    with ExitStack() as opened:
        try:
            tiff = opened.enter_context(TiffFile(path))
            scenes = scenes_in(tiff)
            scene = scenes[chosen_index(path, scene_number, [describe(each.name, *each.size_px) for each in scenes])]
            pyramid = {downsample: Tiles(pages) for downsample, pages in scene.levels().items()}
            full = pyramid[1]
            smallest = pyramid[max(pyramid)]
            if not _is_ours(full):
                return None
            require_within_limits(path.name, smallest.size_px, max(tiles.cache_size[1] for tiles in pyramid.values()))
            if _is_multiplex(scene, smallest):
                raise multiplex(path)
            if _ends_in_zeros(path, full):
                raise ValueError("its last pixels are all zeros")
            is_deep = full.page.bitspersample > 8
            white = white_level(smallest.spread_sample()) if is_deep else 2**full.page.bitspersample - 1
            background = BLACK if is_deep and full.channels == 1 else WHITE
            whole = {downsample: tiles for downsample, tiles in pyramid.items() if tiles.covers(full)}
            levels = _levels(whole, white, background)
        except DAMAGED_FILE_ERRORS as error:
            raise damaged(path, error) from error
        for level in levels:
            opened.callback(level.forget)
        return Source(
            levels=levels,
            mpp_xy=scene.mpp_xy,
            background=background,
            icc_profile=full.page.iccprofile,
            focal_planes=scene.planes,
            close=opened.pop_all().close,
        )


def tiff_scene_count(path: Path) -> int:
    """How many scenes a TIFF file holds. A file that cannot be read counts as one, to fail in its turn."""
    try:
        with TiffFile(path) as tiff:
            return len(scenes_in(tiff))
    except (OSError, *DAMAGED_FILE_ERRORS):
        return 1


def _is_multiplex(scene: Scene, smallest: Tiles) -> bool:
    """Further RGB planes are other depths of focus, so one will do. Further grey ones are other markers."""
    page = scene.pages[0]
    if page.imagedepth > 1:
        return True
    if page.photometric not in GREYS or has_alpha(page):
        return False
    if smallest.channels == 3:
        return page.bitspersample != 8 or not is_bright_field(smallest.spread_sample())
    return len(scene.pages) * page.samplesperpixel * scene.planes > 1


def _ends_in_zeros(path: Path, tiles: Tiles) -> bool:
    """Whether a copy stopped part of the way into a file of the right size. With no compression, that decodes."""
    page = tiles.page
    if page.compression != COMPRESSION.NONE or tiles.channels != 3 or page.bitspersample != 8 or has_alpha(page):
        return False
    content = np.memmap(path, np.uint8, "r")
    zeroed_from = len(content) - math.ceil(LEAST_ZEROED_SHARE * page.nbytes)
    if page.dataoffsets[-1] + page.databytecounts[-1] <= zeroed_from or content[zeroed_from:].any():
        return False
    samples = list(tiles.spread_sample())
    # Black that stands for unscanned glass also lies above or beside the picture, and not only after it.
    is_black = [not sample[0].any() for sample in samples]
    return is_black == sorted(is_black) and is_bright_field(samples)


def _is_ours(tiles: Tiles) -> bool:
    full = tiles.page
    if full.photometric in GREYS:
        return full.bitspersample > 1
    decodes_to_rgb = full.photometric == PHOTOMETRIC.YCBCR and (tiles.is_rgb_jpeg or tiles.is_jpeg_2000)
    return (full.photometric == PHOTOMETRIC.RGB or decodes_to_rgb) and full.compression != COMPRESSION.OJPEG


def _levels(pyramid: dict[float, Tiles], white: float, background: Colour) -> list[TiledLevel]:
    """Each page, then its shrunken forms as far as the next page."""
    nexts = [*list(pyramid)[1:], math.inf]
    return [
        tiff_level(tiles, downsample, shrink, white, background)
        for (downsample, tiles), next_downsample in zip(pyramid.items(), nexts, strict=True)
        for shrink in shrinks_of(tiles.size_px, (tiles.width, tiles.height), downsample, next_downsample)
    ]
