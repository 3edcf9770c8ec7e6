"""All that the rules know of an analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.model.task import Supervision


@dataclass(frozen=True, kw_only=True)
class Opinion:
    """What the network says, once a task's calibration applies."""

    term: str
    #: The lower of the decoder's and the fusion's probability for `term`.
    confidence: float
    conflict: float


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What was measured of the slide. No limit or threshold has touched it, so any can be tried on it."""

    inputs: Supervision = Supervision.SLIDES
    task_was_guessed: bool = False
    #: The model learnt from another tool's features, and these were made here.
    features_are_remade: bool = False

    # Of a fair sample of the tissue.
    #: The share that looks like the task's organ, over what chance would give.
    organ_over_chance: float
    #: To the task's training tiles, from about 0 to 1. Always 1 for a task learnt from slides alone.
    likeness: float
    distance: float
    other_stain_share: float = 0.0
    sample_sharpness: NDArray[np.float32]

    # At the finest magnification.
    #: The tissue's area, in whole tiles.
    tissue_tiles: float
    coverage: float = 1.0
    #: Of each examined tile that has enough tissue to judge.
    sharpness: NDArray[np.float32]
    #: Of the most suspicious place. None where the task has no negative term.
    peak_suspicion: float | None = None
    #: What the most suspicious tenth of the examined tissue exceeds.
    broad_suspicion: float | None = None

    scan_is_too_coarse: bool = False
    has_unreadable_parts: bool = False
    #: Of the slide's tissue, by the user's choice. `coverage` is of the rest.
    left_out_share: float = 0.0
    under_ink_mm2: float = 0.0
    #: The diameter of the largest circle of tissue that ink hides.
    widest_ink_um: float = 0.0
