"""Small, well-regularised models whose graded opinion of each noisy bag the decoder learns.

On bare labels the decoder becomes certain of everything, and ranks new cases worse than they do.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_wsi_trust.analysis.prediction import KEY_INSTANCES
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.task import CLEAN_SUSPICION, Task
from napari_wsi_trust.nn.mecformer.network import MECFormer
from napari_wsi_trust.training.examples import Members
from napari_wsi_trust.training.fit.linear import fit_linear
from napari_wsi_trust.training.fit.optimise import at_rate, optimise, shifted
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.slides.bags import BAG_TILES, MOST_BAGS
from napari_wsi_trust.training.tiles.mosaic_bags import UNLABELLED, BagSampler

#: Draws some bags, and gives the decoder's loss on them.
Lesson = Callable[[MECFormer], Tensor]

SCREENING_BAGS = 64
RARELY_DECIDING = 0.1
TILES_A_STEP = 256
LARGEST_TILE_BAG = 256
# With less of its tissue proving anything, a bag's opinion fades.
LEAST_TELLING_SHARE = 0.05
TEACHER_WIDTH = 32
TEACHER_MEMBERS = 4
TEACHER_RATE = 2e-3
# A linear model of a slide's mean feature does best where slides are few.
LINEAR_SHARE = 0.3
LINEAR_PENALTY = 0.05
SPELLING_WEIGHT = 0.3


def screening_lesson(index: int, task: Task, members: Members, head: nn.Module, sphering: Tensor) -> Lesson:
    """From the finest branch's head, on bags of a few windows that lie side by side, as key instances do."""
    features = torch.cat(members.bags)
    # A slide's most suspicious windows decide, and they are a small part of the tissue.
    suspicion = screening.suspicion(head(features), task.negative_indices)
    chances = (suspicion - CLEAN_SUSPICION).sigmoid() + RARELY_DECIDING

    def lesson(student: MECFormer) -> Tensor:
        centres = features[torch.multinomial(chances, SCREENING_BAGS, replacement=True)]
        bags = shifted(centres[:, None].expand(-1, KEY_INSTANCES, -1), RECIPE.screening_noise)
        bags = bags + RECIPE.screening_noise / 2 * torch.randn_like(bags)
        opinion = screening.term_scores(head(bags).mean(1), task.negative_indices, 0) / 2
        return _mismatch(student.forward(bags @ sphering, index)[0], opinion)

    return lesson


def mosaic_lesson(index: int, members: Members, head: nn.Module, rng: np.random.Generator) -> Lesson:
    """From the finest branch's head: the mean of its scores, over the tiles that its gate lets through."""
    features = torch.cat(members.bags)
    labels = members.labels.repeat_interleave(torch.tensor([len(bag) for bag in members.bags]))
    sampler = BagSampler(labels, ())
    unclear = np.flatnonzero(labels == UNLABELLED)

    def lesson(student: MECFormer) -> Tensor:
        rows = sampler.draw(TILES_A_STEP, LARGEST_TILE_BAG, rng)[0].numpy()
        if len(unclear):  # Most of a real slide proves nothing.
            is_swapped = rng.random(rows.shape) < rng.uniform(-1, 1, (len(rows), 1))
            rows[is_swapped] = rng.choice(unclear, is_swapped.sum())
        bags = features[rows]
        noisy = shifted(bags, RECIPE.mosaic_shift) + RECIPE.mosaic_noise * torch.randn_like(bags)
        scores = head(noisy)
        gate = scores[..., :1].sigmoid()
        opinion = (gate * scores[..., 1:]).mean(1) / (gate.mean(1) + LEAST_TELLING_SHARE)
        return _mismatch(student.forward(noisy, index)[0], opinion)

    return lesson


def _mismatch(log_likelihoods: Tensor, opinion: Tensor) -> Tensor:
    """Matching log-odds keeps the order of confident cases, which cross-entropy hardly sees."""
    mismatch = (log_likelihoods - opinion / screening.SOFTENING).var(-1, correction=0).mean()
    return mismatch - SPELLING_WEIGHT * log_likelihoods.logsumexp(-1).mean()


class AttentionMIL(nn.Module):
    """A few independent members at once."""

    def __init__(self, features: int, terms: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, TEACHER_MEMBERS * TEACHER_WIDTH)
        self.score = nn.Parameter(torch.zeros(TEACHER_MEMBERS, TEACHER_WIDTH))
        self.head = nn.Parameter(0.05 * torch.randn(TEACHER_MEMBERS, TEACHER_WIDTH, terms))
        self.bias = nn.Parameter(torch.zeros(terms))

    def forward(self, bags: Tensor) -> Tensor:
        """Logits [bags, terms, members]."""
        hidden = self.hidden(bags).relu().unflatten(-1, self.score.shape)
        pooled = ((hidden * self.score).sum(-1, keepdim=True).softmax(1) * hidden).sum(1)
        return torch.einsum("bmh,mht->btm", pooled, self.head) + self.bias[:, None]


def slide_lesson(index: int, task: Task, members: Members, steps: int, rng: np.random.Generator) -> Lesson:
    """From attention MIL and a linear model."""
    draw = _slide_drawer(members.bags, rng)
    teacher = AttentionMIL(members.bags[0].shape[-1], len(task.terms))

    def teacher_loss(_epoch: float) -> Tensor:
        chosen, bags = draw()
        terms = members.labels[chosen, None].expand(-1, TEACHER_MEMBERS)
        return F.cross_entropy(teacher(shifted(bags, RECIPE.teacher_shift)), terms)

    optimise(at_rate(teacher, TEACHER_RATE), teacher_loss, steps, task.name)
    linear = nn.Linear(members.bags[0].shape[-1], len(task.terms))
    means = torch.stack([bag.mean(0) for bag in members.bags])
    fit_linear(linear.requires_grad_(False), means, members.labels, 1 / LINEAR_PENALTY / len(means), balanced=False)

    def lesson(student: MECFormer) -> Tensor:
        bags = shifted(draw()[1], RECIPE.student_shift)
        opinion = torch.lerp(teacher(bags).mean(-1), linear(bags.mean(1)), LINEAR_SHARE)
        return _mismatch(student.forward(bags, index)[0], opinion)

    return lesson


def _slide_drawer(bags: Sequence[Tensor], rng: np.random.Generator) -> Callable[[], tuple[Tensor, Tensor]]:
    """It gives some slides' indices, and a few tiles of each at random."""
    tiles = torch.cat(list(bags))
    sizes = np.array([len(bag) for bag in bags])
    starts = sizes.cumsum() - sizes

    def draw() -> tuple[Tensor, Tensor]:
        chosen = rng.choice(len(sizes), MOST_BAGS)
        rows = rng.integers(sizes[chosen, None], size=(MOST_BAGS, BAG_TILES))
        return torch.from_numpy(chosen), tiles[starts[chosen, None] + rows]

    return draw
