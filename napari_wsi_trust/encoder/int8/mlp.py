"""A block's MLP in integers. Each takes the tokens after their norm."""

from torch import Tensor
from torch.nn import functional as F

from napari_wsi_trust.encoder.int8.linear import LARGEST_CODE, Coding, Int8Linear, Measured, TokenStepLinear

# A few of an MLP's neurons fire up to thirty times harder than the rest, and would set the step for all.
NEURONS_AN_OUTLIER = 96
GELU_MINIMUM = -0.17
# Over the largest of the others that the calibration pixels bring out.
HEADROOM = 1.3


class GeluMlp:
    """The first layer's kernel applies GELU and writes the second's bytes. Outlier neurons pass in floating point."""

    def __init__(self, first: Measured, second: Measured) -> None:
        hidden = second.inputs
        by_size = hidden.high.argsort(descending=True, stable=True)
        outliers, usual = by_size.tensor_split([max(len(by_size) // NEURONS_AN_OUTLIER, 1)])
        coding = Coding.balanced(first.inputs, first.weight)
        self._outliers_in = Int8Linear(first.weight[outliers], first.bias[outliers], coding, first.inputs.mean)
        self._outliers_out = second.weight[:, outliers].T.contiguous()
        self._usual_in = Int8Linear(first.weight[usual], first.bias[usual], coding, first.inputs.mean)
        step = (HEADROOM * hidden.high[usual].max() - GELU_MINIMUM) / LARGEST_CODE
        hidden_coding = Coding(step, (-GELU_MINIMUM / step).ceil())
        self._usual_out = Int8Linear(second.weight[:, usual], second.bias, hidden_coding, hidden.mean[usual])

    def __call__(self, tokens: Tensor) -> Tensor:
        codes = self._usual_in.coding.encode(tokens)
        update = self._usual_out(self._usual_in(codes, self._usual_out.coding, gelu=True))
        update.flatten(0, 1).addmm_(self._outliers_in(codes, gelu=True).flatten(0, 1), self._outliers_out)
        return update


class SwigluMlp:
    """The product of a gate and a value has too long a tail for a fixed range."""

    def __init__(self, first: Measured, second: Measured) -> None:
        self._coding = Coding.balanced(first.inputs, first.weight)
        halves = zip(first.weight.chunk(2), first.bias.chunk(2), strict=True)
        self._gates, self._values = (Int8Linear(*half, self._coding, first.inputs.mean) for half in halves)
        self._out = TokenStepLinear(second)

    def __call__(self, tokens: Tensor) -> Tensor:
        codes = self._coding.encode(tokens)
        return self._out(F.silu(self._gates(codes), inplace=True).mul_(self._values(codes)))
