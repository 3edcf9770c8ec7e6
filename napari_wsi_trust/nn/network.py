"""Every trained weight, in one module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from napari_wsi_trust.nn.branch import Branch
from napari_wsi_trust.nn.config import NetworkSize
from napari_wsi_trust.nn.familiarity import Familiarity
from napari_wsi_trust.nn.mecformer import MECFormer


class Network(nn.Module):
    feature_mean: Tensor
    feature_deviation: Tensor

    def __init__(
        self,
        features: int,
        rungs: int,
        task_terms: Sequence[Sequence[str]],
        branch: NetworkSize,
        mecformer: NetworkSize,
    ) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(rungs, features))
        self.register_buffer("feature_deviation", torch.ones(rungs, features))
        term_counts = [len(terms) for terms in task_terms]
        self.branches = [Branch(features, term_counts, **branch.model_dump()) for _ in range(rungs)]
        self.add_module("rungs", nn.ModuleList(self.branches))
        self.mecformer = MECFormer(features, task_terms, **mecformer.model_dump())
        self.familiarity = Familiarity(features, len(task_terms))

    def standardised(self, cells: Tensor, rung: int) -> Tensor:
        """The encoder's features as every part here takes them."""
        return (cells.float() - self.feature_mean[rung]) / self.feature_deviation[rung]
