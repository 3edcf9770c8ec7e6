"""How many mosaics are made, and from which tiles and regions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.training.cohort.folds import Part
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.examples import TileBatch
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.tiles.augment import Stain
from napari_wsi_trust.training.tiles.mosaic_examples import MosaicMaker

MOSAICS_FOR_EACH = {Kind.TILE: 1, Kind.REGION: 8}


class Order(NamedTuple):
    """All that decides the mosaics of one task, from samples that resolve `depth` magnifications."""

    task_index: int
    depth: int
    samples: Sequence[Sample]
    stains: Sequence[Stain]
    mosaics: int
    seed: Sequence[int]

    def made_by(self, maker: MosaicMaker, config: ModelConfig) -> list[TileBatch]:
        return maker.make(self.samples, config.tasks[self.task_index], self.stains, self.mosaics, self.seed)


def mosaic_counts(cohort: Sequence[Sample], options: TrainingOptions) -> dict[str, int]:
    wanted = Counter[str]()
    for sample in cohort:
        wanted[sample.task] += MOSAICS_FOR_EACH.get(sample.kind, 0)
    return {
        task: options.mosaics or int(np.clip(count, RECIPE.least_mosaics, RECIPE.most_mosaics))
        for task, count in wanted.items()
        if count
    }


def orders_for(
    part: Part, cohort: Sequence[Sample], config: ModelConfig, options: TrainingOptions, maker: MosaicMaker
) -> Iterator[Order]:
    """A mosaic never mixes parts, so it is held out whenever its part is."""
    uniform = [sample for sample in part if sample.kind.is_uniform]
    stains = maker.stains(uniform, options.seed)
    for name, total in mosaic_counts(cohort, options).items():
        index = config.task_index(name)
        for depth in range(1, config.magnifications + 1):
            everywhere, own = (
                [s for s in samples if s.kind.is_uniform and s.task == name and maker.depth_of(s) == depth]
                for samples in (cohort, uniform)
            )
            # Coarse tiles of only some terms would teach that coarseness means those terms.
            if {s.term for s in everywhere} >= set(config.tasks[index].terms) and any(sample.term for sample in own):
                count = round(total * _share(own, everywhere) / (1 if depth == config.magnifications else 2))
                yield Order(index, depth, own, stains, count, [options.seed, index, cohort.index(own[0])])


def _share(own: Sequence[Sample], everywhere: Sequence[Sample]) -> float:
    """Each term of each site counts by the root of its size, so that a large site does not drown the others."""
    sizes = Counter((sample.site, sample.term) for sample in everywhere if sample.term)
    part, whole = (sum(sizes[s.site, s.term] ** -0.5 for s in samples if s.term) for samples in (own, everywhere))
    return float(part / whole)
