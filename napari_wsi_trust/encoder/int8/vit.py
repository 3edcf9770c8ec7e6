"""The default encoder with its blocks in 8-bit integers. It is still a timm network, for inference on a CPU."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from napari_wsi_trust.encoder.int8.linear import LARGEST_CODE, Coding, Int8Linear, Spread

# Public domain, as the sample is. Changing it changes every feature.
CALIBRATION_PICTURE = Path(__file__).with_name("calibration.png")
# A few of an MLP's neurons fire up to thirty times harder than the rest, and would set the step for all.
OUTLIER_NEURONS = 16
GELU_MINIMUM = -0.17
# Over the loudest of the others that the calibration pixels bring out.
HEADROOM = 1.3
# Of a softmax's terms. It is well inside the range that bfloat16 and float32 share.
LARGEST_TOTAL = 1e30
# The first blocks' scores nearly always exceed it.
SHARP_BLOCKS = 3

Spreads = dict[nn.Module, Spread]


class Patches(nn.Module):
    """The patch embedding as a matrix product, which is faster than the convolution."""

    def __init__(self, convolution: Any, precision: torch.dtype) -> None:
        super().__init__()
        self._side_px = convolution.kernel_size[0]
        self._weight = convolution.weight.permute(0, 2, 3, 1).flatten(1).to(precision)
        self._bias = convolution.bias.clone()

    def forward(self, tiles: Tensor) -> Tensor:
        rows = tiles.permute(0, 2, 3, 1).to(self._weight.dtype)
        per_side = rows.shape[1] // self._side_px
        patches = rows.reshape(len(rows), per_side, self._side_px, per_side, -1).transpose(2, 3)
        tokens: Tensor = patches.reshape(len(rows), per_side**2, -1) @ self._weight.T + self._bias
        return tokens


class Int8Attention:
    def __init__(self, block: Any, spreads: Spreads, precision: torch.dtype, *, is_sharp: bool) -> None:
        self._attend = guarded_attention if is_sharp else unnormalised_attention
        self._norm = copy.deepcopy(block.norm1)
        self._heads = block.attn.num_heads
        self._precision = precision
        qkv = block.attn.qkv
        proj = block.attn.proj
        gain = torch.ones(qkv.out_features)
        gain[: proj.in_features] = block.attn.scale
        weight = qkv.weight * gain[:, None]
        self._qkv = Int8Linear(weight, qkv.bias * gain, Coding.balanced(spreads[qkv], qkv.weight), spreads[qkv].mean)
        # In integers, this small layer would double the error of the whole network.
        self._proj_weight = torch.ops.mkldnn._reorder_linear_weight(
            (proj.weight * block.ls1.gamma[:, None]).to(precision)
        )
        self._proj_bias = (proj.bias * block.ls1.gamma).to(precision)

    def __call__(self, tokens: Tensor, first: int | None) -> Tensor:
        """The update of the `first` tokens, or of all."""
        qkv = self._qkv(self._qkv.coding.encode(self._norm(tokens)), self._precision)
        mixed = torch.stack([self._mixed(tile, first) for tile in qkv.unbind()]).flatten(2)
        update: Tensor = torch.ops.mkldnn._linear_pointwise(mixed, self._proj_weight, self._proj_bias, "none", [], "")
        return update

    def _mixed(self, qkv: Tensor, first: int | None) -> Tensor:
        """One tile at a time, whose scores fit the cache."""
        queries, keys, values = qkv.view(len(qkv), 3, self._heads, -1).permute(1, 2, 0, 3).contiguous().unbind()
        return self._attend(queries[:, :first], keys, values).transpose(0, 1)


def guarded_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """In bfloat16 this is several times faster than torch's fused attention."""
    return (queries @ keys.mT).softmax(-1) @ values


