"""Whether tiles look like what a task was trained on. Evidential uncertainty cannot tell that."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# How fast a prototype's vote fades as the cosine to it falls.
LOCALITY = 6.0


class Familiarity(nn.Module):
    """Two tests on tile features: which task's organ it is, and how far it is from that task's training data."""

    centres: Tensor
    whitening: Tensor

    def __init__(self, features: int, tasks: int) -> None:
        super().__init__()
        self.organ = nn.Linear(features, tasks)
        self.register_buffer("centres", torch.zeros(tasks, features))
        self.register_buffer("whitening", torch.zeros(tasks, features, features))

    def organ_shares(self, tiles: Tensor, area: Tensor) -> Tensor:
        """[tasks]: the share of the tissue that looks like each task's organ."""
        shares: Tensor = area @ self.organ(tiles).softmax(-1) / area.sum()
        return shares

    def distances(self, features: Tensor, task: int) -> Tensor:
        """Mahalanobis distance of each row, scaled so that the task's training data lie near 1."""
        return ((features - self.centres[task]) @ self.whitening[task]).square().mean(-1).sqrt()


class Likeness(nn.Module):
    """Votes of typical training tiles. A classifier must give a new organ to some task; these give it to none."""

    def __init__(self, features: int, tasks: int, prototypes: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.zeros(prototypes, features))
        self.votes = nn.Parameter(torch.zeros(tasks, prototypes))

    def nearness(self, tiles: Tensor) -> Tensor:
        """[tiles, prototypes]"""
        return (LOCALITY * (F.normalize(tiles, dim=-1) @ self.prototypes.T - 1)).exp()

    def forward(self, tiles: Tensor, task: int) -> Tensor:
        """For each tile: about 1 if it is like the task's training tiles, and 0 if like another's or like none."""
        return self.nearness(tiles) @ self.votes[task]
