"""Which part of a slide's tissue an analysis is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import shapely

if TYPE_CHECKING:  # It imports SciPy, which the dock opens without.
    from napari_wsi_trust.slide.tissue.mask import TissueMask


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The tissue that counts. Areas are WKT in level-0 pixels, so that it can be compared and stored as a value."""

    #: Only the tissue inside counts. None is the whole slide.
    region_wkt: str | None = None
    struck_out_wkt: str | None = None
    #: Over 1, paler things count as tissue.
    sensitivity: float = 1.0

    def applied_to(self, tissue: "TissueMask") -> "TissueMask":
        """The tissue inside the region, less what was struck out."""
        if self.region_wkt:
            tissue = inside(tissue, shapely.from_wkt(self.region_wkt))
        if self.struck_out_wkt:
            struck_out = inside(tissue, shapely.from_wkt(self.struck_out_wkt))
            tissue = replace(
                tissue, mask=tissue.mask & ~struck_out.mask, under_ink=tissue.under_ink & ~struck_out.under_ink
            )
        return tissue


WHOLE_SLIDE = Scope()


def united_wkt(geometries: Sequence[shapely.Geometry]) -> str | None:
    """The union of the geometries' areas as WKT, or None if none of them has any."""
    areas = [geometry for geometry in geometries if geometry.area > 0]
    return shapely.to_wkt(shapely.disjoint_subset_union_all(areas), rounding_precision=-1) if areas else None


def inside(tissue: "TissueMask", area: shapely.Geometry) -> "TissueMask":
    """The part of the tissue, seen or under ink, that lies in an area."""
    box = tissue.box
    (left, top, right, bottom) = area.bounds
    x = box.x + (np.arange(tissue.mask.shape[1]) + 0.5) * box.width / tissue.mask.shape[1]
    y = box.y + (np.arange(tissue.mask.shape[0]) + 0.5) * box.height / tissue.mask.shape[0]
    either = tissue.mask | tissue.under_ink
    rows, cols = np.nonzero(either & ((top <= y) & (y <= bottom))[:, None] & ((left <= x) & (x <= right)))
    is_inside = np.zeros_like(tissue.mask)
    shapely.prepare(area)
    is_inside[rows, cols] = shapely.contains_xy(area, x[cols], y[rows])
    return replace(tissue, mask=tissue.mask & is_inside, under_ink=tissue.under_ink & is_inside)
