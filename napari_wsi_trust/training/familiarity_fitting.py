"""Fitting the tests of familiarity."""

from collections.abc import Sequence

import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor

from napari_wsi_trust.nn.config import Task
from napari_wsi_trust.nn.familiarity import Familiarity
from napari_wsi_trust.training.linear import fit_linear

ORGAN_FIELDS_A_BAG = 4
# Keeps a task with very few cases invertible. Features have variance 1.
LEAST_VARIANCE = 1e-3


def fit_familiarity(familiarity: Familiarity, tasks: Sequence[Task], bags: Sequence[Sequence[Tensor]]) -> None:
    """`bags` holds each task's standardised fields, a bag at a time."""
    for index, (task, own) in enumerate(zip(tasks, bags, strict=True)):
        compared = torch.stack([bag.mean(0) for bag in own]) if task.learnt_from_slides else torch.cat(list(own))
        covariance = torch.from_numpy(ledoit_wolf(compared.double().numpy())[0])
        precision = torch.linalg.inv(covariance + LEAST_VARIANCE * torch.eye(len(covariance)))
        familiarity.centres[index], familiarity.whitening[index] = compared.mean(0), torch.linalg.cholesky(precision)
    fields = [torch.cat([bag[:: -(-len(bag) // ORGAN_FIELDS_A_BAG)] for bag in own]) for own in bags]
    organs = torch.cat([torch.full([len(own)], index) for index, own in enumerate(fields)])
    fit_linear(familiarity.organ, torch.cat(fields), organs)
