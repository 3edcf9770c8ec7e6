"""Every trained weight, in one module."""

import torch
from torch import Tensor, nn

from napari_wsi_trust.model.config import ModelConfig, Task
from napari_wsi_trust.model.familiarity import Familiarity, Likeness
from napari_wsi_trust.nn.mecformer.network import MECFormer
from napari_wsi_trust.nn.trusted.branch import Branch

FOCAL_TASK_DECODED_TILES = 32
MOST_DECODED_TILES = 8192


class Network(nn.Module):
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

    def standardised(self, squares: Tensor, magnification: int) -> Tensor:
        """The encoder's features as every part here takes them."""
        return (squares.float() - self.feature_mean[magnification]) / self.feature_deviation[magnification]


def decoded_tiles(task: Task, attention: Tensor) -> Tensor:
    """Which tiles the decoder reads, in their order. Where a small focus may decide, it must be among them."""
    if task.learnt_from_slides and task.negatives:
        return attention.argsort(descending=True, stable=True)[:FOCAL_TASK_DECODED_TILES].sort().values
    return torch.arange(0, len(attention), -(-len(attention) // MOST_DECODED_TILES))
