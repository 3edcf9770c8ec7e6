"""How the analysis of one labelled case ended."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.model.task import Task
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.plan import site_of

Shares = NDArray[np.floating]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A case, its true term, and the verdict on it."""

    sample: Sample
    #: Index of the true term, or -1 if the task does not have it.
    truth: int
    #: The term that was named.
    term: str
    status: Status
    confidence: float
    #: The decoder's, calibrated.
    probabilities: Shares
    #: Each magnification's, and last their fusion's.
    view_probabilities: list[Shares]
    router_weights: Shares

    @property
    def is_wrong(self) -> bool:
        """Whether another term than the true one was named."""
        return self.term != self.sample.term


def outcome_of(replay: Replay, task: Task) -> Outcome:
    """Return how a case ends. One that was not examined to its end counts as sent for review."""
    truth = replay.sample.term
    last = replay.predictions[-1]
    end = replay.end(task)
    prediction, verdict = end or (last, last.verdict(task, site_of(replay.sample)))
    views = (*prediction.views(task), prediction.fused(task))
    return Outcome(
        sample=replay.sample,
        truth=task.terms.index(truth) if truth in task.terms else -1,
        term=verdict.term,
        status=verdict.status if end else Status.REVIEW,
        confidence=verdict.case.opinion.confidence,
        probabilities=prediction.probabilities(task).numpy(),
        view_probabilities=[dirichlet.probabilities(view.double()).numpy() for view in views],
        router_weights=prediction.decoding.router_weights.numpy(),
    )
