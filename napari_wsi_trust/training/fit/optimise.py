"""The one training loop."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.training.recipe import RECIPE


def optimise(rates: Iterable[tuple[Tensor, float]], loss: Callable[[float], Tensor], steps: int, label: str) -> None:
    """Minimise `loss`, which is told the epoch, over weights that each come with their peak learning rate."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for weight, rate in rates:
        groups.setdefault((rate, RECIPE.weight_decay * (weight.ndim > 1)), []).append(weight.requires_grad_())
    weights = [weight for group in groups.values() for weight in group]
    settings = [{"params": group, "weight_decay": decay} for (_, decay), group in groups.items()]
    optimiser = torch.optim.AdamW(settings, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [rate for rate, _ in groups], steps, pct_start=0.15)
    for step in counted(range(steps), label, "step"):
        optimiser.zero_grad()
        torch.autograd.backward(loss(RECIPE.epochs * step / steps))
        nn.utils.clip_grad_norm_(weights, 5)
        optimiser.step()
        schedule.step()
    for weight in weights:
        weight.requires_grad_(False).grad = None


def halved(steps: int) -> int:
    """For what converges sooner than the rest, but no fewer than anything needs."""
    return max(steps // 2, min(steps, RECIPE.least_steps))


def at_rate(module: nn.Module, rate: float) -> list[tuple[Tensor, float]]:
    return [(weight, rate) for weight in module.parameters()]


def shifted(bags: Tensor, deviation: float) -> Tensor:
    """One shift for each bag: another lab moves all of a slide's features together, and noise would average out."""
    return bags + deviation * torch.randn(len(bags), *[1] * (bags.ndim - 2), bags.shape[-1])
