"""What an annotation file means: the one reading that analysis, training, teaching and the dock share."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import shapely
from shapely import Geometry

from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region, less_exclusions
from napari_wsi_trust.wording import canonical

# QuPath does not count a class that ends in a star. Of those, only this one marks what is wanted.
QUPATH_REGION = "region*"
EXCLUDING_CLASS = re.compile(r"(ignored?|excluded?|exclusions?)|.*\*(:.*)?")
# CAMELYON16 outlines tumour in _0 and _1, and what is not tumour inside it in _2. CAMELYON17 has other names.
CAMELYON16_GROUPS = {"_0", "_1", "_2"}
CAMELYON17_GROUPS = {"metastases", "normal"}


@dataclass(frozen=True)
class Drawing:
    """What a person drew on a slide, in level-0 pixels of the uncropped slide."""

    #: The file's name, for messages.
    name: str
    bounds: Box
    #: Areas, lines and points, with the exclusions cut out of them.
    regions: tuple[Region, ...]
    exclusions: tuple[Geometry, ...]
    #: A sentence about the outlines that are in the file and not in `regions`, or "".
    left_out: str

    def area(self) -> Geometry:
        """All that is outlined, or all the slide but the exclusions if only those are. Raises TrustError if empty."""
        areas = [region.geometry for region in self.regions if region.geometry.area]
        if areas:
            return shapely.disjoint_subset_union_all(areas)
        if self.exclusions:
            rest = shapely.Polygon(self.bounds.corners()) - shapely.union_all(self.exclusions)
            if rest.area:
                return rest
        raise TrustError(f"{self.name} has no area of your own; draw the region to analyse and export it again.")

    def areas_by_class(self, default: str | None = None) -> dict[str, Geometry]:
        """The area of each class, in lower case. Unclassified outlines take `default`, or are left out.

        Where two classes overlap the smaller outline holds, as does a focus drawn inside benign tissue.
        """
        named = ((_class_of(region) or default, region.geometry) for region in self.regions if region.geometry.area)
        outlines = [(name, geometry) for name, geometry in named if name and name != QUPATH_REGION]
        tree = shapely.STRtree([geometry for _, geometry in outlines])
        pieces = defaultdict(list)
        for name, geometry in outlines:
            nearby = (outlines[index] for index in tree.query(geometry))
            smaller = [other for other_name, other in nearby if other_name != name and other.area <= geometry.area]
            pieces[name].append(geometry.difference(shapely.union_all(smaller)) if smaller else geometry)
        scanned = shapely.Polygon(self.bounds.corners())
        return {name: shapely.disjoint_subset_union_all(parts) & scanned for name, parts in sorted(pieces.items())}


def read_drawing(path: str | Path, bounds: Box, *, uncropped: bool = False) -> Drawing:
    """Read an annotation file as `read_regions` does, and keep what its author meant as regions.

    A model's suggestions are left out, and so are QuPath's detections where the file has areas that were drawn.
    """
    everything = read_regions(path, bounds, uncropped=uncropped)
    own = [region for region in everything if not region.is_suggestion]
    has_drawn_area = any(region.geometry.area and not region.is_detection for region in own)
    drawn = [region for region in own if not (has_drawn_area and region.is_detection)]
    regions, exclusions = _apart(drawn)
    cut = less_exclusions([region.geometry for region in regions], exclusions)
    kept = (replace(region, geometry=geometry) for region, geometry in zip(regions, cut, strict=True))
    counts = {"suggestion(s) of a model": len(everything) - len(own), "cell(s) or detection(s)": len(own) - len(drawn)}
    left_out = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    name = Path(path).name
    return Drawing(
        name=name,
        bounds=bounds,
        regions=tuple(region for region in kept if not region.geometry.is_empty),
        exclusions=tuple(exclusions),
        left_out=f"Left out {left_out} in {name}." if left_out else "",
    )


def _apart(drawn: Sequence[Region]) -> tuple[list[Region], list[Geometry]]:
    """The regions that mark something, and the areas that exclude."""
    classes = {_class_of(region) for region in drawn}
    is_camelyon16 = classes - {""} <= CAMELYON16_GROUPS
    is_camelyon17 = classes == CAMELYON17_GROUPS
    metastases = shapely.STRtree([region.geometry for region in drawn if _class_of(region) == "metastases"])
    regions = []
    exclusions = []
    for region in drawn:
        name = _class_of(region)
        is_named_so = bool(EXCLUDING_CLASS.fullmatch(name)) and name != QUPATH_REGION
        is_hole = is_camelyon17 and name == "normal" and metastases.query(region.geometry, "within").size > 0
        if region.geometry.area and (is_named_so or is_hole or (is_camelyon16 and name == "_2")):
            exclusions.append(region.geometry)
        else:
            regions.append(replace(region, label=None) if is_camelyon16 else region)
    return regions, exclusions


def _class_of(region: Region) -> str:
    return canonical(region.label or "")
