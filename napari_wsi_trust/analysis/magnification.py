"""One branch at work on one slide: what it has seen so far, and what it makes of that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_wsi_trust.analysis.prediction import KEY_INSTANCES, named, shown_evidence, slide_evidence
from napari_wsi_trust.analysis.windows import Map, Windows
from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.nn.trusted import evidence as dirichlet
from napari_wsi_trust.nn.trusted.branch import TileReading
from napari_wsi_trust.nn.trusted.pooling import tissue_mean
from napari_wsi_trust.nn.trusted.selection import select_patches
from napari_wsi_trust.result.types import Magnification, Patch

# A window's deviation, as a share of a tile's side. A narrower one falls for single inflamed crypts, and shows the
# tiling; a wider one dilutes a small focus. At a lower power a square is nearly as wide as that already.
FINEST_WINDOW_TILES = 3 / 8
COARSER_WINDOW_SQUARES = 0.5
# A patch must be mostly tissue, where the slide has any such tile.
LEAST_PATCH_TISSUE = 0.5


class Seen(NamedTuple):
    """One row for each examined tile."""

    rollout: Tensor
    summary: Tensor
    area: Tensor
    features: Tensor
    square_scores: Tensor
    sharpness: Tensor


class MagnificationPass:
    """The tiles examined at one magnification, and the maps and scores that `weigh` makes of them."""

    def __init__(
        self,
        model: Model,
        index: int,
        task_index: int,
        source: TileSource,
        mpp: float,
        above: "MagnificationPass | None",
        tissue_tiles: float,
    ) -> None:
        """`tissue_tiles` is the slide's area of tissue, in tiles of the finest magnification."""
        self._network = model.network
        self._index = index
        self._task_index = task_index
        self._task = model.config.tasks[task_index]
        self._branch = model.network.branches[index]
        self._tissue_tiles = tissue_tiles
        self._window_squares = COARSER_WINDOW_SQUARES
        if index == model.config.magnifications - 1:
            self._window_squares = FINEST_WINDOW_TILES * source.squares_per_side
        self._batches: list[Seen] = []
        self._weighed_tiles = 0
        self.source = source
        self.above = above
        self.mpp = mpp
        self.examined: list[int] = []
        #: The head's scores for the slide.
        self.scores = torch.zeros(1 + len(self._task.terms))
        #: Over the square grid, summing to 1. NaN where not examined.
        self.heat = np.full(source.square_grid.shape, np.nan, np.float32)
        #: Over the square grid. It is -inf where there is nothing to judge, as everywhere with no negative term.
        self.suspicion = np.full(source.square_grid.shape, -np.inf, np.float32)

    @property
    def seen(self) -> Seen:
        """All batches so far, as one."""
        if len(self._batches) > 1:
            self._batches = [Seen(*map(torch.cat, zip(*self._batches, strict=True)))]
        return self._batches[0]

    @property
    def coverage(self) -> float:
        """The share of the tissue that was examined."""
        missed = np.delete(self.source.tile_tissue.ravel(), self.examined)
        return 1 - float(missed.sum() / self.source.tile_tissue.sum())

    def waiting(self) -> NDArray[np.bool_]:
        """Return [rows, cols]: the tiles that could be examined next."""
        waiting: NDArray[np.bool_] = self.source.tile_tissue > 0
        waiting.ravel()[[*self.examined, *self.source.unreadable]] = False
        return waiting & ~np.isnan(self.above.heat) if self.above else waiting

    def well_filled(self, tiles: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return those of the marked tiles that are mostly tissue or, if none is, the fullest."""
        tissue = self.source.tile_tissue * tiles
        return np.asarray(tiles & (tissue >= min(LEAST_PATCH_TISSUE, tissue.max())))

    def examine(self, tiles: Sequence[int]) -> None:
        """Embed and read one batch."""
        if embedded := self.source.embedded(tiles):
            squares, reach, tissue = self.source.gathered(list(embedded))
            squares = self._network.standardised(squares, self._index)
            reading = self._branch.read(squares, tissue, self._task_index, reach)
            scores = self._branch.scores(squares, self._task_index)
            sharpness = torch.tensor([tile.sharpness for tile in embedded.values()])
            self._batches.append(Seen(*reading, tissue_mean(squares, tissue), scores, sharpness))
            self.examined += embedded

    def weigh(self) -> None:
        """Bring the scores and maps up to date with all that has been examined."""
        if not self.examined:
            return
        self._weighed_tiles = len(self.examined)
        seen = self.seen
        parent_heat = torch.from_numpy(self.above.heat.ravel()[self.examined]) if self.above else None
        pooled, heat = self._branch.pooled(TileReading(seen.rollout, seen.summary, seen.area), parent_heat)
        self.scores = self._branch.scores(pooled, self._task_index)
        self.heat = self._as_map(heat)
        self._local_scores = self._as_map(seen.square_scores)
        self._windows = Windows(self.source.square_tissue * ~np.isnan(self.heat), self._window_squares)
        if self._task.negatives:
            self._local_scores = self._windows.mean(self._local_scores)
            suspicion = screening.suspicion(torch.from_numpy(self._local_scores), self._task.negative_indices)
            self.suspicion = np.where(self._windows.is_judged, suspicion.numpy(), -np.inf)
        if self._task.screens:
            self._guide_attention()
            keys = self._key_squares()
            weights = self.heat.ravel()[keys] / self.heat.ravel()[keys].sum()
            self.scores = torch.from_numpy(weights @ self._local_scores.reshape(self.heat.size, -1)[keys])

    def tile_heat(self) -> Map:
        """Return [rows, cols]: each tile's share of the attention, and 0 where it was not examined."""
        rows, cols = self.source.grid.shape
        side = self.source.squares_per_side
        return np.asarray(np.nansum(self.heat.reshape(rows, side, cols, side), axis=(1, 3)))

    def key_instances(self) -> Tensor:
        """Return [windows, features]: the most suspicious windows, whose scores are the slide's."""
        features = []
        side = self.source.squares_per_side
        for key in self._key_squares():
            squares, weights = self._windows.around(key)
            rows, cols = np.divmod(squares, self.source.square_grid.cols)
            tiles = rows // side * self.source.grid.cols + cols // side
            own = self.source.gathered(tiles.tolist())[0][np.arange(len(tiles)), rows % side * side + cols % side]
            features.append(torch.from_numpy(weights) @ self._network.standardised(own, self._index))
        return torch.stack(features)

    def magnification(self) -> Magnification:
        """Return the branch's opinion and maps, for a result."""
        tissue = self.source.square_tissue
        evidence = slide_evidence(self._task, self._index, self.scores, self._tissue_tiles)
        return Magnification(
            mpp=self.mpp,
            coverage=self.coverage,
            belief=named(self._task.terms, dirichlet.belief(evidence)),
            uncertainty=float(dirichlet.uncertainty(evidence)),
            grid=self.source.square_grid,
            attention_map=self.heat / tissue * tissue[~np.isnan(self.heat)].sum(),
            belief_map=dirichlet.belief(self._shown_evidence(torch.from_numpy(self._local_scores))).numpy(),
        )

    def patches(self, count: int) -> list[Patch]:
        """Return the examined tiles that NMS-PS picks by their own attention, best first."""
        is_examined = np.zeros(self.source.grid.shape, bool)
        is_examined.flat[self.examined[: self._weighed_tiles]] = True
        heat = self.tile_heat()
        patches = []
        for tile in select_patches(heat, self.well_filled(is_examined), count):
            box = self.source.grid.box(tile)
            scores = self._branch.scores(self.seen.features[self.examined.index(tile)], self._task_index)
            evidence = self._shown_evidence(scores)
            patches.append(
                Patch(
                    x=round(box.x),
                    y=round(box.y),
                    size=round(box.width),
                    mpp=self.mpp,
                    attention=float(heat.flat[tile]),
                    term=self._task.terms[int(evidence.argmax())],
                    uncertainty=float(dirichlet.uncertainty(evidence)),
                )
            )
        return patches

    def _guide_attention(self) -> None:
        """Smooth the rollout across the tiles' edges, and weigh it by the head's suspicion."""
        tissue = self._windows.tissue
        density = np.exp(self._windows.mean(np.log(self.heat / self.source.square_tissue + 1e-12)))
        level = self._task.earned_at(self._index).outline_level(self._tissue_tiles)
        heat = tissue * density * screening.attention_guide(torch.from_numpy(self.suspicion), level).numpy()
        self.heat = heat / np.nansum(heat)

    def _key_squares(self) -> NDArray[np.intp]:
        judged = np.flatnonzero(np.isfinite(self.suspicion))
        return judged[np.argsort(-self.suspicion.ravel()[judged], kind="stable")[:KEY_INSTANCES]]

    def _shown_evidence(self, scores: Tensor) -> Tensor:
        return shown_evidence(self._task, self._index, scores, self._tissue_tiles)

    def _as_map(self, values: Tensor) -> Map:
        """Lay values [examined, squares, ...] out on the square grid."""
        tissue = self.source.square_tissue.ravel()
        flat = np.full((len(tissue), *values.shape[2:]), np.nan, np.float32)
        flat[self.source.square_indices(self.examined)] = values.numpy()
        flat[tissue == 0] = np.nan
        return flat.reshape(*self.source.square_grid.shape, *values.shape[2:])
