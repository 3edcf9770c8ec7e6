"""Drawing bags from slides, whose terms hold only for the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.network import Network, decoded_fields
from napari_wsi_trust.nn.trusted.pooling import substantial, tissue_mean
from napari_wsi_trust.training.examples import Fields, Members
from napari_wsi_trust.training.slides.key_instances import find_witnesses
from napari_wsi_trust.training.tiles.mosaic_bags import log_uniform

# A few fields of each of many slides regularise far better than whole bags do.
BAG_FIELDS, MOST_BAGS = 6, 32
CELLS_A_STEP = 4096
LARGEST_BAG = 4096
MOST_MEMBER_FIELDS, SAMPLED_FIELDS = 256, 32


@dataclass(frozen=True)
class SlideBags:
    task: int
    about: Task
    #: Each slide's fields at each rung.
    slides: Sequence[Sequence[Fields]]
    terms: Tensor
    #: Each slide's finest fields that every bag of it holds.
    witnesses: Sequence[Tensor] = ()

    @property
    def depth(self) -> int:
        return len(self.slides[0])

    def with_witnesses(self, network: Network, rng: np.random.Generator) -> Self:
        """Where the task has a negative term a random part of a slide may lack its finding."""
        if not self.about.negatives:
            return self
        has_finding = ~torch.isin(self.terms, torch.tensor(self.about.negative_indices))
        found = find_witnesses(lambda: (_features(network, slide[-1]) for slide in self.slides), has_finding, rng)
        return replace(self, witnesses=found)

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[Fields], Tensor]:
        size, cells_a_field = BAG_FIELDS, sum(rung.tissue.shape[-1] for rung in self.slides[0])
        if self.witnesses:
            # Attention must also learn to find the witnesses among many.
            size += log_uniform(min(len(self.slides[int(rng.integers(len(self.slides)))][-1].cells), LARGEST_BAG), rng)
        chosen = rng.choice(len(self.slides), int(np.clip(share * CELLS_A_STEP / size / cells_a_field, 2, MOST_BAGS)))
        bags = [_bag(self.slides[i], size, self.witnesses[i] if self.witnesses else None, rng) for i in chosen]
        return [Fields.joined(rung) for rung in zip(*bags, strict=True)], self.terms[chosen]

    def some_cells(self, rung: int) -> Tensor:
        some = [slide[rung][_spread(len(slide[rung].cells), SAMPLED_FIELDS)] for slide in self.slides]
        return torch.cat([fields.cells[fields.tissue > 0] for fields in some])

    def members(self, network: Network) -> Members:
        bags = []
        for slide in self.slides:
            features = _features(network, slide[-1])[substantial(slide[-1].tissue.mean(-1))]
            bags.append(features[_spread(len(features), MOST_MEMBER_FIELDS)])
        return Members(bags, self.terms)

    def decoded(self, network: Network) -> Members:
        """As `members`, but with the fields that an analysis would give the decoder."""
        if not self.about.negatives:
            return self.members(network)
        bags = []
        for slide in self.slides:
            heat = None
            for rung, (branch, fields) in enumerate(zip(network.branches, slide, strict=True)):
                cells = network.standardised(fields.cells, rung)
                reading = branch.read(cells, fields.tissue, self.task, fields.reach)
                _, heat = branch.weigh(reading, None if heat is None else heat.flatten()[fields.parent], self.task)
            assert heat is not None
            is_judged = substantial(reading.area)
            features = tissue_mean(cells, fields.tissue)[is_judged]
            bags.append(features[decoded_fields(self.about, heat.sum(-1)[is_judged])])
        return Members(bags, self.terms)

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self:
        slides = [[rung.embedded_by(each) for rung, each in zip(s, encoders, strict=True)] for s in self.slides]
        return replace(self, slides=slides)


def _features(network: Network, finest: Fields) -> Tensor:
    return tissue_mean(network.standardised(finest.cells, -1), finest.tissue)


def _spread(count: int, most: int) -> Tensor:
    return torch.arange(0, count, -(-count // most))


def _bag(slide: Sequence[Fields], size: int, witnesses: Tensor | None, rng: np.random.Generator) -> list[Fields]:
    """`size` of the finest fields, repeated if there are fewer. Each rung above has their parents and as many more."""

    def at_random(fields: Fields) -> Tensor:
        return torch.from_numpy(np.resize(rng.permutation(len(fields.cells)), size))

    finest = at_random(slide[-1])
    bag = [slide[-1][finest if witnesses is None else torch.cat([witnesses, finest])[:size]]]
    for above in reversed(slide[:-1]):
        parent, cell_count = bag[0].parent, above.tissue.shape[-1]
        assert parent is not None
        bag[0] = replace(bag[0], parent=torch.arange(len(parent)) * cell_count + parent % cell_count)
        bag.insert(0, above[torch.cat([parent // cell_count, at_random(above)])])
    return bag
