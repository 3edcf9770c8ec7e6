"""Pooling by attention, and by share of tissue."""

import torch
from torch import Tensor, nn

SUBSTANTIAL_AREA = 0.2


class AttentionPool(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, fields: Tensor, chosen_by: Tensor, area: Tensor) -> tuple[Tensor, Tensor]:
        """The fields' weights [..., fields] and the pooled feature [..., features].

        Each field is first scaled by the rollout value that chose it, which lets gradients reach the branch
        above. A field counts in proportion to its `area`, so a sliver of tissue is not a whole vote.
        """
        # The scaling comes after each product, which spares two copies of a large bag.
        hidden = self.hidden(fields) * chosen_by[..., None]
        weights = (self.score(hidden.tanh()).squeeze(-1) + area.log()).softmax(-1)
        return weights, ((weights * chosen_by)[..., None, :] @ fields).squeeze(-2)


def tissue_mean(cells: Tensor, tissue: Tensor) -> Tensor:
    """One feature a field, from its cells [..., cells, features] and their shares of tissue [..., cells]."""
    return (cells * tissue[..., None]).sum(-2) / tissue.sum(-1, keepdim=True)


def area_pooled(grid: Tensor, per_side: int) -> Tensor:
    """[fields, per_side², values]: means over a grid [fields, y, x, values] whose side `per_side` need not divide."""
    side = grid.shape[1]
    overlap = torch.eye(side, device=grid.device).repeat_interleave(per_side, 0).reshape(per_side, side, side).mean(1)
    return torch.einsum("ry,cx,fyxv->frcv", overlap, overlap, grid).flatten(1, 2)


def substantial(area: Tensor) -> Tensor:
    """Which fields hold enough tissue to be judged on their own. At least one does."""
    return area >= area.max().clamp_max(SUBSTANTIAL_AREA)
