"""Fitting MECFormer, once the branches say which tiles it reads."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.model.network import Network
from napari_wsi_trust.training.examples import Members
from napari_wsi_trust.training.fit.optimise import at_rate, halved, optimise
from napari_wsi_trust.training.fit.teachers import mosaic_lesson, slide_lesson
from napari_wsi_trust.training.slides.bags import SlideBags
from napari_wsi_trust.training.tiles.mosaic_bags import MosaicBags

MOSAIC_RATE = 2e-3
SLIDE_RATE = 4e-3
MOSAIC_EXPERT_PENALTY = 0.01
# From 0, which leaves the features as they are, to 1, which whitens them.
SPHERING_POWER = 0.65
SPHERING_FLOOR = 0.02


def fit_decoder(
    network: Network, sources: Sequence[MosaicBags | SlideBags], steps: int, rng: np.random.Generator
) -> None:
    members = [s.decoded(network) if isinstance(s, SlideBags) else s.members(network) for s in sources]
    has_mosaics = any(isinstance(source, MosaicBags) for source in sources)
    if not has_mosaics:
        network.sphering[:] = _sphering(torch.cat([bag for each in members for bag in each.bags]))
        members = [Members([bag @ network.sphering for bag in each.bags], each.labels) for each in members]
    lessons = [
        slide_lesson(source.task, source.about, own, steps, rng)
        if isinstance(source, SlideBags)
        else mosaic_lesson(source.task, source.about, own, network.branches[-1].heads[source.task], rng)
        for source, own in zip(sources, members, strict=True)
    ]
    mecformer = network.mecformer
    experts = network.mecformer.experts

    def loss(_epoch: float) -> Tensor:
        total = torch.stack([lesson(mecformer) for lesson in lessons]).sum()
        if has_mosaics:
            total += MOSAIC_EXPERT_PENALTY * (
                experts.common.weight.square().sum() + experts.expert_matrices.square().sum()
            )
        return total

    # The noise in a slide's lesson is all the regularisation that it needs, and it converges sooner.
    mecformer.train(has_mosaics)
    rate, steps = (MOSAIC_RATE, steps) if has_mosaics else (SLIDE_RATE, halved(steps))
    optimise(at_rate(mecformer, rate), loss, steps, "decoder")
    mecformer.eval()


def _sphering(features: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(features.T.double().cov(correction=0))
    gains = (variances.clamp_min(0) + SPHERING_FLOOR) ** (-SPHERING_POWER / 2)
    deviation = (variances * gains**2).mean().clamp_min(1e-12).sqrt()
    matrix: Tensor = (axes * gains / deviation) @ axes.T
    return matrix.float()
