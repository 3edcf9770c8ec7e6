"""Guessing which tiles of a slide show its finding, from labels of whole slides alone.

In a whole bag a small focus is too faint for gradient descent ever to start finding it.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from napari_wsi_trust.training.fit.linear import fit_linear

LEAST_KEY_INSTANCES = 3
ROUNDS = 5
INVERSE_PENALTY = 0.02


def guess_key_instances(
    bags: Callable[[], Iterable[Tensor]], has_finding: Tensor, rng: np.random.Generator
) -> list[Tensor]:
    """Each bag's most suspicious rows. `bags` gives the bags [tiles, features] anew for each round.

    A linear model learns the key instances of findings against those of negatives, and chooses the next round's.
    The first are each bag's most unusual rows, for a small focus, and some at random, for a large one.
    """
    scorer: nn.Linear | None = None
    for _ in range(ROUNDS):
        key_instances = []
        examples = []
        labels = []
        for bag, is_finding in zip(bags(), has_finding.tolist(), strict=True):
            score = scorer(bag)[:, 1] if scorer else (bag - bag.mean(0)).square().sum(-1)
            key_instances.append(score.topk(min(LEAST_KEY_INSTANCES, len(bag))).indices)
            others = torch.from_numpy(rng.choice(len(bag), 0 if scorer and is_finding else LEAST_KEY_INSTANCES))
            examples.append(bag[torch.cat([key_instances[-1], others])])
            labels += [int(is_finding)] * len(examples[-1])
        layer = nn.Linear(examples[0].shape[-1], 2).requires_grad_(False)
        scorer = fit_linear(layer, torch.cat(examples), torch.tensor(labels), INVERSE_PENALTY)
    return key_instances
