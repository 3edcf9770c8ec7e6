"""Whole slides and feature files as the networks see them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from napari_wsi_trust.analysis.prediction import Look
from napari_wsi_trust.analysis.slide import Descent
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.features.cache import write_tensors
from napari_wsi_trust.features.feature_files import read_bag
from napari_wsi_trust.features.tiles import FieldSource
from napari_wsi_trust.features.tiling import TissueFields
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.examples import Fields

RANDOM_FINEST_FIELDS, RANDOM_SURVEY_FIELDS = 12, 48
SELECTED_LOOKS = 2
LARGEST_BAG_IN_MEMORY_BYTES = 2**20


def feature_fields(sample: Sample, scratch_file: Path) -> list[Fields]:
    """A large bag is mapped from `scratch_file`, so that a cohort need not fit in memory."""
    cells = torch.from_numpy(read_bag(sample.path).features)[:, None]
    if cells.nbytes > LARGEST_BAG_IN_MEMORY_BYTES:
        write_tensors(scratch_file, {"cells": cells.contiguous()})
        cells = load_file(scratch_file)["cells"]
    return [Fields(cells, torch.ones(len(cells), 1))]


def slide_fields(
    sample: Sample, config: ModelConfig, encoders: Sequence[Encoder], seed: int, chooser: Model | None
) -> list[Fields]:
    """Each rung's fields: a random share, what `chooser` zooms into on its first looks, and all that lies above."""
    assert sample.mpp
    rng = np.random.default_rng([seed, int(sample.fingerprint[:8], 16)])
    with Slide(sample.path) as slide:
        tissue = TissueFields(slide, sample.mpp, config.ladder, encoders, cached=True)
        sources, wanted = tissue.sources, list[int]()
        if chooser:
            descent = Descent(chooser, tissue, config.task_index(sample.task))
            list(itertools.islice((step for step in descent.steps() if isinstance(step, Look)), SELECTED_LOOKS))
            wanted = descent.rungs[-1].examined
        # A lone rung has nothing above it to choose for it.
        wanted = wanted + _at_random(sources[-1], RANDOM_FINEST_FIELDS if len(sources) > 1 else None, rng)
        by_rung = [wanted]
        for above in reversed(sources[:-1]):
            by_rung.insert(0, [_place_in(above, field)[0] for field in by_rung[0]])
        by_rung[0] = by_rung[0] + _at_random(sources[0], RANDOM_SURVEY_FIELDS, rng)

        rungs, position = list[Fields](), dict[int, int]()
        for index, (source, fields) in enumerate(zip(sources, by_rung, strict=True)):
            places = {field: _place_in(sources[index - 1], field) for field in fields} if index else {}
            fields = sorted({field for field in fields if not index or places[field][0] in position})
            fields = [field for batch in source.batches(fields) for field in source.embed(batch)]
            if not fields:
                raise tissue.undecodable()
            cells, reach, shares = source.gathered(fields)
            rung = Fields(cells, shares, reach)
            if index:
                cell_count = sources[index - 1].cells_per_side ** 2
                parents = [position[places[field][0]] * cell_count + places[field][1] for field in fields]
                rung = replace(rung, parent=torch.tensor(parents))
            if config.tuned_blocks:
                _, pixels, token_tissue = source.inputs(fields)
                rung = replace(rung, pixels=pixels, token_tissue=token_tissue)
            rungs.append(rung)
            position = {field: row for row, field in enumerate(fields)}
    return rungs


def _at_random(source: FieldSource, count: int | None, rng: np.random.Generator) -> list[int]:
    area = source.field_tissue.ravel().astype(float)
    size = min(count or len(area), int(np.count_nonzero(area)))
    return [int(field) for field in rng.choice(len(area), size, replace=False, p=area / area.sum())]


def _place_in(above: FieldSource, field: int) -> tuple[int, int]:
    """The field above that holds this one, and which of its cells this one is."""
    (row, down), (col, across) = (divmod(part, above.cells_per_side) for part in divmod(field, above.cell_grid.cols))
    return row * above.grid.cols + col, down * above.cells_per_side + across
