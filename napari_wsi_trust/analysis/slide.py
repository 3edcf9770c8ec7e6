"""One slide under one task: down the ladder, and then ever further."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from napari_wsi_trust.analysis.magnification import MagnificationPass
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.network import FamiliarityScores, decoded_tiles
from napari_wsi_trust.model.task import Supervision
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.nn.trusted.selection import in_attention_order, select_patches
from napari_wsi_trust.result.types import Findings, Focus, SlideRecord
from napari_wsi_trust.verdict.foci import SuspicionMap, broad_suspicion
from napari_wsi_trust.verdict.measurements import Measurements

#: The trusted paper's number of patches.
PATCH_COUNT = 10
SAMPLE_TILES = 16
#: One term holds for all of an image this small, which is not true of a whole slide.
LARGEST_TILE_UM = 1000


class SlideAnalysis:
    """The passes of every magnification over one slide, and the order in which they examine it."""

    def __init__(self, model: Model, tiling: Tiling, task_index: int | None) -> None:
        """Without a task the most familiar one is taken."""
        self._model = model
        self._tiling = tiling
        self.focal_planes = tiling.slide.focal_planes
        self._task_was_guessed = task_index is None and len(model.config.tasks) > 1
        self._tissue_tiles = float(tiling.sources[-1].tile_tissue.sum())
        if self._task_was_guessed:
            task_index = int(model.network.familiarity.organ_shares(*self._sample_features).argmax())
        self.task_index = task_index or 0
        self._task = model.config.tasks[self.task_index]
        self.passes: list[MagnificationPass] = []
        for index, (source, mpp) in enumerate(zip(tiling.sources, tiling.ladder.mpps, strict=True)):
            above = self.passes[-1] if self.passes else None
            self.passes.append(MagnificationPass(model, index, self.task_index, source, mpp, above, self._tissue_tiles))

    def steps(self) -> Iterator[MagnificationPass | Prediction]:
        """Survey all tissue, then examine 10, 20, 40... tiles at each higher power, and predict after each round.

        A pass is yielded after each batch of its tiles.
        """
        survey, *zooms = self.passes
        yield from _examine(survey, np.flatnonzero(survey.waiting()).tolist())
        for doublings in itertools.count():
            for zoom in zooms:
                yield from _examine(zoom, self._next_tiles(zoom)[: PATCH_COUNT * 2**doublings - len(zoom.examined)])
            has_more = any(zoom.waiting().any() for zoom in zooms)
            if self.passes[-1].examined:
                yield self._prediction(is_last=not has_more)
            elif not has_more:
                raise self._tiling.undecodable()
            if not has_more:
                return

    def findings(self) -> Findings:
        """Return the maps and patches as they stand."""
        zooms = self.passes[1:] or self.passes
        return Findings(
            slide=self._record,
            magnifications=tuple(each.magnification() for each in self.passes if each.examined),
            patches=tuple(patch for each in zooms if each.examined for patch in each.patches(PATCH_COUNT)),
            negative_terms=self._task.negatives,
        )

    def foci(self, *, at_least_one: bool) -> tuple[Focus, ...]:
        """Return the suspicious foci at high power."""
        return self._suspicion_map().foci(self._tiling.mpp, at_least_one=at_least_one)

    @cached_property
    def _record(self) -> SlideRecord:
        return self._tiling.record()

    @cached_property
    def _sample(self) -> list[int]:
        """A fair sample of the finest tiles. The most attended ones are the least typical."""
        finest = self._tiling.sources[-1]
        if readable := finest.embed(_spread_evenly(finest.tile_tissue)):
            return readable
        unread = finest.tile_tissue.copy()
        unread.flat[list(finest.unreadable)] = 0
        if unread.any() and (readable := finest.embed(_spread_evenly(unread))):
            return readable
        raise self._tiling.undecodable()

    @cached_property
    def _sample_features(self) -> tuple[torch.Tensor, torch.Tensor]:
        squares, _, tissue = self._tiling.sources[-1].gathered(self._sample)
        return tissue_mean(self._model.network.standardised(squares, -1), tissue), tissue.mean(-1)

    def _suspicion_map(self) -> SuspicionMap:
        finest = self.passes[-1]
        earned = self._task.earned_at(-1)
        return SuspicionMap(
            grid=finest.source.square_grid,
            suspicion=finest.suspicion,
            tissue=finest.source.square_tissue,
            bar=earned.bar(self._tissue_tiles),
            outline_level=earned.outline_level(self._tissue_tiles),
        )

    def _distance_to_open_focus(self) -> NDArray[np.float64] | None:
        """Return each finest tile's distance from the first focus, while tissue beside that is still unseen."""
        finest = self.passes[-1]
        focus = self._suspicion_map().first_focus()
        if focus is None:
            return None
        rows, cols = finest.source.grid.shape
        side = finest.source.squares_per_side
        touched = ndimage.binary_dilation(focus, np.ones((3, 3))).reshape(rows, side, cols, side).any((1, 3))
        return np.asarray(ndimage.distance_transform_edt(~touched)) if (touched & finest.waiting()).any() else None

    def _next_tiles(self, zoom: MagnificationPass) -> list[int]:
        """First the NMS-PS picks. Then what lies around the first focus, and otherwise the most attended."""
        assert zoom.above is not None
        waiting = zoom.waiting()
        by_attention = in_attention_order(zoom.above.heat, waiting)
        if not zoom.examined:
            picks = select_patches(zoom.above.heat, zoom.well_filled(waiting), PATCH_COUNT)
            return list(dict.fromkeys(picks + by_attention))
        if zoom is self.passes[-1] and (distance := self._distance_to_open_focus()) is not None:
            return sorted(by_attention, key=lambda tile: distance.flat[tile])
        return by_attention

    def _prediction(self, *, is_last: bool) -> Prediction:
        return Prediction(
            decoding=self._model.network.decode(self._decoded_features(), self.task_index),
            scores=[each.scores for each in self.passes],
            measured=self._measurements(),
            is_last=is_last,
            is_outlined=self._distance_to_open_focus() is None,
        )

    def _decoded_features(self) -> torch.Tensor:
        finest = self.passes[-1]
        if self._task.screens:
            return finest.key_instances()
        # In slide order: the Nyström encoder depends on the order, and the order of looking must not matter.
        order = torch.from_numpy(np.argsort(finest.examined))
        order = order[substantial(finest.seen.area[order])]
        attention = torch.from_numpy(finest.tile_heat().ravel()[finest.examined])[order]
        return finest.seen.features[order][decoded_tiles(self._task, attention)]

    def _measurements(self) -> Measurements:
        finest = self.passes[-1]
        tiling = self._tiling
        trained_on = self._model.config.trained_on
        sample = finest.source.embedded(self._sample).values()
        longest_um = max(tiling.slide.bounds.width, tiling.slide.bounds.height) * tiling.mpp
        return Measurements(
            inputs=Supervision.TILES if longest_um <= LARGEST_TILE_UM else Supervision.SLIDES,
            task_was_guessed=self._task_was_guessed,
            features_are_remade=isinstance(trained_on, FeatureKind) and trained_on.spec is None,
            **self._familiarity,
            other_stain_share=float(np.median([tile.other_stain_share for tile in sample])),
            sample_sharpness=np.array([tile.sharpness for tile in sample], np.float32),
            tissue_tiles=self._tissue_tiles,
            coverage=finest.coverage,
            sharpness=finest.seen.sharpness[substantial(finest.seen.area)].numpy(),
            peak_suspicion=float(finest.suspicion.max()) if self._task.negatives else None,
            broad_suspicion=broad_suspicion(finest.suspicion) if self._task.negatives else None,
            scan_is_too_coarse=tiling.ladder.resolved_count(tiling.mpp) < len(self.passes),
            has_unreadable_parts=bool(tiling.mask.damage) or any(source.met_damage for source in tiling.sources),
            left_out_share=tiling.left_out_share,
            under_ink_mm2=tiling.under_ink_mm2,
            widest_ink_um=tiling.widest_ink_um,
        )

    @cached_property
    def _familiarity(self) -> FamiliarityScores:
        return self._model.network.familiarity_of(*self._sample_features, self.task_index, self._task.supervision)


def _examine(each: MagnificationPass, tiles: list[int]) -> Iterator[MagnificationPass]:
    for batch in each.source.batches(tiles):
        each.examine(batch)
        yield each
    each.weigh()


def _spread_evenly(tissue: NDArray[np.float32]) -> list[int]:
    """Return tiles at even steps of the tissue's area. Slivers are left out, as their features are mostly glass."""
    area = tissue.ravel() * substantial(torch.from_numpy(tissue.ravel())).numpy()
    marks = (np.arange(SAMPLE_TILES) + 0.5) * area.sum() / SAMPLE_TILES
    return list(np.unique(np.searchsorted(area.cumsum(), marks)).tolist())
