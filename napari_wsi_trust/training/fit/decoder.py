"""Fitting MECFormer, once the heads can teach it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.training.examples import Members
from napari_wsi_trust.training.fit.optimise import at_rate, halved, optimise
from napari_wsi_trust.training.fit.teachers import Lesson, mosaic_lesson, screening_lesson, slide_lesson
from napari_wsi_trust.training.recipe import RECIPE

SPHERING_FLOOR = 0.02


def fit_decoder(
    network: Network, tasks: Sequence[Task], members: Sequence[Members], steps: int, rng: np.random.Generator
) -> None:
    """Teach the decoder every task at once. `members` has an entry for each."""
    is_from_slides = all(task.supervision is Supervision.SLIDES for task in tasks)
    if is_from_slides:
        network.sphering[:] = _sphering(torch.cat([bag for each in members for bag in each.bags]))
    lessons = [_lesson(network, index, task, members[index], steps, rng) for index, task in enumerate(tasks)]
    _start_from_heads(network, tasks)
    experts = network.mecformer.experts
    # The noise in a slide's lesson is all the regularisation that it needs, and it converges sooner.
    penalty = 0 if is_from_slides else RECIPE.expert_penalty

    def loss(_epoch: float) -> Tensor:
        total = torch.stack([lesson(network.mecformer) for lesson in lessons]).sum()
        return total + penalty * (experts.common.weight.square().sum() + experts.expert_matrices.square().sum())

    rate = RECIPE.decoder_rate_from_slides if is_from_slides else RECIPE.decoder_rate_from_tiles
    optimise(at_rate(network.mecformer, rate), loss, halved(steps) if is_from_slides else steps, "decoder")


def _lesson(network: Network, index: int, task: Task, members: Members, steps: int, rng: np.random.Generator) -> Lesson:
    head = network.branches[-1].heads[index]
    if task.screens:
        return screening_lesson(index, task, members, head, network.sphering)
    if task.supervision is Supervision.TILES:
        return mosaic_lesson(index, members, head, rng)
    return slide_lesson(
        index, task, Members([bag @ network.sphering for bag in members.bags], members.labels), steps, rng
    )


def _start_from_heads(network: Network, tasks: Sequence[Task]) -> None:
    """A screen's expert starts on its head's directions, which lie where features vary least and are slow to learn."""
    experts = network.mecformer.experts
    for index, task in enumerate(tasks):
        if task.screens:
            weight = network.branches[-1].heads[index].get_parameter("weight") @ torch.linalg.inv(network.sphering)
            directions = torch.nn.functional.normalize(torch.cat([weight, -weight]))
            width = experts.expert_matrices.shape[1]
            experts.expert_matrices[index] = directions[torch.arange(width) % len(directions)]


def _sphering(features: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(features.T.double().cov(correction=0))
    gains = (variances.clamp_min(0) + SPHERING_FLOOR) ** (-RECIPE.sphering_power / 2)
    deviation = (variances * gains**2).mean().clamp_min(1e-12).sqrt()
    matrix: Tensor = (axes * gains / deviation) @ axes.T
    return matrix.float()
