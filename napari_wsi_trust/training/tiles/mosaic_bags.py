"""Drawing bags with a known term from mosaics, or from their tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.training.examples import Labelled, Members, TileBatch

UNLABELLED = -1
# A term that fills less of a tile than this neither names it nor can be ignored.
LEAST_TERM_SHARE = 0.1
CLEAR_TERM_SHARE = 0.35
PURE_SHARE = 0.8
# Of the largest. The mean of fewer squares is much noisier than a window is.
LEAST_LABELLED_SHARE = 0.3
MOST_BAGS = 48
MOSAICS_A_STEP = 48
LARGEST_MOSAIC_BAG = 32


def tile_labels(tiles: TileBatch, negatives: Sequence[int], least_share: float = LEAST_TERM_SHARE) -> Tensor:
    """Each tile's term. A finding outranks any amount of negative tissue, and a trace of one is UNLABELLED."""
    assert tiles.terms is not None
    shares = tiles.terms.mean(-2)
    findings = shares.index_fill(-1, torch.tensor(negatives, dtype=torch.long), 0)
    share, term = torch.where(findings.sum(-1, keepdim=True) > 0, findings, shares).max(-1)
    return term.masked_fill(share < least_share, UNLABELLED)


def pure_squares(tiles: TileBatch) -> Tensor:
    """[..., squares, terms + 1]: a square's share of tissue, under the one term that it shows or, last, under none."""
    assert tiles.terms is not None
    makeup = tiles.terms / tiles.tissue.clamp_min(1e-6)[..., None]
    makeup = torch.cat([makeup, 1 - makeup.sum(-1, keepdim=True)], dim=-1)
    return (makeup > PURE_SHARE) * tiles.tissue[..., None]


def log_uniform(largest: int, rng: np.random.Generator) -> int:
    """A whole number from 1 to `largest`, each doubling being about as likely as the next."""
    return min(int((largest + 1) ** rng.random()), largest)


class BagSampler:
    def __init__(self, labels: Tensor, negatives: Sequence[int]) -> None:
        self._members = {int(k): np.flatnonzero(labels.numpy() == k) for k in np.unique(labels) if k != UNLABELLED}
        self._negatives = negatives
        self._clean = np.flatnonzero(np.isin(labels, negatives))

    def draw(self, budget: int, largest: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Indices [bags, size] of up to about `budget` members, and each bag's term.

        A finding may be one member among many negative ones, as a small focus is on a slide.
        """
        size = log_uniform(largest, rng)
        count = max(min(budget // size, MOST_BAGS), len(self._members))
        terms = np.resize(rng.permutation(list(self._members)), count)
        bags = np.stack([rng.choice(self._members[term], size) for term in terms])
        for bag, term in zip(bags, terms, strict=True):
            if term not in self._negatives and len(self._clean):
                kept = log_uniform(size, rng)
                bag[kept:] = rng.choice(self._clean, size - kept)
                rng.shuffle(bag)
        return torch.from_numpy(bags), torch.from_numpy(terms)


@dataclass(frozen=True)
class MosaicBags:
    """One task's mosaics that reach the same magnification."""

    task_index: int
    task: Task
    #: Each [mosaics, tiles]. Mosaics paved from coarse tiles have only the magnifications that the tiles resolve.
    magnifications: Sequence[TileBatch]

    @property
    def depth(self) -> int:
        return len(self.magnifications)

    @cached_property
    def _sampler(self) -> BagSampler:
        # A mosaic's first tile at its finest magnification was aimed at its term.
        negatives = self.task.negative_indices
        return BagSampler(tile_labels(self.magnifications[-1], negatives)[:, 0], negatives)

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[TileBatch], Tensor]:
        bags, terms = self._sampler.draw(round(share * MOSAICS_A_STEP), max(round(share * LARGEST_MOSAIC_BAG), 1), rng)
        drawn = [self.magnifications[0][bags].merged(1)]
        for above, magnification in zip(self.magnifications, self.magnifications[1:], strict=False):
            tiles = magnification[bags]
            assert tiles.parent is not None
            first_square = torch.arange(bags.shape[1])[:, None] * above.tissue[0].numel()
            drawn.append(replace(tiles, parent=tiles.parent + first_square).merged(1))
        return drawn, terms

    def some_squares(self, magnification: int) -> Tensor:
        return self.magnifications[magnification].squares[self.magnifications[magnification].tissue > 0]

    def labelled(self, network: Network, magnification: int) -> Labelled:
        """Return the mean feature of each term in each tile, and of its background."""
        mosaics = self.magnifications[magnification]
        tiles = mosaics.merged(0)
        assert tiles.sites is not None
        shares = pure_squares(tiles)
        sums = torch.einsum("tsl,tsf->tlf", shares, network.standardised(tiles.squares, magnification))
        area = shares.sum(1)
        is_kept = area > LEAST_LABELLED_SHARE * area.amax(0)
        tile, label = is_kept.nonzero().T
        features = sums[is_kept] / area[is_kept][:, None]
        return Labelled(features, label, tiles.sites[is_kept], tile // mosaics.tissue.shape[1], is_of_slides=False)

    def members(self, network: Network) -> Members:
        tiles = self.magnifications[-1].merged(0)
        tiles = tiles[substantial(tiles.tissue.mean(-1))]
        features = tissue_mean(network.standardised(tiles.squares, -1), tiles.tissue)
        return Members(list(features[:, None]), tile_labels(tiles, self.task.negative_indices, CLEAR_TERM_SHARE))

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self:
        return replace(
            self,
            magnifications=[
                magnification.embedded_by(each)
                for magnification, each in zip(self.magnifications, encoders, strict=False)
            ],
        )
