"""Whole slides and feature files as the networks see them."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.analysis.slide import SlideAnalysis
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.features.cache import write_tensors
from napari_wsi_trust.features.feature_files import read_bag
from napari_wsi_trust.features.tiles import TileSource
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.examples import TileBatch
from napari_wsi_trust.training.recipe import RECIPE

CHOSEN_ROUNDS = 2
LARGEST_BAG_IN_MEMORY_BYTES = 2**20


def feature_tiles(sample: Sample, scratch_file: Path) -> list[TileBatch]:
    """A large bag is mapped from `scratch_file`, so that a cohort need not fit in memory."""
    squares = torch.from_numpy(read_bag(sample.path).features)[:, None]
    if squares.nbytes > LARGEST_BAG_IN_MEMORY_BYTES:
        write_tensors(scratch_file, {"squares": squares.contiguous()})
        squares = load_file(scratch_file)["squares"]
    return [TileBatch(squares, torch.ones(len(squares), 1))]


def random_tile_counts(samples: Sequence[Sample], config: ModelConfig) -> dict[str, int]:
    """Return, by task, how many of each slide's finest tiles are taken at random."""
    slides = Counter(sample.task for sample in samples if sample.kind is Kind.SLIDE)
    counts = {}
    for task in config.tasks:
        wanted = RECIPE.screening_tiles_a_task // max(slides[task.name], 1) if task.screens else 0
        counts[task.name] = min(max(wanted, RECIPE.least_tiles_a_slide), RECIPE.most_tiles_a_slide)
    return counts


def slide_tiles(
    sample: Sample,
    config: ModelConfig,
    encoders: Sequence[Encoder],
    seed: int,
    random_tiles: int,
    chooser: Model | None,
) -> list[TileBatch]:
    """Each magnification's tiles: a random share, what `chooser` zooms into first, and all that lies above."""
    assert sample.mpp
    rng = np.random.default_rng([seed, int(sample.fingerprint[:8], 16)])
    with Slide(sample.path) as slide:
        tissue = Tiling(slide, sample.mpp, config.ladder, encoders)
        sources = tissue.sources
        wanted = list[int]()
        if chooser:
            analysis = SlideAnalysis(chooser, tissue, config.task_index(sample.task))
            list(itertools.islice((step for step in analysis.steps() if isinstance(step, Prediction)), CHOSEN_ROUNDS))
            wanted = analysis.passes[-1].examined
        # A lone magnification has nothing above it to choose for it.
        wanted = wanted + _at_random(sources[-1], random_tiles if len(sources) > 1 else None, rng)
        by_magnification = [wanted]
        for above in reversed(sources[:-1]):
            by_magnification.insert(0, [_place_in(above, tile)[0] for tile in by_magnification[0]])
        by_magnification[0] = by_magnification[0] + _at_random(sources[0], RECIPE.survey_tiles_a_slide, rng)

        magnifications = list[TileBatch]()
        position = dict[int, int]()
        for index, (source, tiles) in enumerate(zip(sources, by_magnification, strict=True)):
            places = {tile: _place_in(sources[index - 1], tile) for tile in tiles} if index else {}
            tiles = sorted({tile for tile in tiles if not index or places[tile][0] in position})
            tiles = [tile for batch in source.batches(tiles) for tile in source.embed(batch)]
            if not tiles:
                raise tissue.undecodable()
            squares, reach, shares = source.gathered(tiles)
            magnification = TileBatch(squares, shares, reach)
            if index:
                square_count = sources[index - 1].squares_per_side ** 2
                parents = [position[places[tile][0]] * square_count + places[tile][1] for tile in tiles]
                magnification = replace(magnification, parent=torch.tensor(parents))
            if config.tuned_blocks:
                _, pixels, token_tissue = source.inputs(tiles)
                magnification = replace(magnification, pixels=pixels, token_tissue=token_tissue)
            magnifications.append(magnification)
            position = {tile: row for row, tile in enumerate(tiles)}
    return magnifications


def _at_random(source: TileSource, count: int | None, rng: np.random.Generator) -> list[int]:
    area = source.tile_tissue.ravel().astype(float)
    size = min(count or len(area), int(np.count_nonzero(area)))
    return [int(tile) for tile in rng.choice(len(area), size, replace=False, p=area / area.sum())]


def _place_in(above: TileSource, tile: int) -> tuple[int, int]:
    """The tile above that holds this one, and which of its squares this one is."""
    (row, down), (col, across) = (divmod(part, above.squares_per_side) for part in divmod(tile, above.square_grid.cols))
    return row * above.grid.cols + col, down * above.squares_per_side + across
