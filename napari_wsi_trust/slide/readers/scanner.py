"""Scanners' own formats, through OpenSlide."""

from dataclasses import dataclass
from pathlib import Path

import openslide
from PIL import Image

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.readers.source import DecodeError, Source

USUAL_TILE_PX = 256


class Handle:
    """After one error an OpenSlide handle fails every call. This one carries on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.current = openslide.OpenSlide(path)

    def read_region(self, location: tuple[int, int], level: int, size_px: tuple[int, int]) -> Image.Image:
        try:
            return self.current.read_region(location, level, size_px)
        except openslide.OpenSlideError:
            pass  # The error may be another read's. Only a new handle can tell.
        try:
            fresh = openslide.OpenSlide(self._path)
            region = fresh.read_region(location, level, size_px)
        except openslide.OpenSlideError as error:
            raise DecodeError(error) from error
        self.current = fresh
        return region

    def close(self) -> None:
        self.current.close()


@dataclass(frozen=True)
class ScannerLevel:
    handle: Handle
    index: int
    downsample: float
    size_px: tuple[int, int]
    tile_px: tuple[int, int]

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        location = round(col * self.downsample), round(row * self.downsample)
        return self.handle.read_region(location, self.index, (width, height))


def open_scanner(path: Path) -> Source:
    """A slide that OpenSlide reads. Raises OpenSlideError."""
    handle = Handle(path)
    slide = handle.current
    properties = slide.properties

    def numbers(*names: str) -> list[float]:
        """All of them, or none."""
        values = [properties.get(f"openslide.{name}") for name in names]
        return [] if None in values else [float(value) for value in values if value]

    def level(index: int) -> ScannerLevel:
        # NDPI's tiles are slivers, and finding damage sliver by sliver would take thousands of new handles.
        tile = numbers(f"level[{index}].tile-width", f"level[{index}].tile-height") or [0, 0]
        width, height = (int(side) if side >= 64 else USUAL_TILE_PX for side in tile)
        return ScannerLevel(
            handle, index, slide.level_downsamples[index], slide.level_dimensions[index], (width, height)
        )

    bounds = numbers("bounds-x", "bounds-y", "bounds-width", "bounds-height")
    if properties["openslide.vendor"] == "generic-tiff":
        bounds = []  # OpenSlide leaves out its empty edge tiles, but QuPath and Bio-Formats count from its corner.
    mpp = numbers("mpp-x", "mpp-y")
    red, green, blue = bytes.fromhex(properties.get("openslide.background-color", "ffffff"))
    return Source(
        levels=[level(index) for index in range(slide.level_count)],
        bounds=Box(*map(int, bounds)) if bounds else None,
        mpp_xy=(mpp[0], mpp[1]) if mpp else None,
        background=(red, green, blue),
        icc_profile=slide.read_region((0, 0), 0, (0, 0)).info.get("icc_profile"),
        close=handle.close,
    )
