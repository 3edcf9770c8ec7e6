"""From a map of suspicion to outlined foci."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from napari_wsi_trust.result.areas import outline_of
from napari_wsi_trust.result.types import Focus
from napari_wsi_trust.slide.geometry import Box, Grid

# More than anyone steps through. The most suspicious are kept.
MOST_FOCI = 200
BROAD_QUANTILE = 0.9
TOUCHING = np.ones((3, 3), bool)


def broad_suspicion(suspicion: NDArray[np.float32]) -> float:
    """Return what the most suspicious tenth of the judged tissue reaches."""
    return float(np.quantile(suspicion[np.isfinite(suspicion)], BROAD_QUANTILE, method="lower"))


@dataclass(frozen=True)
class SuspicionMap:
    """How suspicious each square of `grid` is, and what makes a focus there."""

    grid: Grid
    #: [rows, cols]. It is -inf where there is nothing to judge, or nothing was examined.
    suspicion: NDArray[np.float32]
    #: [rows, cols]: each square's share of tissue.
    tissue: NDArray[np.float32]
    #: A focus has a peak over the bar, and reaches as far as the outline level.
    bar: float
    outline_level: float

    def first_focus(self) -> NDArray[np.bool_] | None:
        """Return the squares of the most suspicious focus, if there is one."""
        if self.suspicion.max() <= self.bar:
            return None
        labels, _ = ndimage.label(self.suspicion >= self.outline_level, TOUCHING)
        return np.asarray(labels == labels.flat[self.suspicion.argmax()])

    def foci(self, mpp: float, *, at_least_one: bool) -> tuple[Focus, ...]:
        """Return the foci, most suspicious first. `at_least_one` outlines the peak though it is under the bar."""
        peak = float(self.suspicion.max())
        if not np.isfinite(peak):
            return ()
        level = min(self.outline_level, broad_suspicion(self.suspicion)) if at_least_one else self.outline_level
        labels, count = ndimage.label(self.suspicion >= level, TOUCHING)
        peaks = np.full(count, -np.inf)
        np.maximum.at(peaks, labels[labels > 0] - 1, self.suspicion[labels > 0])
        kept = min(max(int((peaks > self.bar).sum()), at_least_one), MOST_FOCI)
        places = ndimage.find_objects(labels)
        return tuple(
            self._focus(labels[places[index]] == index + 1, places[index], float(peaks[index]), mpp)
            for index in np.argsort(-peaks, kind="stable")[:kept]
        )

    def _focus(self, inside: NDArray[np.bool_], place: tuple[slice, slice], peak: float, mpp: float) -> Focus:
        rows, cols = place
        step_px = self.grid.step_px
        height, width = np.multiply(inside.shape, step_px).tolist()
        box = Box(self.grid.x + cols.start * step_px, self.grid.y + rows.start * step_px, width, height)
        outline = outline_of(inside, box)
        corners = shapely.get_coordinates(outline.convex_hull)
        length_px = np.linalg.norm(corners[:, None] - corners, axis=-1).max()
        return Focus(
            x=round(box.x),
            y=round(box.y),
            width=round(width),
            height=round(height),
            area_mm2=float(self.tissue[place][inside].sum() * (step_px * mpp / 1000) ** 2),
            length_mm=float(length_px * mpp / 1000),
            suspicion=peak,
            outline_wkt=shapely.to_wkt(outline, rounding_precision=1),
        )
