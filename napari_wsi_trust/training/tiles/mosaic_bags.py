"""Drawing bags with a known term from mosaics, or from their fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.training.examples import Fields, Members

UNLABELLED = -1
# A term that fills less of a field than this neither names it nor can be ignored.
LEAST_TERM_SHARE = 0.1
CLEAR_TERM_SHARE, PURE_SHARE = 0.35, 0.8
MOST_BAGS = 48
MOSAICS_A_STEP, LARGEST_MOSAIC_BAG = 48, 32


def field_labels(fields: Fields, negatives: Sequence[int], least_share: float = LEAST_TERM_SHARE) -> Tensor:
    """Each field's term. A finding outranks any amount of negative tissue, and a trace of one is UNLABELLED."""
    assert fields.terms is not None
    shares = fields.terms.mean(-2)
    findings = shares.index_fill(-1, torch.tensor(negatives, dtype=torch.long), 0)
    share, term = torch.where(findings.sum(-1, keepdim=True) > 0, findings, shares).max(-1)
    return term.masked_fill(share < least_share, UNLABELLED)


def pure_cells(fields: Fields) -> Tensor:
    """[..., cells, terms + 1]: a cell's share of tissue, under the one term that it shows or, last, under none."""
    assert fields.terms is not None
    makeup = fields.terms / fields.tissue.clamp_min(1e-6)[..., None]
    makeup = torch.cat([makeup, 1 - makeup.sum(-1, keepdim=True)], dim=-1)
    return (makeup > PURE_SHARE) * fields.tissue[..., None]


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
    task: int
    about: Task
    #: Each [mosaics, fields]. Mosaics paved from coarse tiles have only the rungs that the tiles resolve.
    rungs: Sequence[Fields]

    @property
    def depth(self) -> int:
        return len(self.rungs)

    @cached_property
    def _sampler(self) -> BagSampler:
        # A mosaic's first field at its finest rung was aimed at its term.
        negatives = self.about.negative_indices
        return BagSampler(field_labels(self.rungs[-1], negatives)[:, 0], negatives)

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[Fields], Tensor]:
        bags, terms = self._sampler.draw(round(share * MOSAICS_A_STEP), max(round(share * LARGEST_MOSAIC_BAG), 1), rng)
        drawn = [self.rungs[0][bags].merged(1)]
        for above, rung in zip(self.rungs, self.rungs[1:], strict=False):
            fields = rung[bags]
            assert fields.parent is not None
            first_cell = torch.arange(bags.shape[1])[:, None] * above.tissue[0].numel()
            drawn.append(replace(fields, parent=fields.parent + first_cell).merged(1))
        return drawn, terms

    def some_cells(self, rung: int) -> Tensor:
        return self.rungs[rung].cells[self.rungs[rung].tissue > 0]

    def members(self, network: Network) -> Members:
        fields = self.rungs[-1].merged(0)
        fields = fields[substantial(fields.tissue.mean(-1))]
        features = tissue_mean(network.standardised(fields.cells, -1), fields.tissue)
        return Members(list(features[:, None]), field_labels(fields, self.about.negative_indices, CLEAR_TERM_SHARE))

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self:
        return replace(self, rungs=[rung.embedded_by(each) for rung, each in zip(self.rungs, encoders, strict=False)])
