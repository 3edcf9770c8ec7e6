"""Putting as much of a ViT into integers as keeps its features."""

import bisect
import functools
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from napari_wsi_trust.encoder.backbone import token_grid
from napari_wsi_trust.encoder.int8 import calibration as measuring
from napari_wsi_trust.encoder.int8.calibration import Calibration, Part, Spreads
from napari_wsi_trust.encoder.int8.vit import PARTS, Block, assembled, quantised_block
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.files import cache_folder
from napari_wsi_trust.nn.trusted.pooling import area_pooled
from napari_wsi_trust.slide.identity import digest_of

# On a few check tiles, so that nearly all of a slide's thousands reach 0.99.
LEAST_COSINE = 0.997
# Checking more weights than this takes long enough to look like a hang.
QUIETLY_CHECKED_WEIGHTS = 50_000_000
CHECKED_SQUARES_PER_SIDE = 4
# Measured on hundreds of real tiles, and the starter's features depend on it. In integers, the first MLP alone would
# bring some squares down to a cosine of 0.7.
DINOV2_FLOATING = frozenset({(0, "mlp"), *((index, "attn.proj") for index in range(12))})


def quantised(
    network: Any,
    spec: EncoderSpec,
    normalised: Callable[[Tensor], Tensor],
    precision: torch.dtype,
    tuning_key: str = "",
    shared: Sequence[Block] = (),
) -> Any:
    """Return a float32 `network` in integers, or None if they would change its features.

    A fine-tuned network has a `tuning_key`, and takes its first blocks, which are `shared`, as they are.
    """
    key = digest_of(version("napari-wsi-trust"), torch.__version__, spec.model_dump_json(), precision, tuning_key)
    path = cache_folder() / "encoders" / f"{key}.safetensors"
    calibration = measuring.read_calibration(path, len(network.blocks))
    if calibration is None:
        if sum(weight.numel() for weight in network.parameters()) > QUIETLY_CHECKED_WEIGHTS:
            logging.getLogger(__name__).warning("Fitting %s to this CPU, once. It can take minutes.", spec.name)
        is_default = spec in (DINOV2, DINOV2_MIDDLE) and not tuning_key
        examples = measuring.calibration_pixels if is_default else measuring.restained_pixels
        spreads = measuring.measured_spreads(network, normalised(examples(spec.field_px)))
        builder = _Builder(network, spreads, precision, shared)
        floating = DINOV2_FLOATING if is_default else builder.chosen(normalised(measuring.check_pixels(spec.field_px)))
        calibration = Calibration(spreads, floating)
        measuring.write_calibration(path, calibration)
    if calibration.floating is None:
        return None
    return _Builder(network, calibration.spreads, precision, shared).built(calibration.floating)


class _Builder:
    """Builds one network with any choice of parts in floating point."""

    def __init__(self, network: Any, spreads: Spreads, precision: torch.dtype, shared: Sequence[Block]) -> None:
        self._network = network
        self._spreads = spreads
        self._precision = precision
        self._shared = shared
        self._own = range(len(shared), len(network.blocks))

    def built(self, floating: frozenset[Part]) -> Any:
        blocks = [self._block(index, [name for name in PARTS if (index, name) in floating]) for index in self._own]
        return assembled(self._network, [*self._shared, *blocks], self._precision)

    def chosen(self, check_tiles: Tensor) -> frozenset[Part] | None:
        """The fewest of the worst parts that must stay in floating point for the features to be kept."""
        expected = _features(self._network, check_tiles)

        @functools.cache
        def keeps_features(floating: frozenset[Part]) -> bool:
            cosines = torch.cosine_similarity(_features(self.built(floating), check_tiles), expected, dim=-1)
            return bool(cosines.min() >= LEAST_COSINE)

        if keeps_features(frozenset()):
            return frozenset()
        worst = self._worst_first(check_tiles)
        choices = [frozenset(worst[:count]) for count in range(len(worst) + 1)]
        found = bisect.bisect_left(choices, True, lo=1, key=keeps_features)
        return choices[found] if found < len(choices) else None

    def _worst_first(self, check_tiles: Tensor) -> list[Part]:
        """By the error that a part alone adds to its block's tokens, for each weight that it puts into integers."""
        costs: dict[Part, float] = {}

        def note(index: int, block: Any, inputs: tuple[Tensor], expected: Tensor) -> None:
            baseline = self._block(index, PARTS)(inputs[0])
            for name in PARTS:
                trial = self._block(index, set(PARTS) - {name})(inputs[0])
                error = (trial - baseline).square().sum(-1) / expected.square().sum(-1)
                weight_count = sum(weight.numel() for weight in block.get_submodule(name).parameters())
                costs[index, name] = float(error.mean().nan_to_num(torch.inf)) / weight_count

        with ExitStack() as hooks:
            for index in self._own:
                hooks.enter_context(self._network.blocks[index].register_forward_hook(functools.partial(note, index)))
            self._network.forward_features(check_tiles)
        return sorted(costs, key=costs.__getitem__, reverse=True)

    def _block(self, index: int, floating: Collection[str]) -> Block:
        return quantised_block(self._network.blocks[index], index, self._spreads[index], floating, self._precision)


def _features(network: Any, tiles: Tensor) -> Tensor:
    """[tiles, 1 + squares, features]: the class token, and the mean token of each square."""
    tokens = network.forward_features(tiles)
    return torch.cat([tokens[:, :1], area_pooled(token_grid(network, tokens), CHECKED_SQUARES_PER_SIDE)], 1)
