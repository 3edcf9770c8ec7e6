"""Which of a TIFF file's pages are scanned areas, and which are their planes and levels."""

import itertools
import math
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from napari_wsi_trust.slide.readers.colour import rgb_order
from napari_wsi_trust.slide.readers.tiff_scale import described_mpp, ome_mpp, tagged_mpp
from napari_wsi_trust.slide.readers.tiled import downsample_of
from napari_wsi_trust.slide.scenes import OVERVIEW_NAME, is_overview

MOST_PAGES = 64
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


@dataclass(frozen=True, kw_only=True)
class Scene:
    """One scanned area. `pages` is the full image: one page, or one for each channel."""

    name: str | None
    pages: list[TiffPage]
    mpp_xy: tuple[float, float] | None
    #: Planes of focus or time, of which `pages` is the first.
    planes: int = 1
    #: Pages elsewhere in the file that may be its smaller levels.
    others: list[TiffPage] = field(default_factory=list)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.pages[0].imagewidth, self.pages[0].imagelength

    def levels(self) -> dict[float, list[TiffPage]]:
        """The pages of each level, by its downsample. Levels are known by their shape, since many are not flagged."""
        nested = zip(*([page.aspage() for page in full.pages or ()] for full in self.pages), strict=False)
        by_size = [list(pages) for _, pages in itertools.groupby(self.others, lambda page: page.shape)]
        found = {1.0: self.pages}
        for pages in (*map(list, nested), *by_size):
            if len(pages) >= len(self.pages) and (downsample := _downsample(pages[0], self.pages[0])):
                found.setdefault(downsample, pages[: len(self.pages)])
        return dict(sorted(found.items()))


def scenes_in(tiff: TiffFile) -> list[Scene]:
    """The scanned areas, without labels and overviews."""
    if tiff.is_ome and (scenes := _ome_scenes(tiff)):
        return scenes
    pages = [page.aspage() for page in itertools.islice(tiff.pages, MOST_PAGES)]
    # A thumbnail may come first, and a macro image may outsize a small scan.
    first = max(pages, key=_area) if pages[0].is_reduced else pages[0]
    fulls = [first]
    for page in pages:
        if not any(page.shape == full.shape or _downsample(page, full) for full in fulls) and _is_scan(page, first):
            fulls.append(page)
    return [_plain_scene(tiff, full, pages, fulls) for full in fulls]


def _is_scan(page: TiffPage, first: TiffPage) -> bool:
    """Whether a further page was scanned as the first was."""
    is_alike = (page.resolution, page.dtype, page.photometric) == (first.resolution, first.dtype, first.photometric)
    is_padded_level = page.is_tiled and not (page.imagewidth % page.tilewidth or page.imagelength % page.tilelength)
    is_padded_level &= _area(page) < _area(first) and "XResolution" not in page.tags
    is_marked = page.is_reduced or OVERVIEW_NAME.search(page.description) or "Aperio" in first.description
    return is_alike and page.is_tiled and not is_marked and not is_padded_level


def _plain_scene(tiff: TiffFile, full: TiffPage, pages: list[TiffPage], fulls: list[TiffPage]) -> Scene:
    alike = [page for page in pages if page.shape == full.shape]
    imagej = tiff.imagej_metadata or {}
    count = max(len(alike), imagej.get("images", 1))
    has_channel_pages = full.photometric in GREYS and imagej.get("channels") == len(alike) == count
    # With several scenes, the levels of each follow it.
    following = itertools.takewhile(lambda page: page not in fulls, pages[pages.index(full) + 1 :])
    return Scene(
        name=None,
        pages=alike if has_channel_pages else [full],
        mpp_xy=described_mpp(full) or tagged_mpp(tiff, full),
        planes=1 if has_channel_pages else count,
        others=[page for page in (following if len(fulls) > 1 else pages) if page.is_tiled],
    )


def _ome_scenes(tiff: TiffFile) -> list[Scene]:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    series = [each for each in tiff.series if each.kind == "ome"]
    if len(series) != len(images):  # tifffile leaves out an image whose pixels are in another file.
        images = [image for image in images if image.get("Name") in {each.name for each in series}]
    if len(series) != len(images):
        return []
    scenes = list[Scene]()
    for scene in map(_ome_scene, series, images):
        if scenes and _is_level_of(scene, scenes[-1]):
            scenes[-1] = replace(scenes[-1], others=scenes[-1].others + scene.pages)
        else:
            scenes.append(scene)
    finest_mpp = min((scene.mpp_xy[0] for scene in scenes if scene.mpp_xy), default=None)
    scans = [scene for scene in scenes if not _is_associated(scene, finest_mpp)]
    return scans or scenes[:1]


def _ome_scene(series: TiffPageSeries, image: Element) -> Scene:
    pixels = image.find("{*}Pixels")
    keyframe = series.keyframe
    if pixels is None or series.pages[0] is None:
        raise ValueError("some of its planes are in a file that is missing")
    channels = pixels.findall("{*}Channel")
    count = int(pixels.get("SizeC", 1)) if keyframe.photometric in GREYS and keyframe.samplesperpixel == 1 else 1
    # Pages are in the order of the series' axes, so a channel's first plane is this many after the last one's.
    later_axes = zip(series.axes, series.shape, strict=True)
    stride = math.prod(
        size for axis, size in itertools.dropwhile(lambda each: each[0] != "C", later_axes) if axis in "ZT"
    )
    order = rgb_order([channel.get("Name", "") for channel in channels]) if count == 3 else range(count)
    pages = [series.pages[index * stride] for index in order]
    if None in pages:
        raise ValueError("some of its channels are in a file that is missing")
    return Scene(
        name=image.get("Name"),
        pages=[page.aspage() for page in pages if page],
        mpp_xy=ome_mpp(pixels) or tagged_mpp(keyframe.parent, keyframe),
        planes=len(series.pages) // count,
    )


def _is_level_of(scene: Scene, earlier: Scene) -> bool:
    """Bio-Formats can write each level as an image of its own."""
    downsample = _downsample(scene.pages[0], earlier.pages[0]) or 1
    if not earlier.mpp_xy or downsample < 1.5:
        return False
    return not scene.mpp_xy or math.isclose(scene.mpp_xy[0], earlier.mpp_xy[0] * downsample, rel_tol=0.02)


def _is_associated(scene: Scene, finest_mpp: float | None) -> bool:
    # Beside a scan that states its scale, a picture with neither scale nor pyramid is a photograph.
    is_photograph = bool(finest_mpp) and not scene.mpp_xy and not scene.pages[0].subifds
    return is_photograph or is_overview(scene.name, scene.mpp_xy and scene.mpp_xy[0], finest_mpp)


def _downsample(page: TiffPage, full: TiffPage) -> float | None:
    if (page.dtype, page.samplesperpixel) != (full.dtype, full.samplesperpixel):
        return None
    stated = full.resolution[0] / page.resolution[0] if page.is_tiled and page.resolution[0] else None
    tile_px = page.tilewidth, page.tilelength
    return downsample_of((page.imagewidth, page.imagelength), (full.imagewidth, full.imagelength), tile_px, stated)


def _area(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength
