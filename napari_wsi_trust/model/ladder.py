"""A model's magnifications."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from napari_wsi_trust.errors import TrustError

# Each divides the usual sides of a field, so that a cell is whole pixels.
ZOOM_STEPS = (2, 4, 8)

#: Scales in µm/px, or the trusted paper's: the whole slide in one field, and then each of its tokens.
LadderSetting = tuple[float, ...] | Literal["thumbnail"]


def parse_ladder(text: str) -> LadderSetting:
    if text == "thumbnail":
        return "thumbnail"
    try:
        mpps = tuple(float(part) for part in text.split(","))
    except ValueError:
        mpps = (math.nan,)
    has_whole_steps = all(
        any(math.isclose(coarse, fine * step) for step in ZOOM_STEPS) for coarse, fine in itertools.pairwise(mpps)
    )
    if not (has_whole_steps and 0 < mpps[-1] < math.inf):
        raise TrustError(
            "A ladder is `thumbnail`, or scales in µm/px, each 2, 4 or 8 times finer than the last, such as 4,1."
        )
    return mpps


@dataclass(frozen=True)
class Ladder:
    """Scales in µm/px, coarsest first. A cell at one rung is a field at the next."""

    mpps: tuple[float, ...]

    @property
    def cells_per_side(self) -> tuple[int, ...]:
        """For each rung. The finest has no rung below it, and repeats the last step. A lone rung has whole fields."""
        steps = [round(coarse / fine) for coarse, fine in itertools.pairwise(self.mpps)]
        return (*steps, steps[-1]) if steps else (1,)

    def rungs_resolved(self, mpp: float) -> int:
        """How many rungs an image at this scale holds the detail for."""
        return sum(mpp <= 2 * rung for rung in self.mpps)
