"""The range of each layer's inputs and the parts that stay in floating point, measured once and kept on disk."""

import json
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.encoder.int8.linear import Spread
from napari_wsi_trust.encoder.int8.vit import LAYERS
from napari_wsi_trust.files import atomic

# Public domain, as the sample is. Changing it changes every feature.
CALIBRATION_PICTURE = Path(__file__).with_name("calibration.png")
# Orders of red, green and blue that turn H&E's pink into other stains' and inks' colours.
BROWN = [0, 2, 1]
TEAL = [1, 0, 2]

#: A block's index, and one of its `PARTS`.
Part = tuple[int, str]
#: For each block, the spread of the inputs of each of its `LAYERS`.
Spreads = list[dict[str, Spread]]


class Calibration(NamedTuple):
    """All that is measured to put a network into integers."""

    spreads: Spreads
    #: None if no choice of parts keeps the features.
    floating: frozenset[Part] | None


def calibration_pixels(side_px: int) -> Tensor:
    """[tiles, y, x, RGB]: skin at three scales, one with glass. They set the range of every layer."""
    with Image.open(CALIBRATION_PICTURE) as strip:
        count = strip.height // strip.width
        pixels = np.array(strip.resize((side_px, count * side_px)))
    return torch.from_numpy(pixels).reshape(count, side_px, side_px, 3)


def restained_pixels(side_px: int) -> Tensor:
    """[tiles, y, x, RGB]: the calibration's, and others in far-off stains, for a network that may heed colour."""
    tiles = calibration_pixels(side_px)
    first, second, third = tiles.flip(1) / 255
    # A power acts as a stain's density does.
    restained = torch.stack([first**3, second[..., BROWN] ** 2, third[..., TEAL] ** 1.5, first**0.1])
    return torch.cat([tiles, 255 * restained])


def check_pixels(side_px: int) -> Tensor:
    """[tiles, y, x, RGB] that set no range: turned, and dark blue, pale, brown or enlarged."""
    first, second, third = calibration_pixels(side_px).rot90(1, (1, 2)) / 255
    quarter = first[side_px // 2 :, side_px // 2 :].permute(2, 0, 1)
    enlarged = F.interpolate(quarter[None], side_px, mode="bilinear")[0].permute(1, 2, 0)
    return 255 * torch.stack([first ** torch.tensor([2.5, 2.0, 1.0]), second**0.4, third[..., BROWN], enlarged])


def measured_spreads(network: Any, examples: Tensor) -> Spreads:
    """Run the float32 network on normalised pixels, and note what reaches each layer."""
    seen: dict[Any, Spread] = {}
    layers = [{name: block.get_submodule(name) for name in LAYERS} for block in network.blocks]
    with ExitStack() as hooks:
        for layer in (layer for named in layers for layer in named.values()):
            hooks.enter_context(layer.register_forward_pre_hook(lambda layer, x: seen.update({layer: Spread.of(x[0])})))
        network.forward_features(examples)
    return [{name: seen[layer] for name, layer in named.items()} for named in layers]


def read_calibration(path: Path, block_count: int) -> Calibration | None:
    """Return what was written there, unless it is absent or damaged."""
    with suppress(OSError, SafetensorError, LookupError, TypeError, ValueError), safe_open(path, "pt") as file:
        spreads = [
            {name: Spread(*file.get_tensor(f"{index}.{name}").clone()) for name in LAYERS}
            for index in range(block_count)
        ]
        floating = json.loads(file.metadata()["floating"])
        return Calibration(spreads, None if floating is None else frozenset(map(tuple, floating)))
    return None


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Keep a calibration. A disk that is full or read-only costs only time."""
    tensors = {
        f"{index}.{name}": torch.stack(spread)
        for index, named in enumerate(calibration.spreads)
        for name, spread in named.items()
    }
    with suppress(OSError), atomic(path) as scratch:
        scratch.write_bytes(save(tensors, {"floating": json.dumps(calibration.floating, default=sorted)}))
