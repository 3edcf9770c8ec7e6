"""DeepZoom: a .dzi file beside a folder that holds each tile as an image."""

import functools
import math
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import deep_zoom_tiles
from napari_wsi_trust.slide.readers.codecs import CODEC_ERRORS
from napari_wsi_trust.slide.readers.source import WHITE, DecodeError, Source, damaged
from napari_wsi_trust.slide.readers.tiled import TiledLevel, require_within_limits


def open_deep_zoom(path: Path) -> Source:
    """A DeepZoom pyramid. It has a scale only if libvips left the slide's properties with the tiles."""
    folder = deep_zoom_tiles(path)
    try:
        root = ElementTree.parse(path).getroot()
        width, height = (int(root.findall("{*}Size")[0].attrib[side]) for side in ("Width", "Height"))
        tile_px = int(root.attrib["TileSize"])
        read = functools.partial(_tile, suffix=root.attrib["Format"], overlap_px=int(root.get("Overlap", 0)))
        finest = (max(width, height) - 1).bit_length()
        if min(width, height, tile_px) < 1 or not root.attrib["Format"].isalnum():
            raise ValueError("its sizes or its format make no sense")
        mpp_xy = _libvips_mpp(folder / "vips-properties.xml", width)
    except (ParseError, ValueError, LookupError) as error:
        raise damaged(path, error) from error
    if not (folder / str(finest)).is_dir():
        raise TrustError(f"{path.name} lacks its largest tiles; copy all of the folder {folder.name} beside it.")
    levels = [
        TiledLevel(
            functools.partial(read, folder / str(finest - halvings)),
            downsample=2**halvings,
            size_px=(math.ceil(width / 2**halvings), math.ceil(height / 2**halvings)),
            tile_px=(tile_px, tile_px),
        )
        for halvings in range(finest + 1)
        if (folder / str(finest - halvings)).is_dir()
    ]
    require_within_limits(path.name, levels[-1].size_px, 3 * tile_px**2)
    return Source(levels=levels, mpp_xy=mpp_xy)


def _tile(folder: Path, col: int, row: int, *, suffix: str, overlap_px: int) -> Image.Image | None:
    try:
        with Image.open(folder / f"{col}_{row}.{suffix}", formats=("JPEG", "PNG", "WEBP")) as image:
            # Each tile repeats some of its neighbours' pixels, and the first ones have no neighbour before them.
            own = image.crop((overlap_px if col else 0, overlap_px if row else 0, image.width, image.height))
    except FileNotFoundError:
        return None  # Writers may skip tiles of blank glass.
    except CODEC_ERRORS as error:
        raise DecodeError(error) from error
    if own.has_transparency_data:
        own = Image.alpha_composite(Image.new("RGBA", own.size, WHITE), own.convert("RGBA"))
    return own.convert("RGB")


def _libvips_mpp(path: Path, width_px: int) -> tuple[float, float] | None:
    if not path.is_file():
        return None
    properties = ElementTree.parse(path).findall(".//{*}property")
    values = {each.findtext("{*}name"): each.findtext("{*}value") for each in properties}
    across, down, slide_width = (values.get(f"openslide.{name}") for name in ("mpp-x", "mpp-y", "level[0].width"))
    # The properties are the slide's, and stay the same when a smaller level or a resized copy is written.
    return (float(across), float(down)) if across and down and slide_width == str(width_px) else None
