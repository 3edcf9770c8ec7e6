"""Reading a head's scores as a screen for a finding. Scores are [..., 1 + terms], the gate's first."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.nn.trusted.branch import EVIDENCE_SCALE

# Within this of the bar neither side gets much evidence, so a close call is an uncertain one.
DOUBTFUL_MARGIN = 2.0
# Tissue far below the level still gets this, against 1 for each unit of suspicion above it.
LEAST_GUIDE = 0.02
#: The decoder learns scores divided by this.
SOFTENING = 2.0


def suspicion(scores: Tensor, negatives: Sequence[int]) -> Tensor:
    """Return how far the best finding outscores the best negative term, less what a closed gate takes away."""
    is_negative = _is_negative(scores, negatives)
    terms = scores[..., 1:]
    return terms[..., ~is_negative].amax(-1) - terms[..., is_negative].amax(-1) + F.logsigmoid(scores[..., 0])


def term_scores(scores: Tensor, negatives: Sequence[int], bar: float) -> Tensor:
    """Return [..., terms]: the best finding has the suspicion over the bar, and the best negative its opposite."""
    is_negative = _is_negative(scores, negatives)
    terms = scores[..., 1:]
    excess = suspicion(scores, negatives)[..., None] - bar
    of_findings = terms - terms[..., ~is_negative].amax(-1, keepdim=True) + excess
    of_negatives = terms - terms[..., is_negative].amax(-1, keepdim=True) - excess
    return torch.where(is_negative, of_negatives, of_findings)


def screened_evidence(scores: Tensor, negatives: Sequence[int], bar: float) -> Tensor:
    """Return Dirichlet evidence [..., terms]: for a finding above the bar, and for its absence below."""
    return EVIDENCE_SCALE * F.softplus(term_scores(scores, negatives, bar) - DOUBTFUL_MARGIN)


def attention_guide(suspicions: Tensor, level: float) -> Tensor:
    """Return how much attention tissue deserves. It grows only linearly, so that all of a lesion is lit."""
    return F.softplus(suspicions - level) + LEAST_GUIDE


def _is_negative(scores: Tensor, negatives: Sequence[int]) -> Tensor:
    return torch.tensor([term in negatives for term in range(scores.shape[-1] - 1)])
