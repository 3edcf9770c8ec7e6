"""A linear layer in 8-bit integers, on the oneDNN kernels that ship with torch."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

LARGEST_CODE = 255
MIDDLE_CODE = 128
LARGEST_WEIGHT = 127


class Spread(NamedTuple):
    """The statistics of each channel of a layer's input."""

    low: Tensor
    high: Tensor
    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, values: Tensor) -> Self:
        """Measure values [..., channels]."""
        rows = values.flatten(0, -2)
        mean = rows.mean(0)
        return cls(rows.amin(0), rows.amax(0), mean, (rows - mean).square_().mean(0).sqrt())


class Measured(NamedTuple):
    """A linear layer in float32, with the spread of its inputs."""

    weight: Tensor
    bias: Tensor
    inputs: Spread

    def scaled(self, gain: Tensor) -> "Measured":
        """Return the layer whose outputs are multiplied by `gain`."""
        return Measured(self.weight * gain[:, None], self.bias * gain, self.inputs)


class Coding(NamedTuple):
    """A byte stands for (byte - zero) * step. Being fixed, it never lets one input affect another."""

    step: Tensor
    zero: Tensor

    @classmethod
    def balanced(cls, spread: Spread, weight: Tensor) -> Self:
        """A step for each channel, with room for inputs well beyond those seen."""
        finest = (1.1 * (spread.high - spread.low) + 2 * spread.deviation) / LARGEST_CODE
        # Steps are folded into the weights, so a fine one costs its weights precision. These even out both errors.
        even = (spread.deviation / weight.norm(dim=0).clamp_min(1e-6)).sqrt().clamp_min(1e-6)
        step = torch.maximum(finest, even * (finest / even).quantile(0.75))
        return cls(step, (LARGEST_CODE - (spread.high + spread.low) / step) / 2)

    def encode(self, values: Tensor) -> Tensor:
        """Return the nearest bytes."""
        # Casts truncate, and torch's cast to bytes is several times faster by way of int16.
        codes = torch.addcmul(self.zero + 0.5, values, 1 / self.step).clamp_(0, LARGEST_CODE)
        return codes.to(torch.int16).to(torch.uint8)


class Int8Linear:
    """A linear layer whose inputs and weights are bytes."""

    def __init__(self, weight: Tensor, bias: Tensor, coding: Coding, mean: Tensor) -> None:
        """It takes bytes in `coding`. The weights' rounding is made up for at the `mean` input."""
        self.coding = coding
        folded = weight * coding.step
        self._scale = folded.abs().amax(1).clamp_min(1e-12) / LARGEST_WEIGHT
        rounded = folded.div_(self._scale[:, None]).round_()
        self._bias = bias + weight @ mean - self._scale * (rounded @ (mean / coding.step + coding.zero))
        self._packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, codes: Tensor, out: torch.dtype | Coding = torch.float32, *, gelu: bool = False) -> Tensor:
        """Given a coding, of one step and a whole zero, it returns bytes."""
        coded = (float(out.step), int(out.zero), None) if isinstance(out, Coding) else (1.0, 0, out)
        after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self._packed, self._scale, self._zeros, self._bias, *coded, *after
        )
        return result


class TokenStepLinear:
    """A linear layer in integers for inputs whose range cannot be foreseen. Each token has a step of its own."""

    def __init__(self, layer: Measured) -> None:
        # As in `Coding.balanced`, a large channel's error is shared between its bytes and its weights.
        deviation = layer.inputs.deviation.clamp_min(layer.inputs.deviation.median())
        sizes = (deviation / layer.weight.norm(dim=0).clamp_min(1e-6)).sqrt().clamp_min(1e-6)
        self._gain = 1 / sizes
        self._offset = -layer.inputs.mean / sizes
        self._bias = layer.bias + layer.weight @ layer.inputs.mean
        signed = Coding(sizes, torch.tensor(float(MIDDLE_CODE)))
        self._product = Int8Linear(layer.weight, torch.zeros_like(layer.bias), signed, torch.zeros_like(sizes))

    def __call__(self, values: Tensor) -> Tensor:
        evened = torch.addcmul(self._offset, values.float(), self._gain)
        largest = torch.maximum(evened.amax(-1, keepdim=True), -evened.amin(-1, keepdim=True))
        steps = largest.clamp_min_(1e-20).div_(LARGEST_CODE - MIDDLE_CODE)
        torch.addcmul(self._product.coding.zero + 0.5, evened, 1 / steps, out=evened)
        return torch.addcmul(self._bias, self._product(evened.to(torch.int16).to(torch.uint8)), steps)


class FloatLinear:
    """A linear layer in floating point, with its weights laid out for oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor, precision: torch.dtype) -> None:
        self._precision = precision
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(precision))
        self._bias = bias.to(precision)

    def __call__(self, values: Tensor) -> Tensor:
        values = values.to(self._precision)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(values, self._weight, self._bias, "none", [], "")
        return result


def is_exact_here() -> bool:
    """Whether trial products come out right, in each form in which the kernels are called.

    Without VNNI instructions, pairs of products are added in 16 bits and overflow. The kernels are also private to
    torch, and any release may drop or change them.
    """
    ones = torch.ones(64)
    zeros = torch.zeros(64)
    weight = torch.ones(64, 64)
    codes = torch.full((64, 64), LARGEST_CODE, dtype=torch.uint8)
    try:
        if torch.cpu.get_capabilities()["architecture"] != "x86_64":
            return False
        layer = Int8Linear(weight, zeros, Coding(ones, zeros), zeros)
        products = [
            layer(codes),
            layer(codes, Coding(ones.sum(), zeros.sum()), gelu=True) * ones.sum(),
            FloatLinear(weight, zeros, torch.float32)(codes),
        ]
        return all(torch.allclose(product, 64 * LARGEST_CODE * ones) for product in products)
    except (AttributeError, LookupError, RuntimeError, TypeError):
        return False
