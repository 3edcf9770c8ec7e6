"""Every trained weight, in one module."""

from typing import TypedDict

import torch
from torch import Tensor, nn

from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.familiarity import Familiarity, Likeness, SlideFamiliarity
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.nn.mecformer.network import Decoding, MECFormer
from napari_wsi_trust.nn.trusted.branch import Branch

# The Nyström encoder's memory grows with the bag, and an even share of a large one says the same.
MOST_DECODED_TILES = 8192


class FamiliarityScores(TypedDict):
    """The measurements of familiarity, by their names in `Measurements`."""

    organ_over_chance: float
    likeness: float
    distance: float


class Network(nn.Module):
    """A branch for each magnification, MECFormer, and the tests of familiarity."""

    feature_mean: Tensor
    feature_deviation: Tensor
    #: Applied to the decoder's input, so that a few strong directions do not drown the rest.
    sphering: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        features = config.features
        task_terms = [task.terms for task in config.tasks]
        self.register_buffer("feature_mean", torch.zeros(config.magnifications, features))
        self.register_buffer("feature_deviation", torch.ones(config.magnifications, features))
        self.register_buffer("sphering", torch.eye(features))
        term_counts = [len(terms) for terms in task_terms]
        self.branches = [
            Branch(features, term_counts, **config.branch.model_dump()) for _ in range(config.magnifications)
        ]
        self.add_module("rungs", nn.ModuleList(self.branches))
        self.mecformer = MECFormer(features, task_terms, **config.mecformer.model_dump())
        self.familiarity = Familiarity(features, len(task_terms))
        self.likeness = Likeness(features, len(task_terms), config.prototypes) if config.prototypes else None
        self.slide_familiarity = SlideFamiliarity(features, len(task_terms)) if config.has_slide_familiarity else None

    def standardised(self, squares: Tensor, magnification: int) -> Tensor:
        """The encoder's features as every part here takes them."""
        return (squares.float() - self.feature_mean[magnification]) / self.feature_deviation[magnification]

    def decode(self, tiles: Tensor, task_index: int) -> Decoding:
        """Score the task's terms, from standardised features [tiles, features]."""
        return self.mecformer.decode(tiles @ self.sphering, task_index)

    def familiarity_of(
        self, tiles: Tensor, area: Tensor, task_index: int, supervision: Supervision
    ) -> FamiliarityScores:
        """Measure how much a fair sample of standardised tiles looks like the task's training data."""
        organ_shares = self.familiarity.organ_shares(tiles, area)
        likeness = 1.0
        compared = tiles.mean(0, keepdim=True) if supervision is Supervision.SLIDES else tiles
        distance = float(torch.median(self.familiarity.distances(compared, task_index)))
        if supervision is Supervision.SLIDES:
            distance = self.slide_familiarity(tiles, task_index, distance) if self.slide_familiarity else distance
        elif self.likeness:
            likeness = float(area @ self.likeness(tiles, task_index) / area.sum())
        return FamiliarityScores(
            organ_over_chance=float(organ_shares[task_index] / organ_shares.mean()),
            likeness=likeness,
            distance=distance,
        )


def decoded_tiles(task: Task, attention: Tensor) -> Tensor:
    """Return which tiles the decoder reads, in their order, for a task that does not screen."""
    if task.decoded_tiles:
        return attention.argsort(descending=True, stable=True)[: task.decoded_tiles].sort().values
    return torch.arange(0, len(attention), -(-len(attention) // MOST_DECODED_TILES))
