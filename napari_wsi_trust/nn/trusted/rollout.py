"""Attention rollout."""

from collections.abc import Sequence

from torch import Tensor


def rollout(attentions: Sequence[Tensor]) -> Tensor:
    """How much of token 0's output comes from each input token, counting the residual paths.

    `attentions` are [..., tokens, tokens], averaged over heads, first layer first. Only one row of the
    product is needed, so it is carried back from the last layer.
    """
    row = attentions[0].new_zeros(attentions[0].shape[:-1])
    row[..., 0] = 1
    for attention in reversed(attentions):
        row = (row + (row[..., None] * attention).sum(-2)) / 2
    return row
