"""One branch at work on one slide: what it has seen so far, and what it makes of that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.analysis.prediction import FinestTiles
from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.branch import TileReading
from napari_wsi_trust.nn.trusted.pooling import tissue_mean
from napari_wsi_trust.result.types import Magnification, Patch
from napari_wsi_trust.verdict.foci import window_evidence


class Seen(NamedTuple):
    """One row for each examined tile."""

    rollout: Tensor
    summary: Tensor
    area: Tensor
    features: Tensor
    square_evidence: Tensor


class MagnificationPass:
    def __init__(
        self, model: Model, index: int, task: int, source: TileSource, mpp: float, above: "MagnificationPass | None"
    ) -> None:
        self._model = model
        self._index = index
        self._task = task
        self._branch = model.network.branches[index]
        self._terms = model.config.tasks[task].terms
        self.source = source
        self.above = above
        self.mpp = mpp
        self.examined: list[int] = []
        #: The tiles that NMS-PS chose here, best first.
        self.picks: list[int] = []
        self._batches: list[Seen] = []
        self.evidence = torch.zeros(len(self._terms))
        #: Over the square grid, summing to 1. NaN where not examined.
        self.heat = np.full(source.square_grid.shape, np.nan, np.float32)

    @property
    def seen(self) -> Seen:
        self._batches = [Seen(*map(torch.cat, zip(*self._batches, strict=True)))]
        return self._batches[0]

    @property
    def coverage(self) -> float:
        missed = np.delete(self.source.tile_tissue.ravel(), self.examined)
        return 1 - float(missed.sum() / self.source.tile_tissue.sum())

    def waiting(self) -> NDArray[np.bool_]:
        """[rows, cols]: tiles that could be examined next."""
        waiting: NDArray[np.bool_] = self.source.tile_tissue > 0
        waiting.ravel()[[*self.examined, *self.source.unreadable]] = False
        return waiting & ~np.isnan(self.above.heat) if self.above else waiting

    def examine(self, tiles: Sequence[int]) -> None:
        if readable := self.source.embed(tiles):
            squares, reach, tissue = self.source.gathered(readable)
            squares = self._model.network.standardised(squares, self._index)
            reading = self._branch.read(squares, tissue, self._task, reach)
            self._batches.append(
                Seen(*reading, tissue_mean(squares, tissue), self._branch.evidence(squares, self._task))
            )
            self.examined += readable

    def weigh(self) -> None:
        """Bring `evidence` and `heat` up to date with all that has been examined."""
        if self.examined:
            seen = self.seen
            parent_heat = torch.from_numpy(self.above.heat.ravel()[self.examined]) if self.above else None
            self.evidence, heat = self._branch.weigh(
                TileReading(seen.rollout, seen.summary, seen.area), parent_heat, self._task
            )
            self.heat = self._as_map(heat)

    def as_finest(self) -> FinestTiles:
        order = np.argsort(self.examined)
        tiles = sorted(self.examined)
        seen = self.seen
        squares = self.source.square_indices(tiles)
        embedded = self.source.embedded(tiles)
        windows = window_evidence(self._as_map(seen.square_evidence), self.source.squares_per_side)
        return FinestTiles(
            features=seen.features[order],
            attended=seen.summary[order, : seen.features.shape[-1]],
            window_evidence=torch.from_numpy(windows.reshape(-1, len(self._terms))[squares]),
            area=seen.area[order],
            attention=torch.from_numpy(np.nansum(self.heat.ravel()[squares], axis=1)),
            sharpness=torch.tensor([embedded[tile].sharpness for tile in tiles]),
            other_stain_share=torch.tensor([embedded[tile].other_stain_share for tile in tiles]),
            places=np.stack(np.divmod(tiles, self.source.grid.cols), axis=1),
        )

    def magnification(self) -> Magnification:
        tissue = self.source.square_tissue
        return Magnification(
            mpp=self.mpp,
            coverage=self.coverage,
            belief=dict(zip(self._terms, dirichlet.belief(self.evidence).tolist(), strict=True)),
            uncertainty=float(dirichlet.uncertainty(self.evidence)),
            grid=self.source.square_grid,
            attention_map=self.heat / tissue * tissue[~np.isnan(self.heat)].sum(),
            belief_map=self._as_map(dirichlet.belief(self.seen.square_evidence)),
        )

    def patches(self) -> list[Patch]:
        """The picks, once all have been examined."""
        if self.waiting().ravel()[self.picks].any():
            return []
        patches = []
        for tile in self.picks:
            if tile in self.examined:
                box = self.source.grid.box(tile)
                evidence = self._branch.evidence(self.seen.features[self.examined.index(tile)], self._task)
                patches.append(
                    Patch(
                        x=round(box.x),
                        y=round(box.y),
                        size=round(box.width),
                        mpp=self.mpp,
                        attention=float((self.above or self).heat.ravel()[tile]),
                        term=self._terms[int(evidence.argmax())],
                        uncertainty=float(dirichlet.uncertainty(evidence)),
                    )
                )
        return patches

    def _as_map(self, values: Tensor) -> NDArray[np.float32]:
        """Lay values [examined, squares, ...] out on the square grid."""
        tissue = self.source.square_tissue.ravel()
        flat = np.full((len(tissue), *values.shape[2:]), np.nan, np.float32)
        flat[self.source.square_indices(self.examined)] = values.numpy()
        flat[tissue == 0] = np.nan
        return flat.reshape(*self.source.square_grid.shape, *values.shape[2:])
