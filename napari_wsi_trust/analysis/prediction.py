"""What the network makes of the tiles examined so far, before any limit or calibration applies."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from torch import Tensor

from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.network import decoded_tiles
from napari_wsi_trust.nn.mecformer.network import Decoding
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.pooling import substantial
from napari_wsi_trust.slide.tissue.sharpness import NO_DETAIL
from napari_wsi_trust.verdict.foci import CLEAR_FINDING, groups, standing_out, suspicious
from napari_wsi_trust.verdict.rules import Observations


class FinestTiles(NamedTuple):
    """In slide order: the Nyström encoder depends on the order, and the order of looking must not matter."""

    features: Tensor
    #: As `features`, but with the squares weighed by attention.
    attended: Tensor
    #: [tiles, squares, terms]: of the window around each square.
    window_evidence: Tensor
    area: Tensor
    attention: Tensor
    sharpness: Tensor
    other_stain_share: Tensor
    #: [tiles, 2]: row and column on the slide. None where that is not known.
    places: NDArray[np.intp] | None


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    task_was_guessed: bool
    #: At the finest magnification.
    tissue_tiles: int
    coverage: float = 1
    is_last_look: bool = True
    features_are_remade: bool = False
    scan_is_too_coarse: bool = False
    has_unreadable_parts: bool = False
    left_out_share: float = 0.0
    #: The side of a finest tile, where it is known.
    tile_mm: float | None = None


@dataclass(frozen=True, kw_only=True)
class Prediction:
    decoding: Decoding
    #: Each magnification's evidence.
    views: Sequence[Tensor]
    organ_over_chance: float
    likeness: float
    distance: float
    other_stain_share: float
    # Of the tiles with enough tissue to judge.
    area: Tensor
    sharpness: Tensor
    # Of every tile, each on its own, so that neither attention nor the low power can hide a focus.
    finding_log_odds: Tensor | None
    broadest_finding_tiles: int
    places: NDArray[np.intp] | None
    examined_tiles: int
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
            likeness=self.likeness,
            distance=self.distance,
            other_stain_share=self.other_stain_share,
            coverage=self.circumstances.coverage,
            examined_tiles=self.examined_tiles,
            tissue_tiles=self.circumstances.tissue_tiles,
            blurred_share=float(self.area[self.sharpness < task.limits.least_sharpness].sum() / self.area.sum()),
            has_illegible_tile=bool(self.sharpness.min() < NO_DETAIL + (task.limits.least_sharpness - NO_DETAIL) / 3),
            foci=self._foci(task),
            broadest_finding_tiles=self.broadest_finding_tiles,
            scan_is_too_coarse=self.circumstances.scan_is_too_coarse,
            has_unreadable_parts=self.circumstances.has_unreadable_parts,
            left_out_share=self.circumstances.left_out_share,
        )

    def largest_focus_mm(self, task: Task) -> float | None:
        """Between the centres of a focus's farthest tiles, and half a tile beyond each."""
        is_suspicious = self._suspicious(task)
        tile_mm = self.circumstances.tile_mm
        if is_suspicious is None or self.places is None or tile_mm is None:
            return None
        foci = groups(self.places[is_suspicious])
        hulls = (shapely.get_coordinates(shapely.multipoints(focus).convex_hull) for focus in foci)
        return max((float(pdist(hull).max(initial=0) + 1) * tile_mm for hull in hulls), default=0.0)

    def _foci(self, task: Task) -> tuple[int, ...]:
        is_suspicious = self._suspicious(task)
        if is_suspicious is None or not is_suspicious.any():
            return ()
        if self.places is None:
            return (int(is_suspicious.sum()),)
        return tuple(map(len, groups(self.places[is_suspicious])))

    def _suspicious(self, task: Task) -> NDArray[np.bool_] | None:
        if task.limits.focus is None or self.finding_log_odds is None:
            return None
        tiles = self.circumstances.tissue_tiles
        from_slides = task.learnt_from_slides
        return suspicious(self.finding_log_odds, task.limits.focus, tiles, learnt_from_slides=from_slides).numpy()


def predict(
    model: Model, task_index: int, views: Sequence[Tensor], finest: FinestTiles, circumstances: Circumstances
) -> Prediction:
    network = model.network
    task = model.config.tasks[task_index]
    is_judged = substantial(finest.area)
    features = finest.features[is_judged]
    area = finest.area[is_judged]

    def decode(tiles: Tensor, attention: Tensor) -> Decoding:
        return network.mecformer.decode(tiles[decoded_tiles(task, attention)] @ network.sphering, task_index)

    decoding = decode(features, finest.attention[is_judged])
    log_odds = None
    broadest_tiles = 0
    if negatives := task.negative_indices:
        log_odds = dirichlet.finding_log_odds(finest.window_evidence, negatives).amax(-1)
        if not task.learnt_from_slides and finest.places is not None:
            # This decoder weighs all of its tiles alike, so a small focus must be shown to it alone.
            in_focus = standing_out(log_odds, circumstances.tissue_tiles)
            if in_focus.any() and int(decoding.log_likelihoods.argmax()) in negatives:
                decoding = decode(finest.attended[in_focus], finest.attention[in_focus])
            whole = dirichlet.finding_log_odds(network.branches[-1].evidence(features, task_index), negatives)
            clear = finest.places[is_judged.numpy()][(whole > CLEAR_FINDING).numpy()]
            broadest_tiles = max(map(len, groups(clear)), default=0)
    organ_shares = network.familiarity.organ_shares(features, area)
    compared = features.mean(0, keepdim=True) if task.learnt_from_slides else features
    likeness = 1.0
    if network.likeness and not task.learnt_from_slides:
        telling = area * network.branches[-1].gate(features, task_index).clamp_min(1e-6)
        likeness = float(telling @ network.likeness(features, task_index) / telling.sum())
    return Prediction(
        decoding=decoding,
        views=views,
        organ_over_chance=float(organ_shares[task_index] / organ_shares.mean()),
        likeness=likeness,
        distance=float(torch.median(network.familiarity.distances(compared, task_index))),
        other_stain_share=float(torch.median(finest.other_stain_share[is_judged])),
        area=area,
        sharpness=finest.sharpness[is_judged],
        finding_log_odds=log_odds,
        broadest_finding_tiles=broadest_tiles,
        places=finest.places,
        examined_tiles=len(finest.area),
        circumstances=circumstances,
    )
