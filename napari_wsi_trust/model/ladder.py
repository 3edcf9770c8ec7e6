"""A model's magnifications."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from napari_wsi_trust.errors import TrustError

# Each divides the usual sides of a tile, so that a square is whole pixels.
ZOOM_STEPS = (2, 4, 8)

#: Scales in µm/px, or the trusted paper's: the whole slide in one tile, and then each of its tokens.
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
    """Scales in µm/px, coarsest first. A square at one magnification is a tile at the next."""

    mpps: tuple[float, ...]

    @property
    def squares_per_side(self) -> tuple[int, ...]:
        """For each magnification. The finest repeats the last step, and a lone one has whole tiles."""
        steps = [round(coarse / fine) for coarse, fine in itertools.pairwise(self.mpps)]
        return (*steps, steps[-1]) if steps else (1,)

    def resolved_count(self, mpp: float) -> int:
        """How many magnifications an image at this scale holds the detail for."""
        return sum(mpp <= 2 * magnification for magnification in self.mpps)
