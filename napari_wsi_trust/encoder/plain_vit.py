"""A plain vision transformer for inference, with timm's names for its parts and the same results.

It runs the default encoder, because importing timm would take a third of a short analysis, and checkpoints in the
Transformers format.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True, kw_only=True)
class VitShape:
    """The sizes and parts of a plain ViT."""

    patch_px: int
    width: int
    depth: int
    heads: int
    #: Of the MLP, after any gate.
    hidden_width: int
    registers: int = 0
    has_layer_scale: bool = False
    has_swiglu: bool = False
    has_qkv_bias: bool = True
    epsilon: float = 1e-6


class PatchEmbed(nn.Module):
    """Turns each patch of pixels into a token."""

    def __init__(self, shape: VitShape) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, shape.width, shape.patch_px, stride=shape.patch_px)

    def forward(self, pixels: Tensor) -> Tensor:
        tokens: Tensor = self.proj(pixels).flatten(2).transpose(1, 2)
        return tokens


class Attention(nn.Module):
    """Self-attention. Unless it is fused, its matrices pass through `attn_drop`, where a hook can see them."""

    def __init__(self, shape: VitShape) -> None:
        super().__init__()
        self.num_heads = shape.heads
        self.scale = (shape.width // shape.heads) ** -0.5
        self.fused_attn = True
        self.qkv = nn.Linear(shape.width, 3 * shape.width, bias=shape.has_qkv_bias)
        self.attn_drop = nn.Identity()
        self.proj = nn.Linear(shape.width, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        if self.fused_attn:
            mixed = F.scaled_dot_product_attention(queries, keys, values)
        else:
            mixed = self.attn_drop((queries * self.scale @ keys.mT).softmax(-1)) @ values
        update: Tensor = self.proj(mixed.transpose(1, 2).flatten(2))
        return update


class Mlp(nn.Module):
    """Two layers with GELU between them, or SwiGLU, whose gates are the first half of the first layer."""

    def __init__(self, shape: VitShape) -> None:
        super().__init__()
        self._is_gated = shape.has_swiglu
        self.fc1 = nn.Linear(shape.width, shape.hidden_width * (2 if shape.has_swiglu else 1))
        self.act = nn.SiLU() if shape.has_swiglu else nn.GELU()
        self.fc2 = nn.Linear(shape.hidden_width, shape.width)

    def forward(self, tokens: Tensor) -> Tensor:
        if self._is_gated:
            gates, values = self.fc1(tokens).chunk(2, -1)
            hidden = self.act(gates) * values
        else:
            hidden = self.act(self.fc1(tokens))
        update: Tensor = self.fc2(hidden)
        return update


class LayerScale(nn.Module):
    """A gain for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Block(nn.Module):
    """Attention and then an MLP, each added to its input."""

    def __init__(self, shape: VitShape) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(shape.width, shape.epsilon)
        self.attn = Attention(shape)
        self.ls1 = LayerScale(shape.width) if shape.has_layer_scale else nn.Identity()
        self.norm2 = nn.LayerNorm(shape.width, shape.epsilon)
        self.mlp = Mlp(shape)
        self.ls2 = LayerScale(shape.width) if shape.has_layer_scale else nn.Identity()

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn(self.norm1(tokens)))
        updated: Tensor = tokens + self.ls2(self.mlp(self.norm2(tokens)))
        return updated


class PlainVit(nn.Module):
    """The class token, any registers and then the patches. Only the patches have a position added."""

    has_class_token = True
    global_pool = "token"

    def __init__(self, shape: VitShape, tile_px: int) -> None:
        super().__init__()
        self.num_prefix_tokens = 1 + shape.registers
        self.tokens_per_side = tile_px // shape.patch_px
        self.cls_token = nn.Parameter(torch.zeros(1, 1, shape.width))
        self.reg_token = nn.Parameter(torch.zeros(1, shape.registers, shape.width))
        self.pos_embed = nn.Parameter(torch.zeros(1, self.tokens_per_side**2, shape.width))
        self.patch_embed = PatchEmbed(shape)
        self.blocks = nn.Sequential(*(Block(shape) for _ in range(shape.depth)))
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward_features(self, pixels: Tensor) -> Tensor:
        """Return [tiles, tokens, width], from normalised pixels [tiles, RGB, y, x]."""
        prefix = [each.expand(len(pixels), -1, -1) for each in (self.cls_token, self.reg_token)]
        tokens: Tensor = self.norm(self.blocks(torch.cat([*prefix, self.patch_embed(pixels) + self.pos_embed], 1)))
        return tokens

    def forward_head(self, tokens: Tensor, pre_logits: bool) -> Tensor:
        """Return the class token. There is no classifier to stop before."""
        return tokens[:, 0]

    def resized_positions(self, positions: Tensor, *, antialias: bool) -> Tensor:
        """Fit the positions [1, patches, width] that were learnt at another input size to this one."""
        if positions.shape == self.pos_embed.shape:
            return positions
        side = math.isqrt(positions.shape[1])
        grid = positions.reshape(1, side, side, -1).permute(0, 3, 1, 2)
        resized: Tensor = F.interpolate(grid, self.tokens_per_side, mode="bicubic", antialias=antialias)
        return resized.permute(0, 2, 3, 1).flatten(1, 2)
