"""The scale that a TIFF file states."""

import re
from xml.etree.ElementTree import Element

from tifffile import RESUNIT, TiffFile, TiffPage

from napari_wsi_trust.slide.scale import MICRONS_IN

TAG_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}


def described_mpp(page: TiffPage) -> tuple[float, float] | None:
    """From the description, in Aperio's manner, which other makers copy."""
    found = re.search(r"\bMPP\s*=\s*(\d*[.,]?\d+(?:e-?\d+)?)", page.description, re.IGNORECASE)
    mpp = float(found[1].replace(",", ".")) if found else 0
    return (mpp, mpp) if mpp else None


def ome_mpp(image: Element) -> tuple[float, float] | None:
    """From an OME image's `Pixels` element."""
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
