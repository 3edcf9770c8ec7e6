"""How the analysis of one labelled case ended."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.model.config import Task
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.cohort.sample import Sample

Shares = NDArray[np.floating]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    sample: Sample
    #: Index of the true term.
    truth: int
    status: Status
    confidence: float
    #: The decoder's, calibrated.
    probabilities: Shares
    #: Each magnification's, and last their fusion's.
    view_probabilities: list[Shares]
    router_weights: Shares

    @property
    def is_wrong(self) -> bool:
        return int(self.probabilities.argmax()) != self.truth


def outcome_of(replay: Replay, task: Task) -> Outcome:
    """A case that was not examined to its end counts as sent for review."""
    index, status = replay.end(task) or (-1, Status.REVIEW)
    look = replay.looks[index]
    return Outcome(
        sample=replay.sample,
        truth=task.terms.index(replay.sample.term or ""),
        status=status,
        confidence=look.observations(task).confidence,
        probabilities=look.probabilities(task).numpy(),
        view_probabilities=[dirichlet.probabilities(view.double()).numpy() for view in (*look.views, look.fused)],
        router_weights=look.decoding.router_weights.numpy(),
    )
