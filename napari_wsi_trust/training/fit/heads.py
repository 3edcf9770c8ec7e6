"""Fitting the branches' heads to mosaics, in closed form.

Ridge regression places the boundary midway between the terms' means. A loss that dwells on the hardest cases places
it by whichever lab they came from.
"""

from collections.abc import Sequence

import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.training.examples import TileBatch
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags, pure_squares

# Features have variance 1.
RIDGE = 0.1
# Of all terms together. Background is aimed at the boundary, so that it tips no tile either way.
BACKGROUND_WEIGHT = 0.3
LEAST_AREA = 0.1
# The head's outputs for a term that is shown and for one that is not. Midway, neither gets much evidence.
SHOWN = 2.0
NOT_SHOWN = -4.0
OPEN_GATE = 4.0


def fit_heads(network: Network, sources: Sequence[MosaicBags]) -> None:
    for magnification, branch in enumerate(network.branches):
        for task, about in {source.task: source.about for source in sources}.items():
            own = [
                source.magnifications[magnification]
                for source in sources
                if source.task == task and magnification < source.depth
            ]
            features, labels, area = _examples(
                network, TileBatch.joined([each.merged(0) for each in own], torch.cat), magnification
            )
            if not set(labels.tolist()) >= set(range(len(about.terms))):
                raise TrustError(
                    f"The mosaics are too few to show every term of {about.name} clearly; raise --mosaics."
                )
            _fit_head(branch.heads[task], features, labels, area)


def _examples(network: Network, tiles: TileBatch, magnification: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each term in each tile, and last for its background: the mean feature, the label and the area."""
    shares = pure_squares(tiles)
    sums = torch.einsum("fcl,fcv->flv", shares, network.standardised(tiles.squares, magnification))
    area = shares.mean(1)
    is_kept = area > LEAST_AREA * area.amax(0)
    return sums[is_kept] / shares.sum(1)[is_kept][:, None], is_kept.nonzero()[:, 1], area[is_kept]


def _fit_head(head: nn.Module, features: Tensor, labels: Tensor, area: Tensor) -> None:
    assert isinstance(head, nn.Linear)
    terms = head.out_features - 1
    is_term = labels < terms
    evenly = area / labels.bincount(area)[labels]
    gate = _ridge(
        features, torch.where(is_term, OPEN_GATE, -OPEN_GATE)[:, None], evenly / torch.where(is_term, terms, 1)
    )
    shown = torch.cat([torch.eye(terms), torch.full((1, terms), 1 / terms)])[labels]
    weights = evenly * torch.where(is_term, 1 / terms, BACKGROUND_WEIGHT)
    scores = _ridge(features, NOT_SHOWN + (SHOWN - NOT_SHOWN) * shown, weights)
    head.weight[:], head.bias[:] = (torch.cat(parts) for parts in zip(gate, scores, strict=True))


def _ridge(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    fitted = Ridge(RIDGE).fit(features.double().numpy(), targets.numpy(), (weights / weights.sum()).numpy())
    return torch.from_numpy(fitted.coef_).reshape(targets.shape[1], -1), torch.from_numpy(fitted.intercept_).flatten()
