"""The scale that a TIFF file states."""

from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPage

MICRONS_IN = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", r"\u00B5m"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0},
}
TAG_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}


def ome_images(tiff: TiffFile) -> list[Element]:
    """The `Pixels` element of each image in an OME-TIFF, largest first."""
    if not tiff.ome_metadata:
        return []
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    return sorted(images, key=lambda image: -int(image.get("SizeX", 0)) * int(image.get("SizeY", 0)))


def ome_mpp(image: Element) -> tuple[float, float] | None:
    across, down = (
        float(image.get(f"PhysicalSize{axis}", 0)) * MICRONS_IN.get(image.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (across, down) if across and down else None


def tagged_mpp(tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    """From the resolution tags, whose unit ImageJ keeps in its own metadata."""
    unit = (tiff.imagej_metadata or {}).get("unit") or TAG_UNITS.get(page.resolutionunit, "")
    if "XResolution" not in page.tags or unit not in MICRONS_IN or not all(page.resolution):
        return None
    return MICRONS_IN[unit] / page.resolution[0], MICRONS_IN[unit] / page.resolution[1]
