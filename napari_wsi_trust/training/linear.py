"""Strongly regularised linear models on frozen features. They carry over to other labs better than deeper ones."""

import math
from collections.abc import Sequence

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

INVERSE_PENALTY = 0.002
# 1 would weigh a bag as if one field of unknown place held the finding. More favours a small focus over a miss.
FOCUS_SHARPNESS = 2.0


@torch.no_grad()
def fit_linear(
    layer: nn.Linear,
    features: Tensor,
    labels: Tensor,
    inverse_penalty: float = INVERSE_PENALTY,
    *,
    balanced: bool = True,
) -> nn.Linear:
    """Make `layer` give the logits of `labels`, which must include each of its outputs."""
    layer.weight.zero_()
    layer.bias.zero_()
    if layer.out_features > 1:
        fitted = LogisticRegression(C=inverse_penalty, class_weight="balanced" if balanced else None, max_iter=500)
        fitted.fit(features.numpy(), labels.numpy())
        # For two classes scikit-learn fits only the second one's row.
        layer.weight[-len(fitted.coef_) :] = torch.from_numpy(fitted.coef_)
        layer.bias[-len(fitted.coef_) :] = torch.from_numpy(fitted.intercept_)
    return layer


def bag_probabilities(logits: Tensor, negatives: Sequence[int]) -> Tensor:
    """[bags, terms] from each field's logits [bags, fields, terms].

    A finding is a soft maximum over the fields, less an allowance for their number. Other terms are averaged.
    """
    scores = logits.mean(1)
    if negatives:
        odds = logits - logits[..., list(negatives)].logsumexp(-1, keepdim=True)
        scores = ((FOCUS_SHARPNESS * odds).logsumexp(1) - math.log(odds.shape[1])) / FOCUS_SHARPNESS
        scores[:, list(negatives)] = odds[..., list(negatives)].mean(1)
    return scores.softmax(-1)
