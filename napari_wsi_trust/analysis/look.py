"""What the network makes of the fields examined so far, before any limit or calibration applies."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import pdist
from torch import Tensor

from napari_wsi_trust.analysis.verdict import Observations, suspicion_threshold
from napari_wsi_trust.nn import evidence as dirichlet
from napari_wsi_trust.nn.config import Task
from napari_wsi_trust.nn.mecformer import Decoding
from napari_wsi_trust.nn.model import Model
from napari_wsi_trust.nn.network import decoded_fields
from napari_wsi_trust.nn.pooling import substantial


class FinestFields(NamedTuple):
    """In slide order: the Nyström encoder depends on the order, and the order of looking must not matter."""

    features: Tensor
    area: Tensor
    attention: Tensor
    sharpness: Tensor
    #: [fields, 2]: row and column on the slide. None where that is not known.
    places: NDArray[np.intp] | None


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    task_was_guessed: bool
    #: At the finest magnification.
    tissue_fields: int
    coverage: float = 1
    is_last_look: bool = True
    features_are_remade: bool = False
    scan_is_too_coarse: bool = False
    has_unreadable_parts: bool = False
    left_out_share: float = 0.0
    #: The side of a finest field, where it is known.
    field_mm: float | None = None


@dataclass(frozen=True, kw_only=True)
class Look:
    decoding: Decoding
    #: Each magnification's evidence.
    views: Sequence[Tensor]
    organ_over_chance: float
    distance: float
    # Of the fields with enough tissue to judge.
    area: Tensor
    sharpness: Tensor
    # Of every field, each on its own, so that neither attention nor the low power can hide a focus.
    finding_log_odds: Tensor | None
    places: NDArray[np.intp] | None
    examined_fields: int
    circumstances: Circumstances

    @property
    def fused(self) -> Tensor:
        return dirichlet.fuse(self.views)

    def probabilities(self, task: Task) -> Tensor:
        return (self.decoding.log_likelihoods.double() / task.calibration.temperature).softmax(0)

    def observations(self, task: Task, *, site_is_new: bool = False) -> Observations:
        probabilities = self.probabilities(task)
        of_fusion = (self.fused.log1p() / task.calibration.fusion_temperature).softmax(0)
        best = int(probabilities.argmax())
        conflicts = (float(dirichlet.conflict(*pair)) for pair in itertools.combinations(self.views, 2))
        return Observations(
            term=task.terms[best],
            confidence=min(float(probabilities[best]), float(of_fusion[best])),
            conflict=max(conflicts, default=0.0),
            task_was_guessed=self.circumstances.task_was_guessed,
            site_is_new=site_is_new,
            features_are_remade=self.circumstances.features_are_remade,
            organ_over_chance=self.organ_over_chance,
            distance=self.distance,
            coverage=self.circumstances.coverage,
            examined_fields=self.examined_fields,
            tissue_fields=self.circumstances.tissue_fields,
            blurred_share=float(self.area[self.sharpness < task.limits.least_sharpness].sum() / self.area.sum()),
            foci=self._foci(task),
            scan_is_too_coarse=self.circumstances.scan_is_too_coarse,
            has_unreadable_parts=self.circumstances.has_unreadable_parts,
            left_out_share=self.circumstances.left_out_share,
        )

    def largest_focus_mm(self, task: Task) -> float | None:
        """Between the centres of a focus's farthest fields, and half a field beyond each."""
        is_suspicious, field_mm = self._suspicious(task), self.circumstances.field_mm
        if is_suspicious is None or self.places is None or field_mm is None:
            return None
        groups = _groups(self.places[is_suspicious])
        hulls = (shapely.get_coordinates(shapely.multipoints(group).convex_hull) for group in groups)
        return max((float(pdist(hull).max(initial=0) + 1) * field_mm for hull in hulls), default=0.0)

    def _foci(self, task: Task) -> tuple[int, ...]:
        is_suspicious = self._suspicious(task)
        if is_suspicious is None or not is_suspicious.any():
            return ()
        if self.places is None:
            return (int(is_suspicious.sum()),)
        return tuple(map(len, _groups(self.places[is_suspicious])))

    def _suspicious(self, task: Task) -> NDArray[np.bool_] | None:
        if task.limits.focus is None or self.finding_log_odds is None:
            return None
        threshold = suspicion_threshold(task.limits.focus, self.circumstances.tissue_fields)
        return (self.finding_log_odds > threshold).numpy()


def _groups(places: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The places, split into groups that touch at a side or a corner."""
    marked = np.zeros(places.max(0, initial=0) + 1, bool)
    marked[tuple(places.T)] = True
    groups, _ = ndimage.label(marked, np.ones((3, 3)))
    return [np.stack(indices, axis=1) for indices in ndimage.value_indices(groups, ignore_value=0).values()]


def take_look(
    model: Model, task_index: int, views: Sequence[Tensor], finest: FinestFields, circumstances: Circumstances
) -> Look:
    network, task = model.network, model.config.tasks[task_index]
    is_judged = substantial(finest.area)
    features, area = finest.features[is_judged], finest.area[is_judged]
    decoded = features[decoded_fields(task, finest.attention[is_judged])]
    organ_shares = network.familiarity.organ_shares(features, area)
    compared = features.mean(0, keepdim=True) if task.learnt_from_slides else features
    log_odds = None
    if task.negatives:
        evidence = network.branches[-1].evidence(finest.features, task_index)
        log_odds = dirichlet.finding_log_odds(evidence, task.negative_indices)
    return Look(
        decoding=network.mecformer.decode(decoded @ network.sphering, task_index),
        views=views,
        organ_over_chance=float(organ_shares[task_index] / organ_shares.mean()),
        distance=float(torch.median(network.familiarity.distances(compared, task_index))),
        area=area,
        sharpness=finest.sharpness[is_judged],
        finding_log_odds=log_odds,
        places=finest.places,
        examined_fields=len(finest.area),
        circumstances=circumstances,
    )
