"""Places worth a look: where a stroke would help most, and what resembles a spot."""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.areas import squares_in
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching.examples import examples_under
from napari_wsi_trust.teaching.mapper import SCORED_AT_ONCE, Mapper
from napari_wsi_trust.teaching.tokens import FINE, ZOOM

# Places are this many tokens wide: about the size of a stroke.
PLACE_TOKENS = ZOOM
CANDIDATES = 64
# Grey levels from the glass, at which tissue counts in full.
SOLID_CONTRAST = 40
SIMILAR_PLACES = 12


def next_place(mapper: Mapper, avoided: Sequence[shapely.Geometry]) -> Box:
    """Return where a stroke would help most: of the most doubtful places, the one that the rest resemble most.

    Doubt alone would lead to folds and specks, from which nothing else can be learnt.
    """
    grid = mapper.map.grid
    doubt = _doubt(mapper.map.support) * (mapper.map.tissue / np.float32(255)) * _substance(mapper)
    for area in avoided:
        doubt.ravel()[squares_in(area.buffer(PLACE_TOKENS * grid.step_px), grid)[0]] = 0
    doubt = ndimage.uniform_filter(doubt, PLACE_TOKENS + 1, mode="constant")
    side = mapper.tokens.sources[FINE].squares_per_side
    by_tile = doubt.reshape(-1, side, grid.cols // side, side).swapaxes(1, 2).reshape(-1, side, side)
    peaks = by_tile.max((1, 2)) * mapper.is_ready[FINE].ravel()
    best = [tile for tile in np.argsort(-peaks)[:CANDIDATES].tolist() if peaks[tile] > 1e-3]
    tiles, features = mapper.tokens.features(FINE, best)
    if not tiles:
        raise TrustError("No doubtful place is left in what has been mapped so far; wait for more of the map.")
    spots = by_tile[tiles].reshape(len(tiles), -1).argmax(1)
    means = _local_means(mapper, tiles, features)[range(len(tiles)), spots]
    distances = torch.cdist(means, means).square()
    likeness = (-distances / distances.median().clamp_min(1e-6)).exp().numpy()
    chosen = int((peaks[tiles] * (likeness @ peaks[tiles])).argmax())
    return _place(mapper, tiles[chosen], int(spots[chosen]))


def similar_places(mapper: Mapper, x: float, y: float) -> list[Box]:
    """Return the places that look most like the one at (x, y), best first and at most one to a tile.

    Only the tiles that have been embedded are searched.
    """
    spot = shapely.Point(x, y).buffer(PLACE_TOKENS * mapper.map.grid.step_px / 2)
    examples = examples_under(spot, mapper.tokens)
    if examples is None:
        raise TrustError("That place is glass; click on tissue.")
    features, weights = examples[FINE]
    wanted = weights @ features.float() / weights.sum()
    source = mapper.tokens.sources[FINE]
    ready = np.flatnonzero(mapper.is_ready[FINE]).tolist()
    found: list[tuple[float, int, int]] = []
    for start in range(0, len(ready), SCORED_AT_ONCE):
        tiles, features = mapper.tokens.features(FINE, ready[start : start + SCORED_AT_ONCE])
        if tiles:
            distances = (_local_means(mapper, tiles, features) - wanted).norm(dim=-1)
            distances[source.square_tissue.ravel()[source.square_indices(tiles)] < 0.5] = torch.inf
            found += zip(*(each.tolist() for each in distances.min(1)), tiles, strict=True)
    places = []
    seen = [spot]
    for distance, token, tile in sorted(found):
        place = _place(mapper, tile, token)
        outline = shapely.Polygon(place.corners())
        if distance < np.inf and not any(outline.dwithin(each, place.width) for each in seen):
            places.append(place)
            seen.append(outline)
        if len(places) == SIMILAR_PLACES:
            break
    return places


def _doubt(support: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The runner-up's support over the winner's, and 1 where the token is unclear."""
    first = second = np.zeros_like(support[0])
    for plane in support[:-1]:
        second = np.maximum(second, np.minimum(first, plane))
        first = np.maximum(first, plane)
    torn = second / np.maximum(first, 1).astype(np.float32)
    return np.where(support[-1] > first, np.float32(1), torn)


def _substance(mapper: Mapper) -> NDArray[np.float32]:
    """How far each token stands out from the glass, up to 1. The mask counts gaps as tissue, and they teach little."""
    mask = mapper.tokens.tiling.mask
    grid = mapper.map.grid
    green = mask.thumbnail[..., 1].astype(np.float32)
    contrast = np.abs(green - (255 if mask.mask.all() else np.median(green[~mask.mask])))
    rows = (np.arange(grid.rows) + 0.5) * grid.step_px / mask.box.height * contrast.shape[0]
    cols = (np.arange(grid.cols) + 0.5) * grid.step_px / mask.box.width * contrast.shape[1]
    substance = (contrast / SOLID_CONTRAST).clip(0.1, 1)
    return np.asarray(substance.take(rows.astype(int), 0, mode="clip").take(cols.astype(int), 1, mode="clip"))


def _local_means(mapper: Mapper, tiles: Sequence[int], features: Tensor) -> Tensor:
    """Each token's features averaged with those of the tissue next to it in its tile."""
    source = mapper.tokens.sources[FINE]
    places = torch.cartesian_prod(*[torch.arange(float(source.squares_per_side))] * 2)
    is_near = torch.cdist(places, places) <= PLACE_TOKENS / 2
    weights = is_near * torch.from_numpy(source.square_tissue.ravel()[source.square_indices(tiles)])[:, None]
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-6) @ features.float()


def _place(mapper: Mapper, tile: int, token: int) -> Box:
    source = mapper.tokens.sources[FINE]
    box = source.square_grid.box(int(source.square_indices([tile])[0, token]))
    side_px = PLACE_TOKENS * box.width
    return Box(box.x - (side_px - box.width) / 2, box.y - (side_px - box.width) / 2, side_px, side_px)