def unnormalised_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The same, and faster still while the scores need no guard against overflow."""
    weights = (queries @ keys.mT).exp_()
    totals = weights.sum(-1, keepdim=True)
    least, most = map(float, totals.aminmax())
    if least > 1 / LARGEST_TOTAL and most < LARGEST_TOTAL:
        return (weights @ values).div_(totals)
    return guarded_attention(queries, keys, values)


class Int8Mlp:
    def __init__(self, block: Any, spreads: Spreads) -> None:
        self._norm = copy.deepcopy(block.norm2)
        fc1 = block.mlp.fc1
        fc2 = block.mlp.fc2
        gain = block.ls2.gamma
        inputs = spreads[fc1]
        hidden = spreads[fc2]
        loud, quiet = hidden.high.argsort(descending=True, stable=True).tensor_split([OUTLIER_NEURONS])
        coding = Coding.balanced(inputs, fc1.weight)
        self._loud_in, self._quiet_in = (
            Int8Linear(fc1.weight[neurons], fc1.bias[neurons], coding, inputs.mean) for neurons in (loud, quiet)
        )
        weight = fc2.weight * gain[:, None]
        bias = fc2.bias * gain
        self._loud_out = weight[:, loud].T.contiguous()
        step = (HEADROOM * hidden.high[quiet].max() - GELU_MINIMUM) / LARGEST_CODE
        self._quiet_out = Int8Linear(
            weight[:, quiet], bias, Coding(step, (-GELU_MINIMUM / step).ceil()), hidden.mean[quiet]
        )

    def __call__(self, tokens: Tensor) -> Tensor:
        codes = self._quiet_in.coding.encode(self._norm(tokens))
        update = self._quiet_out(self._quiet_in(codes, self._quiet_out.coding, gelu=True))
        update.flatten(0, 1).addmm_(self._loud_in(codes, gelu=True).flatten(0, 1), self._loud_out)
        return update


class Block(nn.Module):
    def __init__(self, attention: Int8Attention, mlp: Callable[[Tensor], Tensor], first: int | None = None) -> None:
        super().__init__()
        self.attention = attention
        self.mlp = mlp
        self._first = first

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.attention(tokens, self._first).float().add_(tokens[:, : self._first])
        return tokens.add_(self.mlp(tokens))


def calibration_pixels(side_px: int) -> Tensor:
    """[tiles, y, x, RGB]: skin at three scales, one with glass. They set the range of every layer."""
    with Image.open(CALIBRATION_PICTURE) as strip:
        count = strip.height // strip.width
        pixels = np.array(strip.resize((side_px, count * side_px)))
    return torch.from_numpy(pixels).reshape(count, side_px, side_px, 3)


def quantised(network: Any, examples: Tensor, precision: torch.dtype) -> Any:
    """A copy of a float32 `network`, for inputs like `examples`. What is not in integers is mostly in `precision`."""
    spreads: Spreads = {}
    with ExitStack() as hooks:
        for layer in network.blocks.modules():
            if isinstance(layer, nn.Linear):
                note = layer.register_forward_pre_hook(lambda layer, x: spreads.update({layer: Spread.of(x[0])}))
                hooks.enter_context(note)
        network.forward_features(examples)
    # The first MLP alone, in integers, would bring some squares down to a cosine of 0.7.
    mlps = [_float_mlp(network.blocks[0], precision)]
    mlps += [Int8Mlp(block, spreads) for block in network.blocks[1:]]
    attentions = [
        Int8Attention(block, spreads, precision, is_sharp=index < SHARP_BLOCKS)
        for index, block in enumerate(network.blocks)
    ]
    fast = _with_blocks(network, list(map(Block, attentions, mlps)))
    fast.patch_embed = Patches(network.patch_embed.proj, precision)
    return fast


def class_token_only(network: Any) -> Any:
    """A `quantised` network that spares its last block the other tokens."""
    *earlier, last = network.blocks

    def mlp(tokens: Tensor) -> Tensor:
        """Products of so few rows round differently with their number, which the count of cores would then decide."""
        return torch.cat([last.mlp(tile) for tile in torch.split(tokens, 1)])

    return _with_blocks(network, [*earlier, Block(last.attention, mlp, first=1)])


def _float_mlp(block: Any, precision: torch.dtype) -> Callable[[Tensor], Tensor]:
    norm, mlp, gain = copy.deepcopy((block.norm2, block.mlp, block.ls2.gamma))
    mlp.to(precision)
    return lambda tokens: mlp(norm(tokens).to(precision)) * gain


def _with_blocks(network: Any, blocks: list[Block]) -> Any:
    return copy.deepcopy(network, {id(network.blocks): nn.Sequential(*blocks)})
