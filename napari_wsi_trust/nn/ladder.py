"""A model's magnifications."""

import itertools
import math
from dataclasses import dataclass

from napari_wsi_trust.errors import TrustError

# Each divides the encoder's 16 tokens a side, so that a cell is whole tokens.
ZOOM_STEPS = (2, 4, 8)


@dataclass(frozen=True)
class Ladder:
    """Scales in µm/px, coarsest first. A cell at one rung is a field at the next."""

    mpps: tuple[float, ...]

    def __post_init__(self) -> None:
        has_whole_steps = all(
            fine > 0 and any(math.isclose(coarse, fine * step) for step in ZOOM_STEPS)
            for coarse, fine in itertools.pairwise(self.mpps)
        )
        if len(self.mpps) < 2 or not has_whole_steps:
            raise TrustError(
                "A ladder needs two or more scales in µm/px, each 2, 4 or 8 times finer than the last, such as 4,1."
            )

    @property
    def cells_per_side(self) -> tuple[int, ...]:
        """For each rung. The finest has no rung below it, and repeats the last step."""
        steps = [round(coarse / fine) for coarse, fine in itertools.pairwise(self.mpps)]
        return (*steps, steps[-1])

    def rungs_resolved(self, mpp: float) -> int:
        """How many rungs an image at this scale holds the detail for."""
        return sum(mpp <= 2 * rung for rung in self.mpps)
