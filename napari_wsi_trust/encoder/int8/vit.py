"""A ViT with some or all parts of its blocks in 8-bit integers, for inference on a CPU."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from napari_wsi_trust.encoder.backbone import is_vit
from napari_wsi_trust.encoder.int8.attention import Attention, Layer
from napari_wsi_trust.encoder.int8.linear import Coding, FloatLinear, Int8Linear, Measured, Spread, TokenStepLinear
from napari_wsi_trust.encoder.int8.mlp import GeluMlp, SwigluMlp

#: Each is either in integers or in floating point.
PARTS = ("attn.qkv", "attn.proj", "mlp")
LAYERS = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
OTHER_WEIGHTS = ("norm1", "norm2", "ls1", "ls2")
# The first blocks' scores nearly always overflow without a guard.
SHARP_BLOCKS = 3


class Patches(nn.Module):
    """The patch embedding as a matrix product, which is faster than the convolution."""

    def __init__(self, convolution: Any, precision: torch.dtype) -> None:
        super().__init__()
        self._side_px = convolution.kernel_size[0]
        self._weight = convolution.weight.permute(0, 2, 3, 1).flatten(1).to(precision)
        self._bias = 0 if convolution.bias is None else convolution.bias.clone()

    def forward(self, tiles: Tensor) -> Tensor:
        rows = tiles.permute(0, 2, 3, 1).to(self._weight.dtype)
        per_side = rows.shape[1] // self._side_px
        patches = rows.reshape(len(rows), per_side, self._side_px, per_side, -1).transpose(2, 3)
        tokens: Tensor = patches.reshape(len(rows), per_side**2, -1) @ self._weight.T + self._bias
        return tokens


class Block(nn.Module):
    """A block that updates the `first` tokens alone, or all."""

    def __init__(self, attention: Attention, mlp: Layer, first: int | None = None) -> None:
        super().__init__()
        self.attention = attention
        self.mlp = mlp
        self._first = first

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.attention(tokens, self._first).float().add_(tokens[:, : self._first])
        return tokens.add_(self.mlp(tokens))


def can_quantise(network: Any) -> bool:
    """Whether it is a ViT whose blocks hold nothing but the parts that are rebuilt here."""
    return is_vit(network) and all(map(_is_plain, network.blocks))


def _is_plain(block: Any) -> bool:
    owners = {name.rpartition(".")[0] for name, _ in block.named_parameters()}
    if type(block).__name__ != "Block" or not set(LAYERS) <= owners <= {*LAYERS, *OTHER_WEIGHTS}:
        return False
    activation = type(block.mlp.act).__name__
    if _is_gated(block):
        return activation == "SiLU" and not getattr(block.mlp, "gate_last", False)
    return activation == "GELU"


def _is_gated(block: Any) -> bool:
    return bool(block.mlp.fc1.out_features > block.mlp.fc2.in_features)


def quantised_block(
    block: Any, index: int, spreads: Mapping[str, Spread], floating: Collection[str], precision: torch.dtype
) -> Block:
    """Rebuild a float32 block. Its `floating` parts are in `precision`, and `spreads` are those of its `LAYERS`."""
    qkv, proj, fc1, fc2 = (_measured(block.get_submodule(name), spreads[name]) for name in LAYERS)
    proj = proj.scaled(block.ls1(torch.ones_like(proj.bias)))
    attention = Attention(
        _qkv(block, qkv, precision, is_floating="attn.qkv" in floating),
        FloatLinear(proj.weight, proj.bias, precision) if "attn.proj" in floating else TokenStepLinear(proj),
        block.attn.num_heads,
        is_sharp=index < SHARP_BLOCKS,
    )
    norm, gain = copy.deepcopy((block.norm2, block.ls2))
    if "mlp" in floating:
        float_mlp = copy.deepcopy(block.mlp).to(precision)
        return Block(attention, lambda tokens: gain(float_mlp(norm(tokens).to(precision))))
    mlp = (SwigluMlp if _is_gated(block) else GeluMlp)(fc1, fc2.scaled(gain(torch.ones_like(fc2.bias))))
    return Block(attention, lambda tokens: mlp(norm(tokens)))


def _measured(layer: Any, inputs: Spread) -> Measured:
    return Measured(layer.weight, torch.zeros(layer.out_features) if layer.bias is None else layer.bias, inputs)


def _qkv(block: Any, layer: Measured, precision: torch.dtype, *, is_floating: bool) -> Layer:
    norm = copy.deepcopy(block.norm1)
    query_scale = torch.ones_like(layer.bias)
    query_scale[: len(query_scale) // 3] = block.attn.scale
    weight, bias, inputs = layer.scaled(query_scale)
    if is_floating:
        floats = FloatLinear(weight, bias, precision)
        return lambda tokens: floats(norm(tokens))
    integers = Int8Linear(weight, bias, Coding.balanced(inputs, layer.weight), inputs.mean)
    return lambda tokens: integers(integers.coding.encode(norm(tokens)), precision)


def assembled(network: Any, blocks: Sequence[Block], precision: torch.dtype) -> Any:
    """Return a copy of a float32 `network` that runs these blocks."""
    fast = _with_blocks(network, blocks)
    stem = network.patch_embed
    is_convolution_alone = {name for name, _ in stem.named_parameters()} <= {"proj.weight", "proj.bias"}
    if is_convolution_alone and not getattr(network, "dynamic_img_size", False):
        fast.patch_embed = Patches(stem.proj, precision)
    return fast


def class_token_only(network: Any) -> Any:
    """Return an `assembled` network that spares its last block the other tokens."""
    *earlier, last = network.blocks

    def mlp(tokens: Tensor) -> Tensor:
        """Products of so few rows round differently with their number, which the count of cores would then decide."""
        return torch.cat([last.mlp(tile) for tile in torch.split(tokens, 1)])

    return _with_blocks(network, [*earlier, Block(last.attention, mlp, first=1)])


def _with_blocks(network: Any, blocks: Sequence[Block]) -> Any:
    return copy.deepcopy(network, {id(network.blocks): nn.Sequential(*blocks)})
