"""One slide under one task: down the ladder, and then ever further."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from napari_wsi_trust.analysis.magnification import Rung
from napari_wsi_trust.analysis.prediction import Circumstances, Look, take_look
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.tiles import FieldSource
from napari_wsi_trust.features.tiling import TissueFields
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted.pooling import tissue_mean
from napari_wsi_trust.nn.trusted.selection import in_attention_order, select_patches
from napari_wsi_trust.result.types import Findings, SlideRecord

FIRST_LOOK_FIELDS = 10
GUESS_FIELDS = 8


class Descent:
    def __init__(self, model: Model, tissue: TissueFields, task: int | None) -> None:
        """Without a task the most familiar one is taken."""
        self._model, self._tissue = model, tissue
        self._task_was_guessed = task is None and len(model.config.tasks) > 1
        self.task = _most_familiar_task(model, tissue.sources[-1]) if self._task_was_guessed else task or 0
        self.rungs: list[Rung] = []
        for index, (source, mpp) in enumerate(zip(tissue.sources, tissue.ladder.mpps, strict=True)):
            self.rungs.append(Rung(model, index, self.task, source, mpp, self.rungs[-1] if self.rungs else None))

    def steps(self) -> Iterator[Rung | Look]:
        """Survey all tissue, then examine 10, 20, 40... fields of each finer rung, with a look after each round.

        A rung is yielded after each batch of its fields.
        """
        survey, *zooms = self.rungs
        yield from _examine(survey, np.flatnonzero(survey.waiting()).tolist())
        if not zooms:
            survey.picks = select_patches(survey.heat, ~np.isnan(survey.heat), FIRST_LOOK_FIELDS)
        for doublings in itertools.count():
            for rung in zooms:
                yield from _examine(rung, _next_fields(rung, FIRST_LOOK_FIELDS * 2**doublings))
            has_more = any(rung.waiting().any() for rung in zooms)
            if self.rungs[-1].examined:
                yield self._look(is_last=not has_more)
            elif not has_more:
                raise self._tissue.undecodable()
            if not has_more:
                return

    def findings(self) -> Findings:
        return Findings(
            slide=self._record,
            magnifications=tuple(rung.magnification() for rung in self.rungs if rung.examined),
            patches=tuple(patch for rung in self.rungs for patch in rung.patches()),
            negative_terms=self._model.config.tasks[self.task].negatives,
        )

    @cached_property
    def _record(self) -> SlideRecord:
        return self._tissue.record()

    def _look(self, *, is_last: bool) -> Look:
        finest, tissue, trained_on = self.rungs[-1], self._tissue, self._model.config.trained_on
        circumstances = Circumstances(
            task_was_guessed=self._task_was_guessed,
            tissue_fields=int(np.count_nonzero(finest.source.field_tissue)),
            coverage=finest.coverage,
            is_last_look=is_last,
            features_are_remade=isinstance(trained_on, FeatureKind) and trained_on.spec is None,
            scan_is_too_coarse=tissue.ladder.rungs_resolved(tissue.mpp) < len(self.rungs),
            has_unreadable_parts=bool(tissue.mask.damage) or any(source.met_damage for source in tissue.sources),
            left_out_share=tissue.left_out_share,
            field_mm=finest.source.grid.step_px * tissue.mpp / 1000,
        )
        views = [rung.evidence for rung in self.rungs]
        return take_look(self._model, self.task, views, finest.as_finest(), circumstances)


def _examine(rung: Rung, fields: list[int]) -> Iterator[Rung]:
    for batch in rung.source.batches(fields):
        rung.examine(batch)
        yield rung
    rung.weigh()


def _next_fields(rung: Rung, total: int) -> list[int]:
    """The fields that bring a rung up to `total`: on its first look the NMS-PS picks, then in attention order."""
    assert rung.above is not None
    waiting = rung.waiting()
    if not rung.examined:
        rung.picks = select_patches(rung.above.heat, waiting, FIRST_LOOK_FIELDS)
    first = [] if rung.examined else rung.picks
    return list(dict.fromkeys(first + in_attention_order(rung.above.heat, waiting)))[: total - len(rung.examined)]


def _most_familiar_task(model: Model, finest: FieldSource) -> int:
    """From a few well-filled fields, spread over the slide."""
    full = np.flatnonzero(finest.field_tissue >= finest.field_tissue.max() / 2)
    fields = finest.embed([int(part[len(part) // 2]) for part in np.array_split(full, GUESS_FIELDS) if len(part)])
    if not fields:
        raise TrustError("The slide is too damaged to guess its organ; choose a task.")
    cells, _, tissue = finest.gathered(fields)
    features = tissue_mean(model.network.standardised(cells, -1), tissue)
    return int(model.network.familiarity.organ_shares(features, tissue.mean(-1)).argmax())
