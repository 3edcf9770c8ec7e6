"""Small slides for tests, made from the sample."""

import struct

import numpy as np
import tifffile
from dicom_slides import write_level
from PIL import Image, ImageCms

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


def write_tiff(path, pixels, mpp=MPP, factors=(1, 4), compression="zlib", **options):
    options = {"tile": (256, 256), "compression": compression, "metadata": None} | options
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            scale = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            level = np.asarray(Image.fromarray(pixels).reduce(factor))
            tiff.write(level, **{"subfiletype": int(factor > 1)} | scale | options)
    return path


def write_svs(path, pixels, mpp=MPP, factors=(1, 4)):
    """As Aperio's scanners write: RGB in JPEG with no marker that says so, and "20x" whatever the scale."""
    jpeg = {"compressionargs": {"level": 90, "outcolorspace": "rgb"}, "subsampling": (1, 1)}
    description = f"Aperio Image Library|AppMag = 20|MPP = {mpp}"
    write_tiff(path, pixels, None, factors, "jpeg", description=description, subfiletype=0, **jpeg)
    content = path.read_bytes().replace(b"\xff\xee\x00\x0eAdobe", b"\xff\xfe\x00\x0eblank")
    for named in (b"R\x11\x00G\x11\x00B\x11\x00", b"\x03R\x00G\x00B\x00"):
        content = content.replace(named, named.translate(bytes.maketrans(b"RGB", b"\0\1\2")))
    path.write_bytes(content)
    return path


def write_ome(path, pixels, mpp=MPP, unit="µm", **options):
    """Two levels, the second in a SubIFD, with the scale only in the XML."""
    scale = {f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", mpp), ("Unit", unit))}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for factor, role in ((1, {"subifds": 1, "metadata": scale}), (4, {"subfiletype": 1})):
            level = np.asarray(Image.fromarray(pixels).reduce(factor))
            is_planar = options.get("planarconfig") == "separate"
            tiff.write(np.moveaxis(level, -1, 0) if is_planar else level, tile=(256, 256), **role, **options)
    return path


def write_dicom(folder, pixels, mpp=MPP, name="level", suffix=".dcm"):
    """One series, with a file for each of two levels."""
    folder.mkdir(parents=True, exist_ok=True)
    for factor in (1, 4):
        level = np.asarray(Image.fromarray(pixels).reduce(factor))
        write_level(folder / f"{name}{factor}{suffix}", [level], mpp * factor, series=name)
    return folder


def swapped_profile():
    """An ICC profile for pixels that are stored blue first, so that applying it twice or never is plain to see."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    return swapped.replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))


def empty_tiles(path, tiles, page=0):
    """As if these tiles had never been scanned."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages[page].tags["TileByteCounts"]
        counts.overwrite([0 if index in tiles else count for index, count in enumerate(counts.value)])
    return path


def claim_size(path, width, height):
    """Rewrite only the header, which is all that a refusal should need."""
    with tifffile.TiffFile(path) as tiff:
        offsets = [tiff.pages[0].tags[name].valueoffset for name in ("ImageWidth", "ImageLength")]
    with path.open("r+b") as file:
        for offset, side in zip(offsets, (width, height), strict=True):
            file.seek(offset)
            file.write(struct.pack("<I", side))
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


def corrupt_tile(path, tile, *, page=0, kept_bytes=0):
    with tifffile.TiffFile(path) as tiff:
        offset, size = (
            tiff.pages[page].dataoffsets[tile] + kept_bytes,
            tiff.pages[page].databytecounts[tile] - kept_bytes,
        )
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))
    return path


def extent_of(mask):
    """Left, top, right and bottom edges of what is set."""
    rows, cols = np.nonzero(mask)
    return np.array([cols.min(), rows.min(), cols.max() + 1, rows.max() + 1])
