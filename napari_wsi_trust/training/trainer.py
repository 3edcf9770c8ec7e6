"""Fitting a model to some parts of a cohort. Each example is made once, however many fits use it."""

import functools
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from napari_wsi_trust.analysis.pipeline import load_encoder
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.features.cache import cache_path
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model, load_model, save_model
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.slide.identity import file_key
from napari_wsi_trust.training.cohort.folds import Part
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.examples import TileBatch
from napari_wsi_trust.training.fit.network import fit_network
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import site_of
from napari_wsi_trust.training.prefetch import prefetch_mosaics, prefetch_slides
from napari_wsi_trust.training.progress import counted, say
from napari_wsi_trust.training.recipe import RECIPE
from napari_wsi_trust.training.slides.bags import SlideBags
from napari_wsi_trust.training.slides.examples import feature_tiles, random_tile_counts, slide_tiles
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags
from napari_wsi_trust.training.tiles.mosaic_examples import MosaicMaker
from napari_wsi_trust.training.tiles.mosaic_plan import mosaic_counts, orders_for


class Trainer:
    """A cohort's examples, and the models fitted to them so far."""

    def __init__(self, samples: Sequence[Sample], config: ModelConfig, options: TrainingOptions) -> None:
        self.config = config
        self.options = options
        self._samples = samples
        self._number = {sample: number for number, sample in enumerate(samples)}
        self._encoders: list[Encoder] = []
        if isinstance(config.trained_on, EncoderSpec):
            frozen = load_encoder(config.trained_on, options.device, None)
            self._encoders = Model(config, Network(config)).encoders(frozen)
        described = [(vars(s) | {"region": s.region and s.region.wkb}, file_key(s.path)) for s in samples]
        #: Finished fits wait here, so that a run that is stopped goes on from them.
        self._unfinished = cache_path("unfinished", config, options, RECIPE, described)
        self._unfinished.mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(dir=self._unfinished, ignore_cleanup_errors=True)
        #: Each part's, by task and depth.
        self._mosaics: dict[Part, dict[tuple[int, int], list[TileBatch]]] = {}
        self._random_tiles = random_tile_counts(samples, config)
        self._unchosen = self._first_examples()
        sizes = Counter(sample.task for sample in self._unchosen) + Counter(mosaic_counts(samples, options))
        self._steps = options.steps or int(np.clip(max(sizes.values()), RECIPE.least_steps, RECIPE.most_steps))

    def finish(self) -> None:
        """Remove what was kept for a run that might have been stopped."""
        self._scratch.cleanup()
        shutil.rmtree(self._unfinished, ignore_errors=True)

    def fit(self, parts: Sequence[Part]) -> Model:
        """Return a model of these parts, with no limits or calibration yet."""
        numbers = sorted(sorted(self._number[sample] for sample in part) for part in parts)
        folder = self._unfinished / cache_path("", numbers).name
        if not folder.exists():
            save_model(folder, self._fit([tuple(self._samples[number] for number in part) for part in numbers]), "")
        return load_model(folder)

    def _fit(self, parts: Sequence[Part]) -> Model:
        slides = [sample for part in parts for sample in part if sample in self._unchosen]
        slide_examples = functools.partial(self._slide_bags, slides)
        mosaics = self._mosaic_bags(parts)
        return fit_network(self.config, mosaics, slide_examples, self._encoders, self._steps, self.options.seed)

    def _first_examples(self) -> dict[Sample, list[TileBatch]]:
        """Of slides and feature files, before any branch has chosen. Lists every slide or region that fails."""
        examples = {}
        problems = []
        on_slides = [sample for sample in self._samples if sample.kind is not Kind.TILE]
        if on_slides:
            say(f"Reading {len({sample.path for sample in on_slides})} slide(s)")
        prefetch_slides(on_slides, self.config, self.options, self._random_tiles)
        for sample in counted(on_slides, "Reading", "slide"):
            try:
                if sample.kind is Kind.REGION:
                    self._maker.stains([sample], self.options.seed)  # Fails if the region holds no tissue.
                elif sample.kind is Kind.FEATURES:
                    examples[sample] = feature_tiles(sample, Path(self._scratch.name, str(self._number[sample])))
                else:
                    examples[sample] = self._slide_tiles(sample, None)
            except TrustError as error:
                problems.append(explain(error))
        if problems:
            raise TrustError("\n".join(problems))
        return examples

    def _slide_tiles(self, sample: Sample, chooser: Model | None) -> list[TileBatch]:
        count = self._random_tiles[sample.task]
        return slide_tiles(sample, self.config, self._encoders, self.options.seed, count, chooser)

    def _slide_bags(self, slides: Sequence[Sample], chooser: Model | None) -> list[SlideBags]:
        examples = self._unchosen
        if chooser:
            prefetch_slides(slides, chooser, self.options, self._random_tiles)
            examples = {sample: self._slide_tiles(sample, chooser) for sample in counted(slides, "Zooming in", "slide")}
        sources = []
        for index, task in enumerate(self.config.tasks):
            if own := [sample for sample in slides if sample.task == task.name]:
                terms = torch.tensor([task.terms.index(sample.term or "") for sample in own])
                sites = torch.tensor([task.sites.index(site_of(sample)) for sample in own])
                sources.append(SlideBags(index, task, [examples[sample] for sample in own], terms, sites))
        return sources

    @property
    def _maker(self) -> MosaicMaker:
        return MosaicMaker.of(self.config, self._encoders[0])

    def _mosaic_bags(self, parts: Sequence[Part]) -> list[MosaicBags]:
        paved = [part for part in parts if any(sample.kind.is_uniform for sample in part)]
        new = {
            part: list(orders_for(part, self._samples, self.config, self.options, self._maker))
            for part in paved
            if part not in self._mosaics
        }
        prefetch_mosaics([order for orders in new.values() for order in orders], self.config, self.options)
        for part, orders in new.items():
            self._mosaics[part] = {(o.task_index, o.depth): o.made_by(self._maker, self.config) for o in orders}
        by_part = [self._mosaics[part] for part in paved]
        sources = []
        for index, depth in sorted({key for made in by_part for key in made}):
            magnifications = zip(*(made[index, depth] for made in by_part if (index, depth) in made), strict=True)
            joined = [TileBatch.joined(tiles, torch.cat) for tiles in magnifications]
            sources.append(MosaicBags(index, self.config.tasks[index], joined))
        return sources
