"""Fitting every part of the network, in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.config import ModelConfig
from napari_wsi_trust.model.folder import Model
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Supervision
from napari_wsi_trust.training.examples import BagSource, Members
from napari_wsi_trust.training.fit.branches import finetune, fit_branches, fit_standardisation, has_closed_form_head
from napari_wsi_trust.training.fit.decoder import fit_decoder
from napari_wsi_trust.training.fit.familiarity import fit_familiarity, fit_likeness
from napari_wsi_trust.training.fit.heads import fit_head
from napari_wsi_trust.training.fit.optimise import halved
from napari_wsi_trust.training.fit.slide_familiarity import fit_slide_familiarity
from napari_wsi_trust.training.slides.bags import SlideBags
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags

FITTING_STEPS_A_TUNING_STEP = 2
# Where the heads are settled, attention has only to follow them.
FITTING_STEPS_AN_ATTENTION_STEP = 3
LEAST_ATTENTION_STEPS = 10

#: Gives the slides' examples: random tiles and, given a model, also those that it zooms into.
SlideExamples = Callable[[Model | None], list[SlideBags]]


def fit_network(
    config: ModelConfig,
    mosaics: Sequence[MosaicBags],
    slide_examples: SlideExamples,
    encoders: Sequence[Encoder],
    steps: int,
    seed: int,
) -> Model:
    """Return a model with every weight fitted, and with no limits or calibration. Feature files have no `encoders`."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = Network(config).eval().requires_grad_(False)
    model = Model(config, network)

    slides = slide_examples(None)
    fit_standardisation(network, [*mosaics, *slides])
    slides = _fit_heads(model, mosaics, slides, rng)
    has_open_heads = not all(map(has_closed_form_head, config.tasks))
    if slides and config.magnifications > 1:
        if has_open_heads:
            fit_branches(network, [*mosaics, *slides], steps, rng)
        slides = _fit_heads(model, mosaics, slide_examples(model), rng)
    branch_steps = steps if encoders else halved(steps)
    if not has_open_heads:
        branch_steps = max(steps // FITTING_STEPS_AN_ATTENTION_STEP, LEAST_ATTENTION_STEPS)
    fit_branches(network, [*mosaics, *slides], branch_steps, rng)

    if config.tuned_blocks:
        tuning_steps = max(steps // FITTING_STEPS_A_TUNING_STEP, 2)
        tuned = finetune(network, [*mosaics, *slides], encoders, config.tuned_blocks, tuning_steps, rng)
        model = replace(model, tuned=tuned)
        encoders = model.encoders(encoders[0])
        mosaics = [bags.embedded_by(encoders) for bags in mosaics]
        slides = _fit_heads(model, mosaics, [bags.embedded_by(encoders) for bags in slides], rng)

    members = _members(model, [*mosaics, *slides])
    fit_familiarity(network.familiarity, config.tasks, [each.bags for each in members])
    if network.likeness:
        from_tiles = [index for index, task in enumerate(config.tasks) if task.supervision is Supervision.TILES]
        fit_likeness(network.likeness, {index: torch.cat(members[index].bags) for index in from_tiles})
    if network.slide_familiarity:
        from_slides = [index for index, task in enumerate(config.tasks) if task.supervision is Supervision.SLIDES]
        fit_slide_familiarity(network.slide_familiarity, {index: members[index].bags for index in from_slides})
    fit_decoder(network, config.tasks, members, steps, rng)
    return model


def _fit_heads(
    model: Model, mosaics: Sequence[MosaicBags], slides: Sequence[SlideBags], rng: np.random.Generator
) -> list[SlideBags]:
    """Fit the heads that have a closed form. Return the slides, with their key instances where a task screens."""
    network = model.network
    by_task = {bags.task_index: bags for bags in slides}

    def fit(task_index: int, magnification: int) -> None:
        everything: list[BagSource] = [*mosaics, *by_task.values()]
        sources = [bags for bags in everything if bags.task_index == task_index]
        examples = [each.labelled(network, magnification) for each in sources if magnification < each.depth]
        fit_head(network.branches[magnification].heads[task_index], model.config.tasks[task_index], examples)

    for index, task in enumerate(model.config.tasks):
        if task.screens and index in by_task:
            # A first head, from the tiles or else from a guess, finds where on the slides the findings lie.
            if task.supervision is Supervision.SLIDES:
                by_task[index] = by_task[index].with_guessed_key_instances(network, rng)
            fit(index, len(network.branches) - 1)
            by_task[index] = by_task[index].with_key_instances(network)
        if has_closed_form_head(task):
            for magnification in range(len(network.branches)):
                fit(index, magnification)
    return list(by_task.values())


def _members(model: Model, sources: Sequence[BagSource]) -> list[Members]:
    """Return each task's finest tiles."""
    finest = [source for source in sources if source.depth == model.config.magnifications]
    members = []
    for index in range(len(model.config.tasks)):
        own = [source.members(model.network) for source in finest if source.task_index == index]
        members.append(Members([bag for each in own for bag in each.bags], torch.cat([each.labels for each in own])))
    return members
