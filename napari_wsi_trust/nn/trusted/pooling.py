"""Pooling by attention, and by share of tissue."""

import torch
from torch import Tensor, nn

SUBSTANTIAL_AREA = 0.2


class AttentionPool(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, tiles: Tensor, chosen_by: Tensor, area: Tensor) -> tuple[Tensor, Tensor]:
        """The tiles' weights [..., tiles] and the pooled feature [..., features].

        Each tile is first scaled by the rollout value that chose it, which lets gradients reach the branch
        above. A tile counts in proportion to its `area`, so a sliver of tissue is not a whole vote.
        """
        # The scaling comes after each product, which spares two copies of a large bag.
        hidden = self.hidden(tiles) * chosen_by[..., None]
        weights = (self.score(hidden.tanh()).squeeze(-1) + area.log()).softmax(-1)
        return weights, ((weights * chosen_by)[..., None, :] @ tiles).squeeze(-2)


def tissue_mean(squares: Tensor, tissue: Tensor) -> Tensor:
    """One feature a tile, from its squares [..., squares, features] and their shares of tissue [..., squares]."""
    return (squares * tissue[..., None]).sum(-2) / tissue.sum(-1, keepdim=True)


def area_pooled(grid: Tensor, per_side: int) -> Tensor:
    """[tiles, per_side², values]: means over a grid [tiles, y, x, values] whose side `per_side` need not divide."""
    side = grid.shape[1]
    overlap = torch.eye(side, device=grid.device).repeat_interleave(per_side, 0).reshape(per_side, side, side).mean(1)
    return torch.einsum("ry,cx,fyxv->frcv", overlap, overlap, grid).flatten(1, 2)


def substantial(area: Tensor) -> Tensor:
    """Which tiles hold enough tissue to be judged on their own. At least one does."""
    return area >= area.max().clamp_max(SUBSTANTIAL_AREA)
