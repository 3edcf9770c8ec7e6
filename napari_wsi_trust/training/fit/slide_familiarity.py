"""Fitting the tests of familiarity that only tasks learnt from whole slides have."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import RidgeCV
from torch import Tensor

from napari_wsi_trust.model.familiarity import SlideFamiliarity
from napari_wsi_trust.training.fit.familiarity import LEAST_VARIANCE

MOST_TILES_A_TASK = 40_000
ORGAN_PENALTIES = np.logspace(-1, 5, 13)


def fit_slide_familiarity(familiarity: SlideFamiliarity, slides: Mapping[int, Sequence[Tensor]]) -> None:
    """`slides` holds, by task, each slide's standardised tiles."""
    for task, own in slides.items():
        step = -(-sum(map(len, own)) // MOST_TILES_A_TASK)
        tiles = torch.cat([slide[::step] for slide in own]).double()
        covariance = torch.from_numpy(ledoit_wolf(tiles.numpy())[0]) + LEAST_VARIANCE * torch.eye(tiles.shape[1])
        familiarity.centres[task] = tiles.mean(0)
        familiarity.whitening[task] = torch.linalg.cholesky(covariance.inverse())
    if len(slides) > 1:
        means = torch.stack([slide.mean(0) for own in slides.values() for slide in own])
        is_of_task = np.repeat(np.eye(len(slides)), [len(own) for own in slides.values()], axis=0)
        ridge = RidgeCV(ORGAN_PENALTIES).fit(means.double().numpy(), is_of_task)
        familiarity.organ_weights[list(slides)] = torch.from_numpy(ridge.coef_).float()
        familiarity.organ_offsets[list(slides)] = torch.from_numpy(ridge.intercept_).float()
