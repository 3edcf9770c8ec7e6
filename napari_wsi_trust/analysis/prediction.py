"""What the network makes of the tiles examined so far. Any calibration can be tried on it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_wsi_trust.model import screening
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.nn.mecformer.network import Decoding
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.branch import gated_evidence
from napari_wsi_trust.verdict.measurements import Measurements, Opinion
from napari_wsi_trust.verdict.rules import Case, Verdict, judge

#: How many of the most suspicious places decide a screen. Few, so that the smallest focus is not diluted.
KEY_INSTANCES = 3


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The decoder's and the branches' raw figures, and the measurements of the slide."""

    decoding: Decoding
    #: Each magnification's head, on the slide.
    scores: Sequence[Tensor]
    measured: Measurements
    #: Whether nothing is left to examine.
    is_last: bool = True
    #: Whether no tissue is left to examine around the first focus.
    is_outlined: bool = True

    def views(self, task: Task) -> list[Tensor]:
        """Return each magnification's evidence."""
        tiles = self.measured.tissue_tiles
        return [slide_evidence(task, index, scores, tiles) for index, scores in enumerate(self.scores)]

    def fused(self, task: Task) -> Tensor:
        """Return the evidence of all magnifications together."""
        return dirichlet.fuse(self.views(task))

    def logits(self, task: Task) -> Tensor:
        """Return the decoder's log-likelihoods. A screen's findings must first overcome the bar."""
        logits = self.decoding.log_likelihoods.double().clone()
        if task.screens:
            logits[task.negative_indices] += task.earned_at(-1).bar(self.measured.tissue_tiles) / screening.SOFTENING
        return logits

    def probabilities(self, task: Task) -> Tensor:
        """Return the decoder's calibrated probabilities."""
        return (self.logits(task) / task.calibration.temperature).softmax(0)

    def fusion_probabilities(self, task: Task) -> Tensor:
        """Return the fusion's calibrated probabilities."""
        return (self.fused(task).log1p() / task.calibration.fusion_temperature).softmax(0)

    def opinion(self, task: Task) -> Opinion:
        """Return the decoder's term, and how sure decoder and fusion are of it."""
        probabilities = self.probabilities(task)
        best = int(probabilities.argmax())
        conflicts = [float(dirichlet.conflict(*pair)) for pair in itertools.combinations(self.views(task), 2)]
        return Opinion(
            term=task.terms[best],
            confidence=min(float(probabilities[best]), float(self.fusion_probabilities(task)[best])),
            conflict=max(conflicts, default=0.0),
        )

    def verdict(self, task: Task, site: str) -> Verdict:
        """Judge it, for a slide from this lab."""
        return judge(Case(task, site, self.opinion(task), self.measured))


def slide_evidence(task: Task, magnification: int, scores: Tensor, tissue_tiles: float) -> Tensor:
    """Return one magnification's evidence for the slide, discounted by what it earned on held-out cases."""
    earned = task.earned_at(magnification)
    if task.screens:
        evidence = screening.screened_evidence(scores, task.negative_indices, earned.bar(tissue_tiles))
    else:
        evidence = gated_evidence(scores)
    return dirichlet.discounted(evidence, earned.reliability)


def shown_evidence(task: Task, magnification: int, scores: Tensor, tissue_tiles: float) -> Tensor:
    """Return the evidence of a single place. In a screen, tissue between a focus's edge and the bar is unclear."""
    if not task.screens:
        return gated_evidence(scores)
    earned = task.earned_at(magnification)
    midway = (earned.outline_level(tissue_tiles) + earned.bar(tissue_tiles)) / 2
    return screening.screened_evidence(scores, task.negative_indices, midway)


def named(names: Sequence[str], values: torch.Tensor) -> dict[str, float]:
    """Return the values by name."""
    return dict(zip(names, values.tolist(), strict=True))
