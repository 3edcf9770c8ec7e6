"""MECFormer's encoder layer: attention whose cost grows in step with the number of tiles."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

INVERSE_ITERATIONS = 6
CONVOLUTION_TAPS = 33


def pseudo_inverse(matrix: Tensor) -> Tensor:
    """Of [..., heads, n, n], by iteration. The start is scaled for each bag, so bags do not affect each other."""
    largest_row, largest_col = (matrix.abs().sum(axis).amax((-2, -1)) for axis in (-1, -2))
    inverse = matrix.mT / (largest_row * largest_col)[..., None, None, None]
    eye = torch.eye(matrix.shape[-1])
    for _ in range(INVERSE_ITERATIONS):
        product = matrix @ inverse
        inverse = inverse @ (13 * eye - product @ (15 * eye - product @ (7 * eye - product))) / 4
    return inverse


class NystromLayer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.landmarks = width // 2
        self.norm = nn.LayerNorm(width)
        self.to_qkv = nn.Linear(width, 3 * width, bias=False)
        self.convolution = nn.Conv2d(heads, heads, (CONVOLUTION_TAPS, 1), padding="same", groups=heads, bias=False)
        nn.init.zeros_(self.convolution.weight)  # Training bags have no order, so it would start as noise.
        self.output = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))

    def forward(self, tokens: Tensor) -> Tensor:
        """[bags, tiles, width] in and out. Exact while there are no more tiles than landmarks."""
        count = tokens.shape[1]
        is_exact = count <= self.landmarks
        padded = F.pad(self.norm(tokens), (0, 0, 0 if is_exact else -count % self.landmarks, 0))
        query, key, value = self.to_qkv(padded).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query = query / query.shape[-1] ** 0.5
        mixed = (query @ key.mT).softmax(-1) @ value if is_exact else self._approximate(query, key, value)
        merged = (mixed + self.convolution(value)).transpose(1, 2).flatten(2)
        update: Tensor = self.output(merged[:, -count:])  # The padding went in front.
        return tokens + update

    def _approximate(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query_marks, key_marks = (
            part.reshape(*part.shape[:2], self.landmarks, -1, part.shape[-1]).mean(3) for part in (query, key)
        )
        to_marks = (query @ key_marks.mT).softmax(-1)
        among_marks = (query_marks @ key_marks.mT).softmax(-1)
        from_marks = (query_marks @ key.mT).softmax(-1)
        return to_marks @ (pseudo_inverse(among_marks) @ (from_marks @ value))
