"""One slide under one task: down the ladder, and then ever further."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from napari_wsi_trust.analysis.magnification import MagnificationPass
from napari_wsi_trust.analysis.prediction import Circumstances, Prediction, predict
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted.pooling import tissue_mean
from napari_wsi_trust.nn.trusted.selection import in_attention_order, select_patches
from napari_wsi_trust.result.types import Findings, SlideRecord

PATCH_COUNT = 10
GUESS_TILES = 8


class SlideAnalysis:
    def __init__(self, model: Model, tissue: Tiling, task: int | None) -> None:
        """Without a task the most familiar one is taken."""
        self._model = model
        self._tissue = tissue
        self._task_was_guessed = task is None and len(model.config.tasks) > 1
        self.task = _most_familiar_task(model, tissue.sources[-1]) if self._task_was_guessed else task or 0
        self.magnifications: list[MagnificationPass] = []
        for index, (source, mpp) in enumerate(zip(tissue.sources, tissue.ladder.mpps, strict=True)):
            self.magnifications.append(
                MagnificationPass(
                    model, index, self.task, source, mpp, self.magnifications[-1] if self.magnifications else None
                )
            )

    def steps(self) -> Iterator[MagnificationPass | Prediction]:
        """Survey all tissue, then examine 10, 20, 40... tiles at each higher power, and predict after each round.

        A magnification is yielded after each batch of its tiles.
        """
        survey, *zooms = self.magnifications
        yield from _examine(survey, np.flatnonzero(survey.waiting()).tolist())
        if not zooms:
            survey.picks = select_patches(survey.heat, ~np.isnan(survey.heat), PATCH_COUNT)
        for doublings in itertools.count():
            for magnification in zooms:
                yield from _examine(magnification, _next_tiles(magnification, PATCH_COUNT * 2**doublings))
            has_more = any(magnification.waiting().any() for magnification in zooms)
            if self.magnifications[-1].examined:
                yield self._look(is_last=not has_more)
            elif not has_more:
                raise self._tissue.undecodable()
            if not has_more:
                return

    def findings(self) -> Findings:
        return Findings(
            slide=self._record,
            magnifications=tuple(
                magnification.magnification() for magnification in self.magnifications if magnification.examined
            ),
            patches=tuple(patch for magnification in self.magnifications for patch in magnification.patches()),
            negative_terms=self._model.config.tasks[self.task].negatives,
        )

    @cached_property
    def _record(self) -> SlideRecord:
        return self._tissue.record()

    def _look(self, *, is_last: bool) -> Prediction:
        finest = self.magnifications[-1]
        tissue = self._tissue
        trained_on = self._model.config.trained_on
        circumstances = Circumstances(
            task_was_guessed=self._task_was_guessed,
            tissue_tiles=int(np.count_nonzero(finest.source.tile_tissue)),
            coverage=finest.coverage,
            is_last_look=is_last,
            features_are_remade=isinstance(trained_on, FeatureKind) and trained_on.spec is None,
            scan_is_too_coarse=tissue.ladder.resolved_count(tissue.mpp) < len(self.magnifications),
            has_unreadable_parts=bool(tissue.mask.damage) or any(source.met_damage for source in tissue.sources),
            left_out_share=tissue.left_out_share,
            tile_mm=finest.source.grid.step_px * tissue.mpp / 1000,
        )
        views = [magnification.evidence for magnification in self.magnifications]
        return predict(self._model, self.task, views, finest.as_finest(), circumstances)


def _examine(magnification: MagnificationPass, tiles: list[int]) -> Iterator[MagnificationPass]:
    for batch in magnification.source.batches(tiles):
        magnification.examine(batch)
        yield magnification
    magnification.weigh()


def _next_tiles(magnification: MagnificationPass, total: int) -> list[int]:
    """The tiles that bring a magnification up to `total`: first the NMS-PS picks, then in attention order."""
    assert magnification.above is not None
    waiting = magnification.waiting()
    if not magnification.examined:
        magnification.picks = select_patches(magnification.above.heat, waiting, PATCH_COUNT)
    first = [] if magnification.examined else magnification.picks
    return list(dict.fromkeys(first + in_attention_order(magnification.above.heat, waiting)))[
        : total - len(magnification.examined)
    ]


def _most_familiar_task(model: Model, finest: TileSource) -> int:
    """From a few well-filled tiles, spread over the slide."""
    full = np.flatnonzero(finest.tile_tissue >= finest.tile_tissue.max() / 2)
    tiles = finest.embed([int(part[len(part) // 2]) for part in np.array_split(full, GUESS_TILES) if len(part)])
    if not tiles:
        raise TrustError("The slide is too damaged to guess its organ; choose a task.")
    squares, _, tissue = finest.gathered(tiles)
    features = tissue_mean(model.network.standardised(squares, -1), tissue)
    return int(model.network.familiarity.organ_shares(features, tissue.mean(-1)).argmax())
