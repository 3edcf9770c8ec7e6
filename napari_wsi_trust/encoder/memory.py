"""Keeping within a device's memory, in embedding and in fine-tuning."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

from napari_wsi_trust.encoder.devices import is_out_of_memory
from napari_wsi_trust.errors import TrustError

Done = TypeVar("Done")
#: From some rows of the inputs, and weights, to tensors with one row for each.
Differentiable = Callable[[slice, tuple[Tensor, ...]], tuple[Tensor, ...]]


def memory_error(device_name: str) -> TrustError:
    """Return the error for a device that cannot hold the least that the work needs."""
    advice = "close other programs that use it, or choose the CPU as the device"
    return TrustError(f"{device_name} has run out of memory; {advice}.")


class Batching:
    """Does work in batches, whose size is halved for good whenever the device runs out of memory."""

    def __init__(self, size: int, device_name: str) -> None:
        self.size = size
        self._device_name = device_name

    def each(self, work: Callable[[slice], Done], count: int) -> Iterator[Done]:
        """Yield `work` on each batch of `count` items, in order."""
        start = 0
        while start < count:
            size = min(self.size, count - start)
            try:
                done = work(slice(start, start + size))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise memory_error(self._device_name) from error
                self.size = size // 2
                continue
            yield done
            start += size

    def recomputed(self, work: Differentiable, count: int, weights: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Return `work` on all items, with gradients for `weights`, and never hold more than a batch's activations."""
        joined: tuple[Tensor, ...] = _Recomputed.apply(self, work, count, *weights)
        return joined


class _Recomputed(torch.autograd.Function):
    """Unlike torch's checkpoints, it can choose a smaller batch in the middle of the backward pass."""

    @staticmethod
    def forward(context: Any, batching: Batching, work: Differentiable, count: int, *weights: Tensor) -> Any:
        context.job = batching, work, count
        context.save_for_backward(*weights)
        return tuple(map(torch.cat, zip(*batching.each(lambda rows: work(rows, weights), count), strict=True)))

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> Any:
        batching, work, count = context.job
        weights = tuple(weight.detach().requires_grad_() for weight in context.saved_tensors)

        def gradients_of(rows: slice) -> tuple[Tensor, ...]:
            with torch.enable_grad():
                pairs = zip(work(rows, weights), output_gradients, strict=True)
                product = torch.stack([(output * gradient[rows]).sum() for output, gradient in pairs]).sum()
            return torch.autograd.grad(product, weights, materialize_grads=True)

        batches = batching.each(gradients_of, count)
        totals = next(batches)
        for gradients in batches:
            for total, gradient in zip(totals, gradients, strict=True):
                total.add_(gradient)
        return None, None, None, *totals
