"""Fitting a head in closed form, so that it learns the disease and not the lab.

Each direction is a contrast between terms within one source, whitened by all that varies within a term: the tissue,
the stain and the source. A loss on pooled examples would take whatever tells the sources apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.task import CLEAN_SUSPICION, Task
from napari_wsi_trust.training.examples import Labelled
from napari_wsi_trust.training.recipe import RECIPE

# The scores for a term that is not shown, and for one that is. Midway, neither gets much evidence.
NOT_SHOWN = -4.0
SHOWN = NOT_SHOWN - CLEAN_SUSPICION
# The gate's scores. It is half shut at 80% of the way from background to tissue that tells.
OPEN_GATE = 2.4
SHUT_GATE = -9.6
ALWAYS_OPEN_GATE = 8.0
# Against one case. Where no source has two terms, their whole difference then counts as the terms'.
SOURCE_PENALTY = 0.05


@dataclass(frozen=True)
class Group:
    """The examples of one label from one source."""

    source: int
    label: int
    is_of_slides: bool
    mean: Tensor
    #: The sum of the deviations' outer products.
    scatter: Tensor
    examples: int
    #: [cases, features]: each mosaic's or slide's mean.
    case_means: Tensor

    @property
    def vote(self) -> int:
        return min(len(self.case_means), RECIPE.cases_for_a_full_vote)


def fit_head(head: nn.Module, task: Task, examples: Sequence[Labelled]) -> None:
    """Set a head's weights. The label after the last term is background."""
    assert isinstance(head, nn.Linear)
    groups = [group for each in examples for group in _groups(each)]
    count = len(task.terms)
    of_terms = [group for group in groups if group.label < count]
    if len({group.label for group in of_terms}) < count:
        raise TrustError(f"The mosaics are too few to show every term of {task.name} clearly; raise --mosaics.")
    covariance = _covariance(groups)
    effects = _effects(of_terms, [group.label for group in of_terms])
    # Whole negative slides are what a screen must pass over, so they set its zero.
    anchors = [group for group in of_terms if group.is_of_slides and group.label in task.negative_indices] or of_terms
    origin = _mean([group.mean - effects[group.label] for group in anchors], anchors)
    centred = effects - effects.mean(0)
    directions = torch.linalg.solve(covariance, centred.T)
    # The map on those directions that gives each term's mean exactly its scores.
    weight = directions @ torch.linalg.pinv(centred @ directions, rtol=1e-8) * (SHOWN - NOT_SHOWN)
    head.weight[1:] = weight.T
    head.bias[1:] = NOT_SHOWN + (SHOWN - NOT_SHOWN) / count - (origin + effects.mean(0)) @ weight
    head.weight[0], head.bias[0] = _gate(task, groups, covariance)


def _gate(task: Task, groups: Sequence[Group], covariance: Tensor) -> tuple[Tensor, float]:
    """In a screen it tells a finding from background, such as the inflamed stroma that the terms' scores fall for."""
    background = [group for group in groups if group.label == len(task.terms)]
    telling = [g for g in groups if g.label < len(task.terms) and g.label not in task.negative_indices]
    if not background:
        return torch.zeros(len(covariance)), ALWAYS_OPEN_GATE
    shut, opened = _effects([*background, *telling], [0] * len(background) + [1] * len(telling))
    direction = torch.linalg.solve(covariance, opened - shut)
    low, high = (_mean([group.mean for group in each], each) @ direction for each in (background, telling))
    weight = direction * (OPEN_GATE - SHUT_GATE) / torch.maximum(high - low, (opened - shut) @ direction / 2)
    return weight, OPEN_GATE - float(_mean([group.mean for group in telling], telling) @ weight)


def _groups(labelled: Labelled) -> list[Group]:
    groups = []
    for source, label in sorted(set(zip(labelled.sources.tolist(), labelled.labels.tolist(), strict=True))):
        is_own = (labelled.sources == source) & (labelled.labels == label)
        features = labelled.features[is_own].double()
        deviations = features - features.mean(0)
        _, case, sizes = torch.unique(labelled.cases[is_own], return_inverse=True, return_counts=True)
        sums = features.new_zeros(len(sizes), features.shape[1]).index_add_(0, case, features)
        case_means = sums / sizes[:, None]
        scatter = deviations.T @ deviations
        groups.append(
            Group(source, label, labelled.is_of_slides, case_means.mean(0), scatter, len(features), case_means)
        )
    return groups


def _effects(groups: Sequence[Group], labels: Sequence[int]) -> Tensor:
    """Return [labels, features]: least squares of the groups' means on a label's effect plus a source's."""
    sources = [(group.is_of_slides, group.source) for group in groups]
    of_source = torch.tensor([[source == each for each in sorted(set(sources))] for source in sources])
    of_label = torch.eye(max(labels) + 1)[list(labels)]
    design = torch.cat([of_label, of_source], 1).double()
    weighted = design.T * torch.tensor([group.vote for group in groups])
    penalty = SOURCE_PENALTY * torch.cat([torch.zeros(of_label.shape[1]), torch.ones(of_source.shape[1])]).diag()
    solved = torch.linalg.solve(weighted @ design + penalty, weighted @ torch.stack([group.mean for group in groups]))
    return torch.as_tensor(solved[: of_label.shape[1]])


def _covariance(groups: Sequence[Group]) -> Tensor:
    """Add up what varies within a label: among tiles, among sources and, for whole slides, among the slides."""
    total = torch.zeros_like(groups[0].scatter)
    for is_of_slides in {group.is_of_slides for group in groups}:
        own = [group for group in groups if group.is_of_slides == is_of_slides]
        total += sum(group.scatter for group in own) / sum(group.examples for group in own)
        for label in {group.label for group in own}:
            total += _spread(torch.stack([group.mean for group in own if group.label == label]))
        if is_of_slides:
            largest = max(own, key=lambda group: group.examples)
            total += _spread(largest.case_means)
    return total + (RECIPE.head_ridge * total.diagonal().mean() + 1e-6) * torch.eye(len(total))


def _spread(rows: Tensor) -> Tensor:
    deviations = rows - rows.mean(0)
    return deviations.T @ deviations / len(rows)


def _mean(rows: Sequence[Tensor], groups: Sequence[Group]) -> Tensor:
    votes = torch.tensor([group.vote for group in groups]).double()
    return votes @ torch.stack(list(rows)) / votes.sum()
