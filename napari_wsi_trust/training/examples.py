"""Mosaics as the networks see them: embedded fields at each rung, with what each cell holds."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from napari_wsi_trust.files import atomic
from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.slide.sharpness import sharpness
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.training.augment import Stain, StainedTile, rescanned
from napari_wsi_trust.training.cohort import Tile
from napari_wsi_trust.training.mosaic import BACKGROUND, GLASS, LARGEST_SCALE_ERROR, Mosaic, Palette, compose

# Embedding is nearly all of the cost, so only this many of a mosaic's fields are embedded at each finer rung.
ZOOMED_FIELDS = 4


@dataclass(frozen=True)
class Fields:
    """Fields at one rung. All tensors start with the same axes, such as [mosaics, fields]."""

    cells: Tensor  # [..., cells, features]
    tissue: Tensor  # [..., cells]: share of the cell that is tissue
    terms: Tensor  # [..., cells, terms]: share of the cell that shows each term
    parent: Tensor  # [...]: which of its mosaic's cells at the rung above this field is
    sharpness: Tensor  # [...]

    def __getitem__(self, index: Tensor) -> "Fields":
        return Fields(*(getattr(self, field.name)[index] for field in fields(self)))

    def merged(self, axis: int) -> "Fields":
        """With `axis` and the next made one."""
        return Fields(*(getattr(self, field.name).flatten(axis, axis + 1) for field in fields(self)))

    @staticmethod
    def stack(parts: Sequence["Fields"]) -> "Fields":
        return Fields(*(torch.stack([getattr(part, field.name) for part in parts]) for field in fields(Fields)))


@dataclass(frozen=True)
class Examples:
    """Mosaics of one task. Those paved from coarse tiles have only the rungs that the tiles resolve."""

    task: int
    rungs: tuple[Fields, ...]


@dataclass(frozen=True)
class ExampleMaker:
    encoder: Encoder
    ladder: Ladder
    cache: Path
    #: Borrowed across tasks, so that colour tells neither the term nor the organ.
    stains: Sequence[Stain]

    def make(
        self, tiles: Sequence[Tile], terms: Sequence[str], negatives: Sequence[int], count: int, seed: Sequence[int]
    ) -> list[tuple[Fields, ...]]:
        """Embed `count` mosaics of one task's tiles, and half as many of each coarser kind that has every term."""
        groups: list[tuple[Fields, ...]] = []
        for depth in range(len(self.ladder.mpps), 0, -1):
            chosen = [tile for tile in tiles if self.ladder.rungs_resolved(tile.mpp) == depth]
            if not set(terms) <= {tile.term for tile in chosen}:
                continue
            palette = self._palette(chosen, terms, self.ladder.mpps[depth - 1])
            side_px = round(self.encoder.spec.field_px * self.ladder.mpps[0] / self.ladder.mpps[depth - 1])
            mosaics = []
            for number in tqdm(range(max(count // 2, len(terms)) if groups else count), tiles[0].task, unit="mosaic"):
                rng = np.random.default_rng([*seed, depth, number])
                stain = self.stains[int(rng.integers(len(self.stains)))] * np.exp(rng.normal(0, 0.1))
                mosaic = compose(palette, number % len(terms), negatives, stain, side_px, rng)
                mosaics.append(self._embed(mosaic, depth, len(terms), number % len(terms), rng))
            groups.append(tuple(Fields.stack(rung) for rung in zip(*mosaics, strict=True)))
        return groups

    @staticmethod
    def _palette(tiles: Sequence[Tile], terms: Sequence[str], mosaic_mpp: float) -> Palette:
        palette = defaultdict(list)
        for tile in tiles:
            shrink = max(mosaic_mpp / LARGEST_SCALE_ERROR / tile.mpp, 1)
            with Slide(tile.path) as slide:
                box = slide.bounds
                pixels = slide.read(box, max(round(box.width / shrink), 1), max(round(box.height / shrink), 1))
            label = terms.index(tile.term) if tile.term else BACKGROUND
            palette[label].append((StainedTile(pixels), tile.mpp * shrink / mosaic_mpp))
        return dict(sorted(palette.items()))

    def _embed(self, mosaic: Mosaic, depth: int, term_count: int, term: int, rng: np.random.Generator) -> list[Fields]:
        spec, rungs = self.encoder.spec, list[Fields]()
        corners, parents, side_px = np.zeros((1, 2), int), np.zeros(1, int), mosaic.image.width
        for cells in self.ladder.cells_per_side[:depth]:
            size_px = (spec.field_px, spec.field_px)
            crops = [mosaic.image.crop((x, y, x + side_px, y + side_px)) for y, x in corners.tolist()]
            pixels = np.stack([rescanned(crop.resize(size_px, Image.Resampling.BICUBIC), rng) for crop in crops])
            labels = np.stack([mosaic.labels[y : y + side_px, x : x + side_px] for y, x in corners])
            tissue = _shares(labels != GLASS, cells).reshape(len(corners), -1)
            terms = np.stack([_shares(labels == k, cells).reshape(tissue.shape) for k in range(term_count)], axis=-1)
            features = self._cached_cells(pixels, _shares(labels != GLASS, spec.tokens_per_side), cells)
            sharp = torch.tensor([sharpness(field) for field in pixels])
            rungs.append(Fields(features, torch.tensor(tissue), torch.tensor(terms), torch.tensor(parents), sharp))

            # The first zoom goes to the mosaic's term, as a well-trained branch's would; the rest go anywhere.
            parents = np.array([_draw(terms[..., term] + 1e-6 * tissue, rng), *_draw(tissue, rng, ZOOMED_FIELDS - 1)])
            field, row, col = np.unravel_index(parents, (len(corners), cells, cells))
            side_px //= cells
            corners = corners[field] + np.stack([row, col], axis=1) * side_px
        return rungs

    def _cached_cells(self, pixels: Pixels, token_tissue: NDArray[np.float32], cells: int) -> Tensor:
        """Keyed by the very pixels and encoder, so an entry is never stale, and a stopped run resumes."""
        setup = repr((self.encoder.spec, self.encoder.precision, cells)).encode()
        path = (
            self.cache / f"{hashlib.sha256(setup + pixels.tobytes() + token_tissue.tobytes()).hexdigest()}.safetensors"
        )
        if not path.exists():
            with atomic(path) as scratch:
                save_file({"cells": self.encoder.cells(pixels, token_tissue, cells)}, scratch)
        return load_file(path)["cells"].clone()


def sample_stains(tiles: Sequence[Tile], seed: int) -> list[Stain]:
    """The stains of up to 64 tiles of each task."""
    rng, stains = np.random.default_rng(seed), []
    for task in sorted({tile.task for tile in tiles}):
        paths = [tile.path for tile in tiles if tile.task == task]
        for index in rng.permutation(len(paths))[:64]:
            with Slide(paths[index]) as slide:
                stains.append(StainedTile(slide.read(slide.bounds, 128, 128)).stain)
    return stains


def _shares(masks: NDArray[np.bool_], per_side: int) -> NDArray[np.float32]:
    """[fields, per_side, per_side]: the share of each block that is set."""
    block = masks.shape[1] // per_side
    shares: NDArray[np.float32] = masks.reshape(-1, per_side, block, per_side, block).mean((2, 4), dtype=np.float32)
    return shares


def _draw(weights: NDArray[np.floating], rng: np.random.Generator, count: int | None = None) -> NDArray[np.int_]:
    chances = weights.ravel().astype(float)
    distinct = np.count_nonzero(chances) >= (count or 1)
    return np.asarray(rng.choice(len(chances), count, replace=not distinct, p=chances / chances.sum()))
