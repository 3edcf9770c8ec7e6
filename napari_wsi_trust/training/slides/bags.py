"""Drawing bags from slides, whose terms hold only for the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model import screening
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.training.examples import Labelled, Members, TileBatch
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.slides.key_instances import LEAST_KEY_INSTANCES, guess_key_instances
from napari_wsi_trust.training.tiles.mosaic_bags import log_uniform

# A few tiles of each of many slides regularise far better than whole bags do.
BAG_TILES = 6
MOST_BAGS = 32
SQUARES_A_STEP = 4096
LARGEST_BAG = 64
MOST_MEMBER_TILES = 256
SAMPLED_TILES = 32


@dataclass(frozen=True)
class SlideBags:
    """One task's slides or feature files."""

    task_index: int
    task: Task
    #: Each slide's tiles at each magnification.
    slides: Sequence[Sequence[TileBatch]]
    terms: Tensor
    #: Each slide's site, by its place among the task's.
    sites: Tensor
    #: In a screen, the finest tiles that show each slide's finding, best first. They are empty until they are found.
    key_instances: Sequence[Tensor] = ()

    @property
    def depth(self) -> int:
        """How many magnifications they reach."""
        return len(self.slides[0])

    @property
    def has_finding(self) -> Tensor:
        """For each slide, whether its term is not a negative one."""
        return ~torch.isin(self.terms, torch.tensor(self.task.negative_indices, dtype=torch.long))

    def with_guessed_key_instances(self, network: Network, rng: np.random.Generator) -> Self:
        """Guess where the findings lie from the slides' terms alone."""
        found = guess_key_instances(lambda: (_features(network, s[-1]) for s in self.slides), self.has_finding, rng)
        return replace(self, key_instances=found)

    def with_key_instances(self, network: Network) -> Self:
        """Take the tiles that the finest head finds more suspicious than nearly all negative tissue."""
        suspicions = []
        for slide in self.slides:
            scores = network.branches[-1].scores(_features(network, slide[-1]), self.task_index)
            suspicion = screening.suspicion(scores, self.task.negative_indices)
            suspicions.append(suspicion.masked_fill(~substantial(slide[-1].tissue.mean(-1)), -torch.inf))
        clean = [each[each.isfinite()] for each, has in zip(suspicions, self.has_finding, strict=True) if not has]
        bar = float(np.quantile(torch.cat(clean).numpy(), RECIPE.key_instance_quantile)) if clean else 0.0
        counts = [max(int((each > bar).sum()), LEAST_KEY_INSTANCES) for each in suspicions]
        found = [each.argsort(descending=True)[:count] for each, count in zip(suspicions, counts, strict=True)]
        return replace(self, key_instances=found)

    def labelled(self, network: Network, magnification: int) -> Labelled:
        """Return the tiles whose term is known: all of a slide's or, of a screen's finding, its key instances."""
        features = []
        cases = []
        for case, slide in enumerate(self.slides):
            rows = substantial(slide[-1].tissue.mean(-1)).nonzero()[:, 0]
            if self.task.screens and self.has_finding[case]:
                rows = self.key_instances[case] if self.key_instances else rows[:0]
            rows = rows[_spread(len(rows), RECIPE.most_tiles_a_slide)]
            features.append(_features_over(network, slide, magnification, rows))
            cases.append(torch.full([len(rows)], case))
        case_of = torch.cat(cases)
        return Labelled(torch.cat(features), self.terms[case_of], self.sites[case_of], case_of, is_of_slides=True)

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[TileBatch], Tensor]:
        """Return some bags, each from one slide, and their terms."""
        size = BAG_TILES
        squares_a_tile = sum(tiles.tissue.shape[-1] for tiles in self.slides[0])
        if self.key_instances:
            size += log_uniform(LARGEST_BAG, rng)  # Attention must learn to find the key instances among many.
        count = int(np.clip(share * SQUARES_A_STEP / size / squares_a_tile, 2, MOST_BAGS))
        chosen = rng.choice(len(self.slides), count)
        held = [self.key_instances[i][:LEAST_KEY_INSTANCES] if self.key_instances else None for i in chosen]
        bags = [_bag(self.slides[index], size, keys, rng) for index, keys in zip(chosen, held, strict=True)]
        return [TileBatch.joined(tiles) for tiles in zip(*bags, strict=True)], self.terms[chosen]

    def some_squares(self, magnification: int) -> Tensor:
        """Return [squares, features] of tissue."""
        some = [s[magnification][_spread(len(s[magnification].squares), SAMPLED_TILES)] for s in self.slides]
        return torch.cat([tiles.squares[tiles.tissue > 0] for tiles in some])

    def members(self, network: Network) -> Members:
        """Return a bag for each slide: an even share of its tiles, and its best key instances."""
        bags = []
        for case, slide in enumerate(self.slides):
            rows = substantial(slide[-1].tissue.mean(-1)).nonzero()[:, 0]
            rows = rows[_spread(len(rows), MOST_MEMBER_TILES)]
            if self.key_instances:
                rows = torch.unique(torch.cat([rows, self.key_instances[case][:LEAST_KEY_INSTANCES]]))
            bags.append(_features(network, slide[-1][rows]))
        return Members(bags, self.terms)

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self:
        """Return the same slides with the features of these encoders."""
        slides = [[tiles.embedded_by(each) for tiles, each in zip(s, encoders, strict=True)] for s in self.slides]
        return replace(self, slides=slides)


def _features(network: Network, finest: TileBatch) -> Tensor:
    return tissue_mean(network.standardised(finest.squares, -1), finest.tissue)


def _features_over(network: Network, slide: Sequence[TileBatch], magnification: int, rows: Tensor) -> Tensor:
    """Return the finest tiles' own features or, at a lower power, those of the squares that hold them."""
    if magnification == len(slide) - 1:
        return _features(network, slide[-1][rows])
    for index in range(len(slide) - 1, magnification, -1):
        parents = slide[index].parent
        assert parents is not None
        squares = parents[rows]
        rows = squares // slide[index - 1].tissue.shape[-1]
    return network.standardised(slide[magnification].squares.flatten(0, 1)[squares], magnification)


def _spread(count: int, most: int) -> Tensor:
    return torch.arange(0, count, max(-(-count // most), 1))


def _bag(slide: Sequence[TileBatch], size: int, keys: Tensor | None, rng: np.random.Generator) -> list[TileBatch]:
    """`size` of the finest tiles, repeated if need be. Each lower power has their parents and as many more."""

    def at_random(tiles: TileBatch) -> Tensor:
        return torch.from_numpy(np.resize(rng.permutation(len(tiles.squares)), size))

    finest = at_random(slide[-1])
    bag = [slide[-1][finest if keys is None else torch.cat([keys, finest])[:size]]]
    for above in reversed(slide[:-1]):
        parent = bag[0].parent
        square_count = above.tissue.shape[-1]
        assert parent is not None
        bag[0] = replace(bag[0], parent=torch.arange(len(parent)) * square_count + parent % square_count)
        bag.insert(0, above[torch.cat([parent // square_count, at_random(above)])])
    return bag
