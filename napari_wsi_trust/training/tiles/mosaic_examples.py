"""Tiles and regions as the networks see them: embedded mosaics, with what each square holds."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.cache import cache_path, encoder_key, read_tensors, write_tensors
from napari_wsi_trust.features.store import SlideStore
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.ladder import Ladder
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.training.cohort.regions import tiles_in
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.examples import BORROWED, TileBatch
from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.tiles.augment import Stain, StainedTile, rescanned
from napari_wsi_trust.training.tiles.mosaic import BACKGROUND, GLASS, LARGEST_SCALE_ERROR, Mosaic, Palette, compose

STAINS_A_TASK = 32


@dataclass(frozen=True)
class MosaicMaker:
    encoder: Encoder
    ladder: Ladder
    keeps_pixels: bool

    @classmethod
    def of(cls, config: ModelConfig, encoder: Encoder) -> Self:
        assert config.ladder != "thumbnail"
        return cls(encoder, Ladder(config.ladder), keeps_pixels=bool(config.tuned_blocks))

    def depth_of(self, sample: Sample) -> int:
        assert sample.mpp
        return self.ladder.resolved_count(sample.mpp)

    def stains(self, samples: Sequence[Sample], seed: int) -> list[Stain]:
        """Of some tiles of each task. Mosaics borrow them, so that colour tells neither the term nor the organ."""
        rng = np.random.default_rng(seed)
        stains = []
        for task in sorted({sample.task for sample in samples}):
            own = [sample for sample in samples if sample.task == task]
            for index in rng.permutation(len(own))[:STAINS_A_TASK]:
                stains.append(StainedTile(next(self._tiles(own[index], self.ladder.mpps[-1]))[0]).stain)
        return stains

    def make(
        self, samples: Sequence[Sample], task: Task, stains: Sequence[Stain], count: int, seed: Sequence[int]
    ) -> list[TileBatch]:
        """Each magnification's tiles [mosaics, tiles], from samples that all resolve the same magnifications."""
        depth = self.depth_of(samples[0])
        palettes = {
            site: self._palette([s for s in samples if s.site == site], task.terms, self.ladder.mpps[depth - 1])
            for site in sorted({sample.site for sample in samples})
        }
        pooled = {
            label: [tile for palette in palettes.values() for tile in palette.get(label, ())]
            for label in sorted(set().union(*palettes.values()))
        }
        terms = [label for label in pooled if label != BACKGROUND]
        negatives = [term for term in task.negative_indices if term in terms]
        side_px = round(self.encoder.spec.field_px * self.ladder.mpps[0] / self.ladder.mpps[depth - 1])
        mosaics = []
        for number in counted(range(max(count, 2 * len(terms))), task.name, "mosaic"):
            rng = np.random.default_rng([*seed, depth, number])
            term = terms[number % len(terms)]
            stain = stains[int(rng.integers(len(stains)))] * np.exp(rng.normal(0, 0.1))
            # As on a real slide, all is from one site, but for what that site lacks. Small sites get a larger share.
            tile_counts = torch.tensor([len(palette.get(term, ())) for palette in palettes.values()])
            site = list(palettes)[_draw(tile_counts.sqrt(), rng)]
            mosaic = compose({**pooled, **palettes[site]}, term, negatives, stain, side_px, rng)
            own = task.sites.index(site) if site in task.sites else len(task.sites)
            origins = [own if label in palettes[site] else BORROWED for label in (*range(len(task.terms)), BACKGROUND)]
            mosaics.append(self._embed(mosaic, depth, torch.tensor(origins), term, rng))
        return [TileBatch.joined(magnification) for magnification in zip(*mosaics, strict=True)]

    def _tiles(self, sample: Sample, mosaic_mpp: float) -> Iterator[tuple[Pixels, float]]:
        """No larger than a mosaic can use, each with how much it must grow to be at the mosaic's scale."""
        assert sample.mpp
        shrink = max(mosaic_mpp / LARGEST_SCALE_ERROR / sample.mpp, 1)
        with Slide(sample.path) as slide:
            boxes = [slide.bounds]
            if sample.region:
                tile_um = self.encoder.spec.field_px * self.ladder.mpps[-1]
                boxes = tiles_in(sample.region, SlideStore(slide).tissue(sample.mpp), sample.mpp, tile_um)
            if not boxes:
                raise TrustError(f"The {sample.term} regions of {sample.path.name} hold no tissue; redraw them.")
            for box in boxes:
                pixels = slide.read(box, max(round(box.width / shrink), 1), max(round(box.height / shrink), 1))
                yield pixels, sample.mpp * shrink / mosaic_mpp

    def _palette(self, samples: Sequence[Sample], terms: Sequence[str], mosaic_mpp: float) -> Palette:
        palette = defaultdict[int, list[tuple[StainedTile, float]]](list)
        for sample in samples:
            label = terms.index(sample.term) if sample.term else BACKGROUND
            palette[label] += [(StainedTile(pixels), growth) for pixels, growth in self._tiles(sample, mosaic_mpp)]
        return dict(sorted(palette.items()))

    def _embed(self, mosaic: Mosaic, depth: int, sites: Tensor, term: int, rng: np.random.Generator) -> list[TileBatch]:
        spec = self.encoder.spec
        magnifications = list[TileBatch]()
        corners = np.zeros((1, 2), int)
        parents = np.zeros(1, int)
        side_px = mosaic.image.width
        for squares in self.ladder.squares_per_side[:depth]:
            size_px = (spec.field_px, spec.field_px)
            crops = [mosaic.image.crop((x, y, x + side_px, y + side_px)) for y, x in corners.tolist()]
            pixels = np.stack([rescanned(crop.resize(size_px, Image.Resampling.BICUBIC), rng) for crop in crops])
            labels = np.stack([mosaic.labels[y : y + side_px, x : x + side_px] for y, x in corners])
            tissue = _shares(labels != GLASS, squares).flatten(1)
            terms = torch.stack([_shares(labels == k, squares).flatten(1) for k in range(len(sites) - 1)], dim=-1)
            inputs = {
                "pixels": torch.from_numpy(pixels),
                "token_tissue": _shares(labels != GLASS, spec.tokens_per_side),
            }
            features = self._cached_squares(inputs["pixels"], inputs["token_tissue"], squares)
            kept = inputs if self.keeps_pixels else {}
            origins = sites.expand(len(features), -1)
            tiles = TileBatch(features, tissue, parent=torch.tensor(parents), terms=terms, sites=origins, **kept)
            magnifications.append(tiles)

            # The first zoom goes to the mosaic's term, as a well-trained branch's would; the rest go anywhere.
            parents = np.array(
                [_draw(terms[..., term] + 1e-6 * tissue, rng), *_draw(tissue, rng, RECIPE.zoomed_tiles_a_mosaic - 1)]
            )
            tile, row, col = np.unravel_index(parents, (len(corners), squares, squares))
            side_px //= squares
            corners = corners[tile] + np.stack([row, col], axis=1) * side_px
        return magnifications

    def _cached_squares(self, pixels: Tensor, token_tissue: Tensor, squares: int) -> Tensor:
        """Keyed by the very pixels, so an entry is never stale."""
        content = hashlib.sha256(pixels.numpy().tobytes() + token_tissue.numpy().tobytes()).hexdigest()
        path = cache_path("mosaics", content, encoder_key(self.encoder), squares)
        if (stored := read_tensors(path)) is None:
            stored = {"squares": self.encoder.embed(pixels, token_tissue, squares).squares}
            write_tensors(path, stored)
        return stored["squares"]


def _shares(masks: NDArray[np.bool_], per_side: int) -> Tensor:
    """[tiles, per_side, per_side]: the share of each block that is set."""
    return torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(masks).float(), per_side)


def _draw(weights: Tensor, rng: np.random.Generator, count: int | None = None) -> NDArray[np.int_]:
    chances = weights.flatten().double().numpy()
    distinct = np.count_nonzero(chances) >= (count or 1)
    return np.asarray(rng.choice(len(chances), count, replace=not distinct, p=chances / chances.sum()))
