"""Drawing bags from slides, whose terms hold only for the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.network import Network, decoded_tiles
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.training.examples import Members, TileBatch
from napari_wsi_trust.training.slides.key_instances import find_key_instances
from napari_wsi_trust.training.tiles.mosaic_bags import log_uniform

# A few tiles of each of many slides regularise far better than whole bags do.
BAG_TILES = 6
MOST_BAGS = 32
SQUARES_A_STEP = 4096
LARGEST_BAG = 4096
MOST_MEMBER_TILES = 256
SAMPLED_TILES = 32


@dataclass(frozen=True)
class SlideBags:
    task: int
    about: Task
    #: Each slide's tiles at each magnification.
    slides: Sequence[Sequence[TileBatch]]
    terms: Tensor
    #: Each slide's finest tiles that every bag of it holds.
    key_instances: Sequence[Tensor] = ()

    @property
    def depth(self) -> int:
        return len(self.slides[0])

    def with_key_instances(self, network: Network, rng: np.random.Generator) -> Self:
        """Where the task has a negative term a random part of a slide may lack its finding."""
        if not self.about.negatives:
            return self
        has_finding = ~torch.isin(self.terms, torch.tensor(self.about.negative_indices))
        found = find_key_instances(lambda: (_features(network, slide[-1]) for slide in self.slides), has_finding, rng)
        return replace(self, key_instances=found)

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[TileBatch], Tensor]:
        size = BAG_TILES
        squares_a_tile = sum(magnification.tissue.shape[-1] for magnification in self.slides[0])
        if self.key_instances:
            # Attention must also learn to find the key_instances among many.
            size += log_uniform(
                min(len(self.slides[int(rng.integers(len(self.slides)))][-1].squares), LARGEST_BAG), rng
            )
        chosen = rng.choice(
            len(self.slides), int(np.clip(share * SQUARES_A_STEP / size / squares_a_tile, 2, MOST_BAGS))
        )
        bags = [_bag(self.slides[i], size, self.key_instances[i] if self.key_instances else None, rng) for i in chosen]
        return [TileBatch.joined(magnification) for magnification in zip(*bags, strict=True)], self.terms[chosen]

    def some_squares(self, magnification: int) -> Tensor:
        some = [
            slide[magnification][_spread(len(slide[magnification].squares), SAMPLED_TILES)] for slide in self.slides
        ]
        return torch.cat([tiles.squares[tiles.tissue > 0] for tiles in some])

    def members(self, network: Network) -> Members:
        bags = []
        for slide in self.slides:
            features = _features(network, slide[-1])[substantial(slide[-1].tissue.mean(-1))]
            bags.append(features[_spread(len(features), MOST_MEMBER_TILES)])
        return Members(bags, self.terms)

    def decoded(self, network: Network) -> Members:
        """As `members`, but with the tiles that an analysis would give the decoder."""
        if not self.about.negatives:
            return self.members(network)
        bags = []
        for slide in self.slides:
            heat = None
            for magnification, (branch, tiles) in enumerate(zip(network.branches, slide, strict=True)):
                squares = network.standardised(tiles.squares, magnification)
                reading = branch.read(squares, tiles.tissue, self.task, tiles.reach)
                _, heat = branch.weigh(reading, None if heat is None else heat.flatten()[tiles.parent], self.task)
            assert heat is not None
            is_judged = substantial(reading.area)
            features = tissue_mean(squares, tiles.tissue)[is_judged]
            bags.append(features[decoded_tiles(self.about, heat.sum(-1)[is_judged])])
        return Members(bags, self.terms)

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self:
        slides = [
            [magnification.embedded_by(each) for magnification, each in zip(s, encoders, strict=True)]
            for s in self.slides
        ]
        return replace(self, slides=slides)


def _features(network: Network, finest: TileBatch) -> Tensor:
    return tissue_mean(network.standardised(finest.squares, -1), finest.tissue)


def _spread(count: int, most: int) -> Tensor:
    return torch.arange(0, count, -(-count // most))


def _bag(
    slide: Sequence[TileBatch], size: int, key_instances: Tensor | None, rng: np.random.Generator
) -> list[TileBatch]:
    """`size` of the finest tiles, repeated if need be. Each lower power has their parents and as many more."""

    def at_random(tiles: TileBatch) -> Tensor:
        return torch.from_numpy(np.resize(rng.permutation(len(tiles.squares)), size))

    finest = at_random(slide[-1])
    bag = [slide[-1][finest if key_instances is None else torch.cat([key_instances, finest])[:size]]]
    for above in reversed(slide[:-1]):
        parent = bag[0].parent
        square_count = above.tissue.shape[-1]
        assert parent is not None
        bag[0] = replace(bag[0], parent=torch.arange(len(parent)) * square_count + parent % square_count)
        bag.insert(0, above[torch.cat([parent // square_count, at_random(above)])])
    return bag
