"""Fitting the network's parts to embedded mosaics."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.nn.branch import Branch
from napari_wsi_trust.nn.evidence import annealing, evidence_loss, trusted_loss
from napari_wsi_trust.nn.network import Network
from napari_wsi_trust.nn.pooling import substantial, tissue_mean
from napari_wsi_trust.training.bags import UNLABELLED, BagSampler, field_labels, mosaic_labels
from napari_wsi_trust.training.examples import Examples, Fields
from napari_wsi_trust.training.linear import bag_probabilities, fit_linear

EPOCHS = 20
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1
HEAD_PENALTY = 0.1
EXPERT_PENALTY = 0.01
CLEAR_TERM_SHARE = 0.35
# In standard deviations of a feature. Another lab shifts all of a slide's features together, so a bag gets one
# shared shift; noise for each field alone would average out.
BAG_SHIFT = 1.0
FIELD_NOISE = 0.5
MOSAICS_A_STEP, LARGEST_MOSAIC_BAG = 48, 32
FIELDS_A_STEP, LARGEST_FIELD_BAG = 256, 256

#: For each task, the indices of its negative terms.
Negatives = Sequence[Sequence[int]]


def fit_standardisation(network: Network, examples: Sequence[Examples]) -> None:
    for rung in range(len(network.branches)):
        reaching = [group.rungs[rung] for group in examples if rung < len(group.rungs)]
        cells = torch.cat([fields.cells[fields.tissue > 0] for fields in reaching]).float()
        network.feature_mean[rung], network.feature_deviation[rung] = cells.mean(0), cells.std(0).clamp_min(1e-3)


def finest_fields(network: Network, examples: Sequence[Examples]) -> list[tuple[Fields, Tensor]]:
    """For each task, the finest fields with enough tissue to judge, and their standardised features."""
    finest, tasks = len(network.branches) - 1, []
    for group in examples:
        if finest < len(group.rungs):
            fields = group.rungs[finest].merged(0)
            fields = fields[substantial(fields.tissue.mean(-1))]
            tasks.append((fields, tissue_mean(network.standardised(fields.cells, finest), fields.tissue)))
    return tasks


def fit_branches(network: Network, examples: Sequence[Examples], negatives: Negatives, steps: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    samplers = [BagSampler(mosaic_labels(e.rungs, negatives[e.task]), negatives[e.task], rng) for e in examples]

    def loss(epoch: float) -> Tensor:
        total = torch.zeros(())
        for group, sampler in zip(examples, samplers, strict=True):
            bags, terms = sampler.draw(MOSAICS_A_STEP, LARGEST_MOSAIC_BAG)
            total += _ladder_loss(network, [fields[bags] for fields in group.rungs], group.task, terms, epoch)
        heads = [head for branch in network.branches for head in branch.heads.parameters() if head.ndim == 2]
        return total + HEAD_PENALTY * sum(head.square().sum() for head in heads)

    _optimise(nn.ModuleList(network.branches), loss, steps, "branches")


def _ladder_loss(network: Network, rungs: Sequence[Fields], task: int, terms: Tensor, epoch: float) -> Tensor:
    """For bags of mosaics, each rung being [bags, mosaics, fields]."""
    truth = F.one_hot(terms, rungs[0].terms.shape[-1]).float()
    views, local_loss, heat = [], torch.zeros(()), None
    for rung, (branch, by_mosaic) in enumerate(zip(network.branches, rungs, strict=False)):
        fields = by_mosaic.merged(1)
        cells = network.standardised(fields.cells, rung)
        cells = cells + _shift(cells, BAG_SHIFT / 2, shared_axes=2)
        parent_heat = None
        if heat is not None:
            parent_heat = heat.reshape(*by_mosaic.parent.shape[:2], -1).gather(-1, by_mosaic.parent).flatten(1)
        evidence, heat = branch.weigh(branch.read(cells, fields.tissue, task), parent_heat, task)
        views.append(evidence)
        local_loss += _local_loss(branch, cells, fields, heat, truth, task, epoch)
    return trusted_loss(views, truth, annealing(epoch)).mean() + local_loss


def _local_loss(
    branch: Branch, cells: Tensor, fields: Fields, heat: Tensor, truth: Tensor, task: int, epoch: float
) -> Tensor:
    """A mosaic tells what each cell shows: its own evidence should say so, and attention should be on the term."""
    makeup = fields.terms / fields.tissue.clamp_min(1e-6)[..., None]
    is_pure = (makeup.amax(-1) > 0.8) | (makeup.sum(-1) < 0.2)
    weight = fields.tissue * is_pure
    per_cell = evidence_loss(branch.evidence(cells, task), (makeup > 0.8).float(), annealing(epoch))
    on_term = (makeup * truth[:, None, None]).sum(-1) * fields.tissue
    # Aiming at an even spread over the term's cells also keeps attention from collapsing onto one of them.
    wanted = on_term / on_term.sum((1, 2), keepdim=True)
    attention_loss = -(wanted * (heat + 1e-9).log()).sum((1, 2)).mean()
    return (per_cell * weight).sum() / weight.sum().clamp_min(1) + attention_loss


def fit_mecformer(network: Network, examples: Sequence[Examples], negatives: Negatives, steps: int, seed: int) -> None:
    """It learns a linear model's graded opinion of each noisy bag.

    The training sources are so easily told apart that on bare labels it becomes certain of everything, and wrong
    about other labs' tissue.
    """
    rng, tasks = np.random.default_rng(seed), []
    for task, (fields, features) in enumerate(finest_fields(network, examples)):
        labels = field_labels(fields, negatives[task], CLEAR_TERM_SHARE)
        is_clear = labels != UNLABELLED
        if len(np.unique(labels[is_clear])) < fields.terms.shape[-1]:
            raise TrustError("The mosaics are too few to show every term clearly; raise --mosaics.")
        teacher = fit_linear(
            nn.Linear(features.shape[-1], fields.terms.shape[-1]), features[is_clear], labels[is_clear]
        )
        tasks.append((features, teacher.requires_grad_(False), BagSampler(labels, negatives[task], rng)))
    experts = network.mecformer.experts

    def loss(_epoch: float) -> Tensor:
        total = EXPERT_PENALTY * (experts.common.weight.square().sum() + experts.expert_matrices.square().sum())
        for task, (features, teacher, sampler) in enumerate(tasks):
            bags = features[sampler.draw(FIELDS_A_STEP, LARGEST_FIELD_BAG)[0]]
            noisy = bags + _shift(bags, BAG_SHIFT, shared_axes=1) + FIELD_NOISE * torch.randn_like(bags)
            total += network.mecformer.loss(noisy, task, bag_probabilities(teacher(noisy), negatives[task]))
        return total

    _optimise(network.mecformer, loss, steps, "decoder")


def fit_familiarity(network: Network, examples: Sequence[Examples]) -> None:
    by_task = [features for _, features in finest_fields(network, examples)]
    familiarity = network.familiarity
    familiarity.centres[:] = torch.stack([features.mean(0) for features in by_task])
    covariance, _ = ledoit_wolf(torch.cat([features - features.mean(0) for features in by_task]).double().numpy())
    familiarity.whitening[:] = torch.linalg.cholesky(torch.linalg.inv(torch.from_numpy(covariance)))
    organs = torch.cat([torch.full([len(features)], task) for task, features in enumerate(by_task)])
    fit_linear(familiarity.organ, torch.cat(by_task), organs)


def _shift(bags: Tensor, deviation: float, shared_axes: int) -> Tensor:
    return deviation * torch.randn(len(bags), *[1] * shared_axes, bags.shape[-1])


def _optimise(module: nn.Module, loss: Callable[[float], Tensor], steps: int, label: str) -> None:
    matrices, others = ([p for p in module.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    optimiser = torch.optim.AdamW(matrices, weight_decay=WEIGHT_DECAY)
    optimiser.add_param_group({"params": others, "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.15)
    module.train()
    for step in trange(steps, desc=label, unit="step"):
        optimiser.zero_grad()
        torch.autograd.backward(loss(EPOCHS * step / steps))
        nn.utils.clip_grad_norm_(module.parameters(), 5)
        optimiser.step()
        schedule.step()
    module.eval()
