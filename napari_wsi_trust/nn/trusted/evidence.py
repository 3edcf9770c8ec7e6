"""Dirichlet evidence: its reading, its fusion and its loss. The last axis always runs over terms."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

ANNEALING_EPOCHS = 10


def probabilities(evidence: Tensor) -> Tensor:
    return (evidence + 1) / (evidence + 1).sum(-1, keepdim=True)


def belief(evidence: Tensor) -> Tensor:
    return evidence / (evidence + 1).sum(-1, keepdim=True)


def uncertainty(evidence: Tensor) -> Tensor:
    return evidence.shape[-1] / (evidence + 1).sum(-1)


def discounted(evidence: Tensor, reliability: float) -> Tensor:
    """Shafer's discounting: keep this share of each belief, and turn the rest into uncertainty."""
    terms = evidence.shape[-1]
    return reliability * terms * evidence / (terms + (1 - reliability) * evidence.sum(-1, keepdim=True))


def fuse(views: Sequence[Tensor]) -> Tensor:
    """Dempster's rule, in the closed form that needs no division by the agreement."""
    return functools.reduce(lambda first, second: first + second + first * second / first.shape[-1], views)


def conflict(first: Tensor, second: Tensor) -> Tensor:
    """How far two views disagree, times how sure both are. Fusion hides this: it never raises uncertainty."""
    distance = (probabilities(first) - probabilities(second)).abs().sum(-1) / 2
    return distance * (1 - uncertainty(first)) * (1 - uncertainty(second))


def annealing(epoch: float) -> float:
    return min(1.0, epoch / ANNEALING_EPOCHS)


def evidence_loss(evidence: Tensor, truth: Tensor, kl_weight: float) -> Tensor:
    """Expected cross-entropy, plus a penalty on evidence for wrong terms.

    `truth` is one-hot. A row of zeros means that no term is shown, so all of its evidence is penalised.
    """
    alpha = evidence + 1
    fit = (truth * (alpha.sum(-1, keepdim=True).digamma() - alpha.digamma())).sum(-1)
    return fit + kl_weight * _divergence_from_uniform(evidence * (1 - truth) + 1)


def trusted_loss(views: Sequence[Tensor], truth: Tensor, kl_weight: float) -> Tensor:
    """The loss of each magnification and of their fusion, added up."""
    return evidence_loss(torch.stack([*views, fuse(views)]), truth, kl_weight).sum(0)


def _divergence_from_uniform(alpha: Tensor) -> Tensor:
    strength = alpha.sum(-1)
    normaliser = strength.lgamma() - alpha.lgamma().sum(-1) - alpha.new_tensor(alpha.shape[-1]).lgamma()
    return normaliser + ((alpha - 1) * (alpha.digamma() - strength.digamma()[..., None])).sum(-1)
