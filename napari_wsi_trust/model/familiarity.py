"""Whether tiles look like what a task was trained on. Evidential uncertainty cannot tell that."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# How fast a prototype's vote fades as the cosine to it falls.
LOCALITY = 6.0
# A slide is judged by its more typical tiles, since its least typical ones are folds, fat and edges.
TYPICAL_SHARE = 0.25
MOST_COMPARED_TILES = 2048
SAY_OF_THE_MEAN = 1 / 3
# Far past any limit. It keeps the distance of wild features finite.
LARGEST_SHORTFALL = 10.0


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
        return mahalanobis(features, self.centres[task], self.whitening[task])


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


class SlideFamiliarity(nn.Module):
    """Two tests that sharpen the distance of a slide's mean tile: that of its tiles, and which task it is like."""

    centres: Tensor
    whitening: Tensor
    #: A least-squares map from a slide's mean tile to about 1 for its own task, and 0 for each other.
    organ_weights: Tensor
    organ_offsets: Tensor

    def __init__(self, features: int, tasks: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(tasks, features))
        self.register_buffer("whitening", torch.zeros(tasks, features, features))
        self.register_buffer("organ_weights", torch.zeros(tasks, features))
        self.register_buffer("organ_offsets", torch.ones(tasks))

    def forward(self, tiles: Tensor, task: int, distance_of_mean: float) -> float:
        """Return the slide's distance from the task's training slides, which lie near 1."""
        compared = tiles[:: -(-len(tiles) // MOST_COMPARED_TILES)]
        of_tiles = mahalanobis(compared, self.centres[task], self.whitening[task]).quantile(TYPICAL_SHARE)
        shortfall = F.relu(1 - tiles.mean(0) @ self.organ_weights[task] - self.organ_offsets[task])
        distance = of_tiles ** (1 - SAY_OF_THE_MEAN) * distance_of_mean**SAY_OF_THE_MEAN
        return float(distance * shortfall.clamp(max=LARGEST_SHORTFALL).exp())


def mahalanobis(features: Tensor, centre: Tensor, whitening: Tensor) -> Tensor:
    """Return each row's distance, scaled so that the data behind `whitening` lie near 1."""
    return ((features - centre) @ whitening).square().mean(-1).sqrt()
