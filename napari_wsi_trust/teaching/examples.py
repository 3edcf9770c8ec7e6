"""The tokens under a stroke, as examples to learn from."""

import math
from typing import NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor

from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.result.areas import squares_in
from napari_wsi_trust.teaching.tokens import SlideTokens

# A broad stroke at low power must not wait for all of its tiles to be embedded.
MOST_TILES = 32
TOKENS_PER_TILE = 24
# A stroke of this many tokens weighs 1. Larger ones weigh more, but far less than their area, since neighbours agree.
USUAL_STROKE_TOKENS = 5
HEAVIEST_STROKE = 4


class Examples(NamedTuple):
    """Tokens at one magnification, and how much each counts."""

    features: Tensor
    weights: Tensor


def examples_under(area: shapely.Geometry, tokens: SlideTokens) -> list[Examples] | None:
    """Return a stroke's examples at each magnification. None if it lies on no tissue that can be read."""
    found = [_sampled(area, source) for source in tokens.sources]
    return [each for each in found if each] if all(found) else None


def _sampled(area: shapely.Geometry, source: TileSource) -> Examples | None:
    squares, covered = squares_in(area, source.square_grid)
    if not len(squares):  # It slipped between the points at which cover is judged.
        squares, covered = squares_in(area.buffer(source.square_grid.step_px / 4), source.square_grid)
    shares = covered * source.square_tissue.ravel()[squares]
    squares = squares[shares > 0]
    shares = shares[shares > 0].astype(float)
    if not len(squares):
        return None
    side = source.squares_per_side
    rows, cols = np.divmod(squares, source.square_grid.cols)
    tile_of = rows // side * source.grid.cols + cols // side
    place_of = rows % side * side + cols % side
    rng = np.random.default_rng(0)
    by_tile = np.bincount(tile_of, shares)
    touched = int(np.count_nonzero(by_tile))
    count = min(touched, math.ceil(3 * math.sqrt(touched)), MOST_TILES)
    tiles = np.sort(rng.choice(len(by_tile), count, replace=False, p=by_tile / by_tile.sum()))
    features = []
    weights = []
    for tile, embedded in source.embedded(tiles.tolist()).items():
        chosen = rng.permutation(np.flatnonzero(tile_of == tile))[:TOKENS_PER_TILE]
        features.append(embedded.squares[place_of[chosen]])
        weights.append(shares[chosen] * by_tile[tile] / shares[chosen].sum())
    if not features:
        return None
    weight = np.concatenate(weights)
    weight *= min(math.sqrt(shares.sum() / USUAL_STROKE_TOKENS), HEAVIEST_STROKE) / weight.sum()
    return Examples(torch.cat(features), torch.from_numpy(weight).float())
