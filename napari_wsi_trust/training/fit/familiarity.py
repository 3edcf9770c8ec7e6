"""Fitting the tests of familiarity."""

from collections.abc import Mapping, Sequence

import torch
from sklearn.cluster import KMeans
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.model.familiarity import Familiarity, Likeness
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.training.fit.linear import fit_linear

ORGAN_TILES_A_TASK = 4096
LEAST_ORGAN_TILES_A_BAG = 4
# Keeps a task with very few cases invertible. Features have variance 1.
LEAST_VARIANCE = 1e-3
LEAST_TILES_A_PROTOTYPE = 4
VOTE_PENALTY = 0.1


def fit_familiarity(familiarity: Familiarity, tasks: Sequence[Task], bags: Sequence[Sequence[Tensor]]) -> None:
    """`bags` holds each task's standardised tiles, a bag at a time."""
    for index, (task, own) in enumerate(zip(tasks, bags, strict=True)):
        is_of_slides = task.supervision is Supervision.SLIDES
        compared = torch.stack([bag.mean(0) for bag in own]) if is_of_slides else torch.cat(list(own))
        covariance = torch.from_numpy(ledoit_wolf(compared.double().numpy())[0])
        precision = torch.linalg.inv(covariance + LEAST_VARIANCE * torch.eye(len(covariance)))
        familiarity.centres[index] = compared.mean(0)
        familiarity.whitening[index] = torch.linalg.cholesky(precision)
    tiles = [_some_tiles(own) for own in bags]
    organs = torch.cat([torch.full([len(own)], index) for index, own in enumerate(tiles)])
    fit_linear(familiarity.organ, torch.cat(tiles), organs)


def _some_tiles(bags: Sequence[Tensor]) -> Tensor:
    """As many of each bag, so that a large slide has no more say than a small one."""
    most = max(ORGAN_TILES_A_TASK // max(sum(len(bag) > 1 for bag in bags), 1), LEAST_ORGAN_TILES_A_BAG)
    return torch.cat([bag[:: -(-len(bag) // most)] for bag in bags])


def fit_likeness(likeness: Likeness, tiles: Mapping[int, Tensor]) -> None:
    """`tiles` holds, by task, the standardised training tiles."""
    centres = []
    for own in tiles.values():
        count = min(len(likeness.prototypes) // len(tiles), -(-len(own) // LEAST_TILES_A_PROTOTYPE))
        centres.append(torch.from_numpy(KMeans(count, random_state=0).fit(F.normalize(own).numpy()).cluster_centers_))
    used = sum(map(len, centres))
    likeness.prototypes[:used] = F.normalize(torch.cat(centres))
    tasks = torch.cat([torch.full([len(own)], task) for task, own in tiles.items()])
    nearness = likeness.nearness(torch.cat(list(tiles.values())))[:, :used].double()
    for task in tiles:
        ridge = Ridge(VOTE_PENALTY, fit_intercept=False)
        ridge.fit(nearness.numpy(), (tasks == task).numpy(), compute_sample_weight("balanced", tasks))
        votes = torch.from_numpy(ridge.coef_)
        # Tasks that share an organ would otherwise split its votes.
        likeness.votes[task, :used] = votes / (nearness[tasks == task] @ votes).mean()
