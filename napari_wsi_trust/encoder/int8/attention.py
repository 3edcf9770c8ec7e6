"""A block's attention, between two layers that may each be in integers."""

from collections.abc import Callable

import torch
from torch import Tensor

# Of a softmax's terms. It is well inside the range that bfloat16 and float32 share.
LARGEST_TOTAL = 1e30

Layer = Callable[[Tensor], Tensor]


class Attention:
    """`qkv` takes the tokens before their norm, and gives queries that are already scaled."""

    def __init__(self, qkv: Layer, proj: Layer, heads: int, *, is_sharp: bool) -> None:
        self._qkv = qkv
        self._proj = proj
        self._heads = heads
        self._attend = guarded_attention if is_sharp else unnormalised_attention

    def __call__(self, tokens: Tensor, first: int | None) -> Tensor:
        """The update of the `first` tokens, or of all."""
        return self._proj(torch.stack([self._mixed(tile, first) for tile in self._qkv(tokens).unbind()]).flatten(2))

    def _mixed(self, qkv: Tensor, first: int | None) -> Tensor:
        """One tile at a time, whose scores fit the cache."""
        queries, keys, values = qkv.view(len(qkv), 3, self._heads, -1).permute(1, 2, 0, 3).contiguous().unbind()
        return self._attend(queries[:, :first], keys, values).transpose(0, 1)


def guarded_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Plain attention, which in bfloat16 is several times faster than torch's fused attention."""
    return (queries @ keys.mT).softmax(-1) @ values


def unnormalised_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention that is faster still while the scores need no guard against overflow."""
    weights = (queries @ keys.mT).exp_()
    totals = weights.sum(-1, keepdim=True)
    least, most = map(float, totals.aminmax())
    if least > 1 / LARGEST_TOTAL and most < LARGEST_TOTAL:
        return (weights @ values).div_(totals)
    return guarded_attention(queries, keys, values)
