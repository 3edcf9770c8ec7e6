"""One branch at work on one slide: what it has seen so far, and what it makes of that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.analysis.prediction import FinestFields
from napari_wsi_trust.features.tiles import FieldSource
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.branch import FieldReading
from napari_wsi_trust.nn.trusted.pooling import tissue_mean
from napari_wsi_trust.result.types import Magnification, Patch
from napari_wsi_trust.verdict.foci import window_evidence


class Seen(NamedTuple):
    """One row for each examined field."""

    rollout: Tensor
    summary: Tensor
    area: Tensor
    features: Tensor
    cell_evidence: Tensor


class Rung:
    def __init__(
        self, model: Model, index: int, task: int, source: FieldSource, mpp: float, above: "Rung | None"
    ) -> None:
        self._model, self._index, self._task = model, index, task
        self._branch, self._terms = model.network.branches[index], model.config.tasks[task].terms
        self.source, self.above, self.mpp = source, above, mpp
        self.examined: list[int] = []
        #: The fields that NMS-PS chose here, best first.
        self.picks: list[int] = []
        self._batches: list[Seen] = []
        self.evidence = torch.zeros(len(self._terms))
        #: Over the cell grid, summing to 1. NaN where not examined.
        self.heat = np.full(source.cell_grid.shape, np.nan, np.float32)

    @property
    def seen(self) -> Seen:
        self._batches = [Seen(*map(torch.cat, zip(*self._batches, strict=True)))]
        return self._batches[0]

    @property
    def coverage(self) -> float:
        missed = np.delete(self.source.field_tissue.ravel(), self.examined)
        return 1 - float(missed.sum() / self.source.field_tissue.sum())

    def waiting(self) -> NDArray[np.bool_]:
        """[rows, cols]: fields that could be examined next."""
        waiting: NDArray[np.bool_] = self.source.field_tissue > 0
        waiting.ravel()[[*self.examined, *self.source.unreadable]] = False
        return waiting & ~np.isnan(self.above.heat) if self.above else waiting

    def examine(self, fields: Sequence[int]) -> None:
        if readable := self.source.embed(fields):
            cells, reach, tissue = self.source.gathered(readable)
            cells = self._model.network.standardised(cells, self._index)
            reading = self._branch.read(cells, tissue, self._task, reach)
            self._batches.append(Seen(*reading, tissue_mean(cells, tissue), self._branch.evidence(cells, self._task)))
            self.examined += readable

    def weigh(self) -> None:
        """Bring `evidence` and `heat` up to date with all that has been examined."""
        if self.examined:
            seen = self.seen
            parent_heat = torch.from_numpy(self.above.heat.ravel()[self.examined]) if self.above else None
            self.evidence, heat = self._branch.weigh(
                FieldReading(seen.rollout, seen.summary, seen.area), parent_heat, self._task
            )
            self.heat = self._as_map(heat)

    def as_finest(self) -> FinestFields:
        order = np.argsort(self.examined)
        fields = sorted(self.examined)
        seen, cells, embedded = self.seen, self.source.cell_indices(fields), self.source.embedded
        windows = window_evidence(self._as_map(seen.cell_evidence), self.source.cells_per_side)
        return FinestFields(
            features=seen.features[order],
            attended=seen.summary[order, : seen.features.shape[-1]],
            window_evidence=torch.from_numpy(windows.reshape(-1, len(self._terms))[cells]),
            area=seen.area[order],
            attention=torch.from_numpy(np.nansum(self.heat.ravel()[cells], axis=1)),
            sharpness=torch.tensor([embedded[field].sharpness for field in fields]),
            other_stain_share=torch.tensor([embedded[field].other_stain_share for field in fields]),
            places=np.stack(np.divmod(fields, self.source.grid.cols), axis=1),
        )

    def magnification(self) -> Magnification:
        tissue = self.source.cell_tissue
        return Magnification(
            mpp=self.mpp,
            coverage=self.coverage,
            belief=dict(zip(self._terms, dirichlet.belief(self.evidence).tolist(), strict=True)),
            uncertainty=float(dirichlet.uncertainty(self.evidence)),
            grid=self.source.cell_grid,
            attention_map=self.heat / tissue * tissue[~np.isnan(self.heat)].sum(),
            belief_map=self._as_map(dirichlet.belief(self.seen.cell_evidence)),
        )

    def patches(self) -> list[Patch]:
        """The picks, once all have been examined."""
        if self.waiting().ravel()[self.picks].any():
            return []
        patches = []
        for field in self.picks:
            if field in self.examined:
                box = self.source.grid.box(field)
                evidence = self._branch.evidence(self.seen.features[self.examined.index(field)], self._task)
                patches.append(
                    Patch(
                        x=round(box.x),
                        y=round(box.y),
                        size=round(box.width),
                        mpp=self.mpp,
                        attention=float((self.above or self).heat.ravel()[field]),
                        term=self._terms[int(evidence.argmax())],
                        uncertainty=float(dirichlet.uncertainty(evidence)),
                    )
                )
        return patches

    def _as_map(self, values: Tensor) -> NDArray[np.float32]:
        """Lay values [examined, cells, ...] out on the cell grid."""
        tissue = self.source.cell_tissue.ravel()
        flat = np.full((len(tissue), *values.shape[2:]), np.nan, np.float32)
        flat[self.source.cell_indices(self.examined)] = values.numpy()
        flat[tissue == 0] = np.nan
        return flat.reshape(*self.source.cell_grid.shape, *values.shape[2:])
