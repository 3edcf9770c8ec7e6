"""Strongly regularised linear models on frozen features. They carry over to other labs better than deeper ones."""

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

INVERSE_PENALTY = 0.002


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
