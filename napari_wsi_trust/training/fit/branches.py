"""Fitting the branches, and with them the encoder's last blocks, by the trusted loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.nn.trusted.evidence import annealing, evidence_loss, finding_log_odds, trusted_loss
from napari_wsi_trust.training.examples import BagSource, TileBatch
from napari_wsi_trust.training.fit.optimise import EPOCHS, at_rate, optimise, shifted
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags, pure_squares

LEARNING_RATE = 2e-3
# In the few steps of a small cohort, the usual rate cannot move a bias far enough to give evidence of an absence.
SLIDE_HEAD_RATE = 2e-2
TUNING_RATES = {"encoder": 5e-5, "branches": 5e-4}
HEAD_PENALTY = 0.1
SUSPICIOUS_SQUARES = 3
# In standard deviations of a feature.
BAG_SHIFT = 0.5
# Of a usual step's tiles, because each now passes through the encoder.
TUNING_SHARE = 1 / 8


def fit_standardisation(network: Network, sources: Sequence[BagSource]) -> None:
    for magnification in range(len(network.branches)):
        squares = torch.cat(
            [source.some_squares(magnification) for source in sources if magnification < source.depth]
        ).float()
        network.feature_mean[magnification] = squares.mean(0)
        network.feature_deviation[magnification] = (deviation := squares.std(0, correction=0)).clamp_min(
            deviation.mean() / 100
        )


def fit_branches(network: Network, sources: Sequence[BagSource], steps: int, rng: np.random.Generator) -> None:
    def loss(epoch: float) -> Tensor:
        losses = [_ladder_loss(network, *source.draw(rng, 1), source, epoch) for source in sources]
        return torch.stack(losses).sum() + _head_penalty(network)

    rates = dict(pair for branch in network.branches for pair in at_rate(branch, LEARNING_RATE))
    if all(source.about.learnt_from_slides for source in sources):
        rates.update(pair for branch in network.branches for pair in at_rate(branch.heads, SLIDE_HEAD_RATE))
    for task in {source.task for source in sources} - {s.task for s in sources if not isinstance(s, MosaicBags)}:
        for weight in (weight for branch in network.branches for weight in branch.heads[task].parameters()):
            del rates[weight]  # `fit_heads` has settled it.
    optimise(rates.items(), loss, steps, "branches")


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

    def loss(_epoch: float) -> Tensor:
        source = sources[int(rng.integers(len(sources)))]
        magnifications, terms = source.draw(rng, TUNING_SHARE)
        embedded = [
            tiles.embedded_by(each, weights)
            for tiles, each, weights in zip(magnifications, encoders, tuned, strict=False)
        ]
        return _ladder_loss(network, embedded, terms, source, EPOCHS) + _head_penalty(network) / len(sources)

    rates = [(weight, TUNING_RATES["encoder"]) for weights in tuned for weight in weights.values()]
    rates += [pair for branch in network.branches for pair in at_rate(branch, TUNING_RATES["branches"])]
    optimise(rates, loss, steps, "fine-tuning")
    return {
        magnification: {name: weight.cpu() for name, weight in weights.items()}
        for magnification, weights in enumerate(tuned)
    }


def _head_penalty(network: Network) -> Tensor:
    heads = [head for branch in network.branches for head in branch.heads.parameters() if head.ndim == 2]
    return HEAD_PENALTY * torch.stack([head.square().sum() for head in heads]).sum()


def _ladder_loss(
    network: Network, magnifications: Sequence[TileBatch], terms: Tensor, source: BagSource, epoch: float
) -> Tensor:
    task = source.task
    views = []
    local_loss = torch.zeros(())
    heat: Tensor | None = None
    for magnification, (branch, tiles) in enumerate(zip(network.branches, magnifications, strict=False)):
        squares = shifted(network.standardised(tiles.squares, magnification), BAG_SHIFT)
        parent_heat = None if heat is None or tiles.parent is None else heat.flatten(1).gather(1, tiles.parent)
        evidence, heat = branch.weigh(branch.read(squares, tiles.tissue, task, tiles.reach), parent_heat, task)
        views.append(evidence)
        truth = F.one_hot(terms, evidence.shape[-1]).float()
        if tiles.terms is not None:
            local_loss += _local_loss(branch.evidence(squares, task), tiles, heat, truth, epoch)
        elif negatives := source.about.negative_indices:
            local_loss += _focus_loss(branch.evidence(squares, task), tiles.tissue, heat, truth, negatives, epoch)
    return trusted_loss(views, truth, annealing(epoch)).mean() + local_loss


def _focus_loss(
    evidence: Tensor, tissue: Tensor, heat: Tensor, truth: Tensor, negatives: Sequence[int], epoch: float
) -> Tensor:
    """A slide's most suspicious squares should show its term on their own, and should get the attention."""
    suspicion = finding_log_odds(evidence.detach(), negatives).masked_fill(tissue == 0, -torch.inf).flatten(1)
    top = suspicion.topk(min(SUSPICIOUS_SQUARES, suspicion.shape[1]))
    weights = top.values.softmax(-1)
    own = torch.take_along_dim(evidence.flatten(1, 2), top.indices[..., None], dim=1)
    attention_loss = -(heat.flatten(1).gather(1, top.indices) + 1e-9).log()
    return (weights * (evidence_loss(own, truth[:, None], annealing(epoch)) + attention_loss)).sum(-1).mean()


def _local_loss(evidence: Tensor, tiles: TileBatch, heat: Tensor, truth: Tensor, epoch: float) -> Tensor:
    """A mosaic tells what each square shows: its own evidence should say so, and attention should be on the term."""
    assert tiles.terms is not None
    pure = pure_squares(tiles)
    weight = pure.sum(-1)
    per_square = evidence_loss(evidence, (pure[..., :-1] > 0).float(), annealing(epoch))
    on_term = (tiles.terms * truth[:, None, None]).sum(-1)
    # Aiming at an even spread over the term's squares also keeps attention from collapsing onto one of them.
    wanted = on_term / on_term.sum((1, 2), keepdim=True)
    attention_loss = -(wanted * (heat + 1e-9).log()).sum((1, 2)).mean()
    return (per_square * weight).sum() / weight.sum().clamp_min(1) + attention_loss
