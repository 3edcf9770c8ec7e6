"""MECFormer's expert consultation network: one linear layer, mixed once a slide from an expert for each task."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GAMMA = 5.0
BETA = 1.0


def routed_weights(logits: Tensor, task: int, gamma: float) -> Tensor:
    """The mean over tiles of the router's softmax, with the task's logit multiplied by gamma."""
    scale = logits.new_ones(logits.shape[-1])
    scale[task] = gamma
    return (logits * scale).softmax(-1).mean(-2)


def expert_weights(logits: Tensor, task: int) -> Tensor:
    """[..., experts] from logits [..., tiles, experts]. They sum to 1 + beta, on purpose."""
    return routed_weights(logits, task, GAMMA) + BETA * torch.eye(logits.shape[-1])[task]


class ExpertConsultation(nn.Module):
    def __init__(self, features: int, width: int, tasks: int) -> None:
        super().__init__()
        first = nn.Linear(features, features)
        last = nn.Linear(features, tasks)
        for layer, bias in ((first, 0.0), (last, 0.3)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)
        self.router = nn.Sequential(first, nn.GELU(), last)
        self.common = nn.Linear(features, width)
        template = nn.Linear(features, width)
        self.expert_matrices = nn.Parameter(template.weight.detach().repeat(tasks, 1, 1))
        self.expert_biases = nn.Parameter(template.bias.detach().repeat(tasks, 1))

    def forward(self, tiles: Tensor, task: int) -> tuple[Tensor, Tensor]:
        """Projected tiles [bags, tiles, width], and the router's logits [bags, tiles, experts]."""
        logits = self.router(tiles)
        return self.project(tiles, expert_weights(logits, task)), logits

    def project(self, tiles: Tensor, weights: Tensor) -> Tensor:
        """Mixing the experts' outputs equals mixing their matrices, and is far cheaper for many small bags."""
        outputs = F.linear(tiles, self.expert_matrices.flatten(0, 1), self.expert_biases.flatten())
        mixed = (torch.unflatten(outputs, -1, self.expert_biases.shape) * weights[:, None, :, None]).sum(-2)
        return F.relu(self.common(tiles) + mixed)
