"""Fitting a model to some parts of a cohort. Each example is made once, however many fits use it."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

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
from napari_wsi_trust.training.fit.branches import finetune, fit_branches, fit_standardisation
from napari_wsi_trust.training.fit.decoder import fit_decoder
from napari_wsi_trust.training.fit.familiarity import fit_familiarity, fit_likeness
from napari_wsi_trust.training.fit.heads import fit_heads
from napari_wsi_trust.training.fit.optimise import LEAST_STEPS, halved
from napari_wsi_trust.training.prefetch import prefetch_mosaics, prefetch_slides
from napari_wsi_trust.training.progress import say
from napari_wsi_trust.training.recipe import Choices
from napari_wsi_trust.training.slides.bags import SlideBags
from napari_wsi_trust.training.slides.examples import feature_tiles, slide_tiles
from napari_wsi_trust.training.tiles.mosaic_bags import UNLABELLED, MosaicBags
from napari_wsi_trust.training.tiles.mosaic_examples import MosaicMaker
from napari_wsi_trust.training.tiles.mosaic_plan import mosaic_counts, orders_for

STEPS = (LEAST_STEPS, 600)
FITTING_STEPS_A_TUNING_STEP = 2


class Trainer:
    def __init__(self, samples: Sequence[Sample], config: ModelConfig, choices: Choices) -> None:
        self.config = config
        self.choices = choices
        self._samples = samples
        self._number = {sample: number for number, sample in enumerate(samples)}
        self._frozen: list[Encoder] = []
        if isinstance(config.trained_on, EncoderSpec):
            self._frozen = Model(config, Network(config)).encoders(
                load_encoder(config.trained_on, choices.device, None)
            )
        described = [(vars(s) | {"region": s.region and s.region.wkb}, file_key(s.path)) for s in samples]
        #: Finished fits wait here, so that a run that is stopped goes on from them.
        self._unfinished = cache_path("unfinished", config, choices, described)
        self._unfinished.mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(dir=self._unfinished, ignore_cleanup_errors=True)
        #: Each part's, by task and depth.
        self._mosaics: dict[Part, dict[tuple[int, int], list[TileBatch]]] = {}
        self._unchosen = self._first_examples()
        sizes = Counter(sample.task for sample in self._unchosen) + Counter(mosaic_counts(samples, choices))
        self._steps = choices.steps or int(np.clip(max(sizes.values()), *STEPS))

    def finish(self) -> None:
        self._scratch.cleanup()
        shutil.rmtree(self._unfinished, ignore_errors=True)

    def fit(self, parts: Sequence[Part]) -> Model:
        """Without limits or calibration."""
        numbers = sorted([self._number[sample] for sample in part] for part in parts)
        folder = self._unfinished / cache_path("", numbers).name
        if not folder.exists():
            save_model(folder, self._fit([tuple(self._samples[number] for number in part) for part in numbers]), "")
        return load_model(folder)

    def _fit(self, parts: Sequence[Part]) -> Model:
        mosaics = self._mosaic_bags(parts)
        slides = [s for part in parts for s in part if s in self._unchosen]
        torch.manual_seed(self.choices.seed)
        rng = np.random.default_rng(self.choices.seed)
        steps = self._steps
        model = Model(self.config, Network(self.config).eval().requires_grad_(False))
        network = model.network
        whole = self._slide_bags({sample: self._unchosen[sample] for sample in slides})
        fit_standardisation(network, [*mosaics, *whole])
        fit_heads(network, mosaics)
        sources: list[MosaicBags | SlideBags] = [*mosaics, *(bags.with_key_instances(network, rng) for bags in whole)]
        fit_branches(network, sources, steps if self._frozen else halved(steps), rng)
        if slides and self.config.magnifications > 1:
            prefetch_slides(slides, model, self.choices)
            chosen = {
                sample: slide_tiles(sample, self.config, self._frozen, self.choices.seed, model)
                for sample in tqdm(slides, "Zooming in", unit="slide", leave=False, disable=None)
            }
            sources = [*mosaics, *(bags.with_key_instances(network, rng) for bags in self._slide_bags(chosen))]
            fit_branches(network, sources, steps, rng)
        if self.config.tuned_blocks:
            tuning_steps = max(steps // FITTING_STEPS_A_TUNING_STEP, 2)
            tuned = finetune(network, sources, self._frozen, self.config.tuned_blocks, tuning_steps, rng)
            model = replace(model, tuned=tuned)
            encoders = model.encoders(self._frozen[0])
            sources = [source.embedded_by(encoders) for source in sources]
        finest = [source for source in sources if source.depth == self.config.magnifications]
        members = [(source, source.members(network)) for source in finest]
        tasks = self.config.tasks
        bags = [[bag for source, own in members if source.about is task for bag in own.bags] for task in tasks]
        fit_familiarity(network.familiarity, tasks, bags)
        if network.likeness:
            paved = {source.task: own for source, own in members if isinstance(source, MosaicBags)}
            fit_likeness(
                network.likeness, {t: torch.cat(own.bags)[own.labels != UNLABELLED] for t, own in paved.items()}
            )
        fit_decoder(network, finest, steps, rng)
        return model

    def _first_examples(self) -> dict[Sample, list[TileBatch]]:
        """Of slides and feature files, before any branch has chosen. Lists every slide or region that fails."""
        examples = {}
        problems = []
        on_slides = [sample for sample in self._samples if sample.kind is not Kind.TILE]
        if on_slides:
            say(f"Reading {len({sample.path for sample in on_slides})} slide(s)")
        prefetch_slides(on_slides, self.config, self.choices)
        for sample in tqdm(on_slides, unit="slide", leave=False, disable=None if on_slides else True):
            try:
                if sample.kind is Kind.REGION:
                    self._maker.stains([sample], self.choices.seed)  # Fails if the region holds no tissue.
                elif sample.kind is Kind.FEATURES:
                    examples[sample] = feature_tiles(sample, Path(self._scratch.name, str(self._number[sample])))
                else:
                    examples[sample] = slide_tiles(sample, self.config, self._frozen, self.choices.seed, None)
            except TrustError as error:
                problems.append(explain(error))
        if problems:
            raise TrustError("\n".join(problems))
        return examples

    def _slide_bags(self, examples: dict[Sample, list[TileBatch]]) -> list[SlideBags]:
        sources = []
        for index, task in enumerate(self.config.tasks):
            if own := [sample for sample in examples if sample.task == task.name]:
                terms = torch.tensor([task.terms.index(sample.term or "") for sample in own])
                sources.append(SlideBags(index, task, [examples[sample] for sample in own], terms))
        return sources

    @property
    def _maker(self) -> MosaicMaker:
        return MosaicMaker.of(self.config, self._frozen[0])

    def _mosaic_bags(self, parts: Sequence[Part]) -> list[MosaicBags]:
        paved = [part for part in parts if any(sample.kind.is_uniform for sample in part)]
        new = {
            part: list(orders_for(part, self._samples, self.config, self.choices, self._maker))
            for part in paved
            if part not in self._mosaics
        }
        prefetch_mosaics([order for orders in new.values() for order in orders], self.config, self.choices)
        for part, orders in new.items():
            self._mosaics[part] = {(o.task, o.depth): o.made_by(self._maker, self.config) for o in orders}
        by_part = [self._mosaics[part] for part in paved]
        sources = []
        for index, depth in sorted({key for made in by_part for key in made}):
            magnifications = zip(*(made[index, depth] for made in by_part if (index, depth) in made), strict=True)
            sources.append(
                MosaicBags(index, self.config.tasks[index], [TileBatch.joined(r, torch.cat) for r in magnifications])
            )
        return sources
