"""Fitting the branches, and with them the encoder's last blocks, by the trusted loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.nn.trusted.branch import gated_evidence
from napari_wsi_trust.nn.trusted.evidence import annealing, evidence_loss, trusted_loss
from napari_wsi_trust.training.examples import BagSource, TileBatch
from napari_wsi_trust.training.fit.optimise import at_rate, optimise, shifted
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.tiles.mosaic_bags import pure_squares

# Of a usual step's tiles, because each now passes through the encoder.
TUNING_SHARE = 1 / 8


def has_closed_form_head(task: Task) -> bool:
    """Say whether the term of single tiles is known or can be guessed, so that `fit_head` sets the head."""
    return task.screens or task.supervision is Supervision.TILES


def fit_standardisation(network: Network, sources: Sequence[BagSource]) -> None:
    """Measure each feature's mean and deviation at each magnification."""
    for index in range(len(network.branches)):
        squares = torch.cat([source.some_squares(index) for source in sources if index < source.depth]).float()
        deviation = squares.std(0, correction=0)
        network.feature_mean[index] = squares.mean(0)
        network.feature_deviation[index] = deviation.clamp_min(deviation.mean() / 100)


def fit_branches(network: Network, sources: Sequence[BagSource], steps: int, rng: np.random.Generator) -> None:
    """Train attention, and the heads that have no closed form."""
    open_tasks = sorted({source.task_index for source in sources if not has_closed_form_head(source.task)})

    def loss(epoch: float) -> Tensor:
        losses = [_ladder_loss(network, *source.draw(rng, 1), source, epoch) for source in sources]
        return torch.stack(losses).sum() + _head_penalty(network, open_tasks)

    rates: list[tuple[Tensor, float]] = []
    for branch in network.branches:
        rates += [(w, RECIPE.branch_rate) for name, w in branch.named_parameters() if not name.startswith("heads.")]
        rates += [pair for index in open_tasks for pair in at_rate(branch.heads[index], RECIPE.slide_head_rate)]
    optimise(rates, loss, steps, "branches")


def finetune(
    network: Network,
    sources: Sequence[BagSource],
    encoders: Sequence[Encoder],
    blocks: int,
    steps: int,
    rng: np.random.Generator,
) -> dict[int, dict[str, Tensor]]:
    """Go on with each magnification's own copy of the encoder's last blocks, and return those."""
    tuned = [encoder.last_blocks(blocks) for encoder in encoders]
    all_tasks = sorted({source.task_index for source in sources})

    def loss(_epoch: float) -> Tensor:
        source = sources[int(rng.integers(len(sources)))]
        drawn, terms = source.draw(rng, TUNING_SHARE)
        embedded = [
            tiles.embedded_by(encoder, weights) for tiles, encoder, weights in zip(drawn, encoders, tuned, strict=False)
        ]
        total = _ladder_loss(network, embedded, terms, source, RECIPE.epochs)
        for index, tiles in enumerate(embedded):
            total = total + _square_loss(network, index, tiles, source.task_index)
        return total + _head_penalty(network, all_tasks) / len(sources)

    rates = [(weight, RECIPE.tuning_encoder_rate) for weights in tuned for weight in weights.values()]
    rates += [pair for branch in network.branches for pair in at_rate(branch, RECIPE.tuning_branch_rate)]
    optimise(rates, loss, steps, "fine-tuning")
    return {index: {name: weight.cpu() for name, weight in weights.items()} for index, weights in enumerate(tuned)}


def _head_penalty(network: Network, task_indices: Sequence[int]) -> Tensor:
    weights = [branch.heads[index].get_parameter("weight") for branch in network.branches for index in task_indices]
    return RECIPE.head_penalty * sum((weight.square().sum() for weight in weights), torch.zeros(()))


def _ladder_loss(
    network: Network, drawn: Sequence[TileBatch], terms: Tensor, source: BagSource, epoch: float
) -> Tensor:
    task = source.task
    truth = F.one_hot(terms, len(task.terms)).float()
    views = []
    attention_loss = torch.zeros(())
    heat: Tensor | None = None
    for index, (branch, tiles) in enumerate(zip(network.branches, drawn, strict=False)):
        squares = network.standardised(tiles.squares, index)
        parent_heat = None if heat is None or tiles.parent is None else heat.flatten(1).gather(1, tiles.parent)
        reading = branch.read(shifted(squares, RECIPE.bag_shift), tiles.tissue, source.task_index, tiles.reach)
        pooled, heat = branch.pooled(reading, parent_heat)
        scores = branch.scores(pooled, source.task_index)
        if task.screens:
            views.append(screening.screened_evidence(scores, task.negative_indices, 0))
            suspicion = screening.suspicion(branch.scores(squares, source.task_index).detach(), task.negative_indices)
            attention_loss += _cross_entropy(tiles.tissue * screening.attention_guide(suspicion, 0), heat)
        else:
            views.append(gated_evidence(scores))
            if tiles.terms is not None:
                attention_loss += _cross_entropy((tiles.terms * truth[:, None, None]).sum(-1), heat)
    return trusted_loss(views, truth, annealing(epoch)).mean() + attention_loss


def _cross_entropy(wanted: Tensor, heat: Tensor) -> Tensor:
    """Aiming at a spread over all that shows the term also keeps attention from collapsing onto one square."""
    return -(wanted / wanted.sum((1, 2), keepdim=True) * (heat + 1e-9).log()).sum((1, 2)).mean()


def _square_loss(network: Network, index: int, tiles: TileBatch, task_index: int) -> Tensor:
    """A mosaic tells what each square shows, and its own evidence should say so."""
    if tiles.terms is None:
        return torch.zeros(())
    evidence = gated_evidence(network.branches[index].scores(network.standardised(tiles.squares, index), task_index))
    pure = pure_squares(tiles)
    weight = pure.sum(-1)
    return (evidence_loss(evidence, (pure[..., :-1] > 0).float(), 1) * weight).sum() / weight.sum().clamp_min(1)
