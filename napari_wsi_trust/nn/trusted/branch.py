"""One magnification's network. Trained attention decides where; a linear head on frozen features decides what."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_wsi_trust.nn.trusted.pooling import AttentionPool
from napari_wsi_trust.nn.trusted.rollout import rollout

# Lets a head with small, well-regularised weights reach evidence far above the number of terms.
EVIDENCE_SCALE = 4.0
# The share of its feature that a tile keeps when the magnification above ignored it.
LEAST_ZOOM_WEIGHT = 0.5


class TileReading(NamedTuple):
    """What a branch makes of each tile on its own, so it can be kept as more tiles arrive."""

    rollout: Tensor  # [..., tiles, squares], summing to 1 over a tile's squares
    summary: Tensor  # [..., tiles, features + width]: the attended frozen features, then the task token
    area: Tensor  # [..., tiles]: share of the tile that is tissue


class AttentionLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, tokens: Tensor, key_bias: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(tokens)
        update, weights = self.attention(normed, normed, normed, key_padding_mask=key_bias)
        tokens = tokens + update
        return tokens + self.feed_forward(tokens), weights


class Branch(nn.Module):
    def __init__(self, features: int, term_counts: Sequence[int], width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.task_tokens = nn.Embedding(len(term_counts), width)
        self.layers = nn.ModuleList(AttentionLayer(width, heads) for _ in range(layers))
        self.pool = AttentionPool(features + width, width)
        # One output more than terms: a gate that denies evidence to tissue which proves nothing.
        self.heads = nn.ModuleList(nn.Linear(features, count + 1) for count in term_counts)

    def read(self, squares: Tensor, tissue: Tensor, task: int, encoder_reach: Tensor | None = None) -> TileReading:
        """`squares` are standardised features [..., tiles, squares, features]; a square with no `tissue` is masked.

        A branch with no layers of its own takes the rollout through the encoder.
        """
        if self.layers:
            reach, token = self._attend(squares, tissue, task)
        else:
            reach = tissue if encoder_reach is None else tissue * encoder_reach
            token = self.task_tokens.weight[task].expand(*tissue.shape[:-1], -1)
        reach = F.normalize(reach, p=1, dim=-1, eps=1e-30)
        attended = (reach[..., None] * squares).sum(-2)
        return TileReading(reach, torch.cat([attended, token], dim=-1), tissue.mean(-1))

    def _attend(self, squares: Tensor, tissue: Tensor, task: int) -> tuple[Tensor, Tensor]:
        tokens = self.embed(squares).flatten(0, -3) + self.task_tokens.weight[task]
        tokens = torch.cat([self.task_tokens.weight[task].expand(len(tokens), 1, -1), tokens], dim=1)
        key_bias = F.pad(tissue.flatten(0, -2).log(), (1, 0))
        attentions = []
        for layer in self.layers:
            tokens, weights = layer(tokens, key_bias)
            attentions.append(weights)
        return rollout(attentions)[:, 1:].reshape(tissue.shape), tokens[:, 0].reshape(*tissue.shape[:-1], -1)

    def pooled(self, reading: TileReading, parent_heat: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the bag's feature [..., features] and its heatmap [..., tiles, squares], which sums to 1.

        `parent_heat` [..., tiles] is each tile's value in the heatmap above; the first branch has none.
        """
        chosen_by = torch.ones_like(reading.area)
        if parent_heat is not None:
            relative = parent_heat / parent_heat.amax(-1, keepdim=True).clamp_min(1e-12)
            chosen_by = LEAST_ZOOM_WEIGHT + (1 - LEAST_ZOOM_WEIGHT) * relative
        weights, pooled = self.pool(reading.summary, chosen_by, reading.area)
        # Scaled features would drift towards the mean of all tasks, of which a head has an opinion too.
        features = pooled[..., : self.embed.in_features] / (weights * chosen_by).sum(-1, keepdim=True)
        return features, reading.rollout * weights[..., None]

    def scores(self, features: Tensor, task: int) -> Tensor:
        """Return the head's scores [..., 1 + terms], the gate's first, for a square, a tile or a pooled bag."""
        scores: Tensor = self.heads[task](features)
        return scores


def gated_evidence(scores: Tensor) -> Tensor:
    """Return evidence [..., terms]. Tissue that proves nothing closes the gate, and gives none."""
    return EVIDENCE_SCALE * F.softplus(scores[..., 1:]) * scores[..., :1].sigmoid()
