"""Small slides for tests, made from the sample."""

import numpy as np
import tifffile
from PIL import Image

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.slide.geometry import Box

GLASS = 243
MPP = 0.5
SCAN = Box(1000, 2000, 4883, 3301)  # Odd sizes, and no whole number of fields.
MARK_IN_SCAN = Box(3900, 2600, 900, 500)
MARK = Box(SCAN.x + MARK_IN_SCAN.x, SCAN.y + MARK_IN_SCAN.y, MARK_IN_SCAN.width, MARK_IN_SCAN.height)


def sample_pixels():
    return tifffile.imread(SAMPLE_SLIDE)


def dermis(width, height):
    """Tissue with no glass in it."""
    return np.pad(sample_pixels()[440:], ((0, height), (0, width), (0, 0)), "reflect")[:height, :width]


def plant():
    pixels, box = np.full((SCAN.height, SCAN.width, 3), GLASS, np.uint8), MARK_IN_SCAN
    pixels[box.y : box.bottom, box.x : box.right] = dermis(box.width, box.height)
    return pixels


def write_tiff(path, pixels, mpp=MPP, factors=(1, 4), compression="zlib"):
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            scale = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            level = np.asarray(Image.fromarray(pixels).reduce(factor))
            tiff.write(
                level, tile=(256, 256), compression=compression, subfiletype=int(factor > 1), metadata=None, **scale
            )
    return path


def write_leica(path, pixels):
    """An SCN file: a macro image of all the glass, and two levels of the scanned box."""
    levels = [pixels, np.asarray(Image.fromarray(pixels).reduce(4))]
    nm = round(MPP * 1000)
    glass = f'sizeX="{(SCAN.right + 500) * nm}" sizeY="{(SCAN.bottom + 500) * nm}"'
    scan = f'sizeX="{SCAN.width * nm}" sizeY="{SCAN.height * nm}" offsetX="{SCAN.x * nm}" offsetY="{SCAN.y * nm}"'
    settings = (
        "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>"
    )
    sizes = "".join(
        f'<dimension sizeX="{level.shape[1]}" sizeY="{level.shape[0]}" r="{r}" ifd="{r + 1}"/>'
        for r, level in enumerate(levels)
    )
    description = (
        f'<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection {glass}>'
        '<image><pixels><dimension sizeX="256" sizeY="256" r="0" ifd="0"/></pixels>'
        f'<view {glass} offsetX="0" offsetY="0"/>{settings}</image>'
        f"<image><pixels>{sizes}</pixels><view {scan}/>{settings}</image></collection></scn>"
    )
    options = {"tile": (256, 256), "compression": "zlib", "metadata": None, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page in [np.full((256, 256, 3), GLASS, np.uint8), *levels]:
            tiff.write(page, description=description, resolution=(1e4 / MPP,) * 2, **options)
    return path


def corrupt_tile(path, tile):
    with tifffile.TiffFile(path) as tiff:
        offset, size = tiff.pages[0].dataoffsets[tile], tiff.pages[0].databytecounts[tile]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))
    return path


def extent_of(mask):
    """Left, top, right and bottom edges of what is set."""
    rows, cols = np.nonzero(mask)
    return np.array([cols.min(), rows.min(), cols.max() + 1, rows.max() + 1])
