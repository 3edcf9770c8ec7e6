"""From what the rungs have seen to a result: fuse, decode, measure, judge."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_wsi_trust.analysis.rung import Rung
from napari_wsi_trust.analysis.verdict import Observations, judge, suspicion_threshold
from napari_wsi_trust.nn import evidence as dirichlet
from napari_wsi_trust.nn.config import Task
from napari_wsi_trust.nn.model import Model
from napari_wsi_trust.nn.pooling import substantial
from napari_wsi_trust.result.types import Findings, Result, SlideRecord


@dataclass(frozen=True, kw_only=True)
class Case:
    """One slide under one task. Only its rungs change as the analysis goes on."""

    model: Model
    device_name: str
    slide: SlideRecord
    overview_is_damaged: bool
    task: int
    task_was_guessed: bool
    rungs: Sequence[Rung]

    def findings(self) -> Findings:
        return Findings(
            slide=self.slide,
            magnifications=tuple(rung.magnification() for rung in self.rungs if rung.examined),
            patches=tuple(patch for rung in self.rungs for patch in rung.patches()),
        )

    def conclude(self, seconds: float) -> Result:
        """A provisional result from all that has been examined."""
        network, task, finest = self.model.network, self.model.config.tasks[self.task], self.rungs[-1]
        views = [rung.evidence for rung in self.rungs]
        fused = dirichlet.fuse(views)
        conflict = max(float(dirichlet.conflict(*pair)) for pair in itertools.combinations(views, 2))

        # In slide order: the Nyström encoder depends on the order, and the order of looking must not matter.
        order = torch.tensor(finest.examined).argsort()
        judged = order[substantial(finest.seen.area)[order]]
        features, area = finest.seen.features[judged], finest.seen.area[judged]
        decoding = network.mecformer.decode(features, self.task)
        temperature = task.calibration.temperature if task.calibration else 1
        probabilities = (decoding.log_likelihoods.double() / temperature).softmax(0)
        best = int(probabilities.argmax())

        sharpness = torch.tensor([finest.source.embedded[field].sharpness for field in finest.examined])[judged]
        organ_shares = network.familiarity.organ_shares(features, area)
        observations = Observations(
            term=task.terms[best],
            confidence=min(float(probabilities[best]), float(dirichlet.probabilities(fused)[best])),
            conflict=conflict,
            task_was_guessed=self.task_was_guessed,
            organ_over_chance=float(organ_shares[self.task] / organ_shares.mean()),
            distance=float(network.familiarity.distances(features, self.task).median()),
            coverage=finest.coverage,
            examined_fields=len(finest.examined),
            blurred_share=float(area[sharpness < task.limits.least_sharpness].sum() / area.sum()),
            foci=_suspicious_foci(task, finest),
            scan_is_too_coarse=self.model.ladder.rungs_resolved(self.slide.mpp) < len(self.rungs),
            has_unreadable_parts=self.overview_is_damaged or any(rung.source.unreadable for rung in self.rungs),
        )
        status, reasons = judge(task, observations)
        task_names = [each.name for each in self.model.config.tasks]
        return Result(
            **vars(self.findings()),
            task=task.name,
            task_was_guessed=self.task_was_guessed,
            term=observations.term,
            negative_terms=task.negatives,
            status=status,
            reasons=reasons,
            probabilities=_named(task.terms, probabilities),
            belief=_named(task.terms, dirichlet.belief(fused)),
            uncertainty=float(dirichlet.uncertainty(fused)),
            conflict=conflict,
            router_weights=_named(task_names, decoding.router_weights),
            assigned_weights=_named(task_names, decoding.assigned_weights),
            provisional=True,
            seconds=seconds,
            model=self.model.name,
            model_digest=self.model.digest,
            device=self.device_name,
            version=version("napari-wsi-trust"),
        )


def _suspicious_foci(task: Task, finest: Rung) -> tuple[int, ...]:
    """From each field's own evidence, so neither attention nor the low power can hide a focus."""
    if task.limits.focus is None:
        return ()
    threshold = suspicion_threshold(task.limits.focus, int(np.count_nonzero(finest.source.field_tissue)))
    suspicious = np.zeros(finest.source.grid.shape, bool)
    log_odds = dirichlet.finding_log_odds(finest.field_evidence(), task.negative_indices)
    suspicious.ravel()[finest.examined] = (log_odds > threshold).numpy()
    groups, _ = ndimage.label(suspicious, np.ones((3, 3)))
    return tuple(np.bincount(groups.ravel())[1:].tolist())


def _named(names: Sequence[str], values: Tensor) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
