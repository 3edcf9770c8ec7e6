"""Drawing bags with a known term from mosaics or fields."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.training.examples import Fields

UNLABELLED = -1
# A term that fills less of a field than this neither names it nor can be ignored.
LEAST_TERM_SHARE = 0.1
MOST_BAGS = 48


def field_labels(fields: Fields, negatives: Sequence[int], least_share: float = LEAST_TERM_SHARE) -> Tensor:
    """Each field's term. A finding outranks any amount of negative tissue, and a trace of one is UNLABELLED."""
    shares = fields.terms.mean(-2)
    findings = shares.index_fill(-1, torch.tensor(negatives, dtype=torch.long), 0)
    share, term = torch.where(findings.sum(-1, keepdim=True) > 0, findings, shares).max(-1)
    return term.masked_fill(share < least_share, UNLABELLED)


def mosaic_labels(rungs: Sequence[Fields], negatives: Sequence[int]) -> Tensor:
    """A mosaic's first field at its finest rung was aimed at its term."""
    return field_labels(rungs[-1], negatives)[:, 0]


def log_uniform(largest: int, rng: np.random.Generator) -> int:
    """A whole number from 1 to `largest`, each doubling being about as likely as the next."""
    return min(int((largest + 1) ** rng.random()), largest)


class BagSampler:
    def __init__(self, labels: Tensor, negatives: Sequence[int], rng: np.random.Generator) -> None:
        self._members = {int(k): np.flatnonzero(labels.numpy() == k) for k in np.unique(labels) if k != UNLABELLED}
        self._negatives, self._rng = negatives, rng
        self._clean = np.flatnonzero(np.isin(labels, negatives))

    def draw(self, budget: int, largest: int) -> tuple[Tensor, Tensor]:
        """Indices [bags, size] of up to about `budget` members, and each bag's term.

        A finding may be one member among many negative ones, as a small focus is on a slide.
        """
        size = log_uniform(largest, self._rng)
        count = max(min(budget // size, MOST_BAGS), len(self._members))
        terms = np.resize(self._rng.permutation(list(self._members)), count)
        bags = np.stack([self._rng.choice(self._members[term], size) for term in terms])
        for bag, term in zip(bags, terms, strict=True):
            if term not in self._negatives and len(self._clean):
                kept = log_uniform(size, self._rng)
                bag[kept:] = self._rng.choice(self._clean, size - kept)
                self._rng.shuffle(bag)
        return torch.from_numpy(bags), torch.from_numpy(terms)
