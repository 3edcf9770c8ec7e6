"""MECFormer's language decoder, which spells a term word by word."""

import torch
from torch import Tensor, nn

from napari_wsi_trust.nn.mecformer.vocabulary import PAD, Vocabulary


def _sinusoids(positions: int, width: int) -> Tensor:
    angles = torch.arange(1, positions + 1)[:, None] * torch.logspace(0, -4, width // 2 + 1)[:-1]
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class TermDecoder(nn.Module):
    def __init__(self, vocabulary: Vocabulary, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.words = nn.Embedding(len(vocabulary), width, padding_idx=PAD)
        self.positions = nn.Parameter(_sinusoids(vocabulary.positions, width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, 4 * width, dropout, batch_first=True) for _ in range(layers)
        )
        self.to_words = nn.Linear(width, len(vocabulary), bias=False)

    def forward(self, tokens: Tensor, tiles: Tensor) -> Tensor:
        """Log-probabilities [bags, tokens, words] of the word after each token, seeing no later token."""
        count = tokens.shape[1]
        hidden = self.words(tokens) + self.positions[:count]
        # Padding only follows a term, so this hides it from every word too.
        later = torch.ones(count, count, dtype=torch.bool).triu(1)
        for layer in self.layers:
            hidden = layer(hidden, tiles, tgt_mask=later)
        logits: Tensor = self.to_words(hidden)
        return logits.log_softmax(-1)

    def log_likelihood(self, terms: Tensor, tiles: Tensor) -> Tensor:
        """[bags]: of each bag's encoded term, <eos> included."""
        following = terms[:, 1:]
        per_word: Tensor = self(terms[:, :-1], tiles).gather(-1, following[..., None]).squeeze(-1)
        return (per_word * (following != PAD)).sum(-1)
