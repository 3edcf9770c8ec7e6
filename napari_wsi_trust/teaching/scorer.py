"""One magnification's classifier: how well a token fits each class, and how far it is from every stroke."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from napari_wsi_trust.teaching.examples import Examples
from napari_wsi_trust.teaching.texture import TEXTURE_WIDTH

MOST_EXAMPLES_A_CLASS = 2000
PROTOTYPES = 128
# These three were chosen on the validation fields of WSSS4LUAD: see docs/evidence/teaching.md.
TOKEN_RIDGE = 0.2
TEXTURE_RIDGE = 0.1
TEXTURE_SHARPNESS = 1.0
# The tokens of one small dab are more alike than those of a tissue ever are.
LEAST_USUAL_DISTANCES = (0.75, 0.08)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Two ridge regressions on the classes: a linear one on the encoder's features, and a kernel one on texture.

    Both are solved in closed form, so the same strokes always give the same map, within milliseconds.
    """

    #: [prototypes, features]: examples from every class.
    prototypes: Tensor
    #: [directions, classes]
    token_weights: Tensor
    #: [prototypes, classes]
    texture_weights: Tensor
    #: [classes]
    bias: Tensor
    #: The usual squared distance from an example to the nearest other, in the encoder's features and in texture.
    usual_distances: Tensor

    @classmethod
    def fitted(cls, by_class: Sequence[Sequence[Examples]]) -> Self:
        """Fit to each class's strokes. Every class weighs the same, however much of it was painted."""
        generator = torch.Generator().manual_seed(0)
        classes = [_pooled(strokes, generator) for strokes in by_class]
        class_weight = torch.stack([each.weights.sum() for each in classes]).mean()
        features = torch.cat([each.features for each in classes])
        weights = torch.cat([each.weights * class_weight / each.weights.sum() for each in classes])
        targets = torch.cat(
            [torch.eye(len(classes))[[index] * len(each.weights)] for index, each in enumerate(classes)]
        )
        picks = [_drawn(each.weights, PROTOTYPES // len(classes), generator) for each in classes]
        prototypes = torch.cat([each.features[pick] for each, pick in zip(classes, picks, strict=True)])

        tokens, _ = _parts(features)
        distances = _distances(features, prototypes)
        among_prototypes = _similarity(_distances(prototypes, prototypes)[1])
        token_weights, token_bias = _ridge(tokens, targets, weights, TOKEN_RIDGE * torch.eye(tokens.shape[1]))
        texture_weights, texture_bias = _ridge(
            _similarity(distances[1]), targets, weights, TEXTURE_RIDGE * among_prototypes
        )
        # The nearest prototype may be the example itself.
        nearest_other = [each.masked_fill(each < 1e-3, torch.inf).amin(1).nan_to_num(posinf=0) for each in distances]
        usual = torch.stack([each.median() for each in nearest_other]).maximum(torch.tensor(LEAST_USUAL_DISTANCES))
        return cls(prototypes, token_weights / 2, texture_weights / 2, (token_bias + texture_bias) / 2, usual)

    def __call__(self, features: Tensor) -> Tensor:
        """Return [..., classes + 1]: scores near 1 for a token's class and 0 for others, and then its strangeness.

        Strangeness is the logarithm of the distance to the nearest prototype over the usual one.
        """
        rows = features.flatten(0, -2).float()
        distances = _distances(rows, self.prototypes)
        nearest = torch.stack([each.amin(-1) for each in distances], dim=-1) / self.usual_distances
        scores = _parts(rows)[0] @ self.token_weights + _similarity(distances[1]) @ self.texture_weights + self.bias
        strangeness = nearest.clamp_min(1).log().mean(-1, keepdim=True)
        return torch.cat([scores, strangeness], dim=-1).reshape(*features.shape[:-1], -1)


def _pooled(strokes: Sequence[Examples], generator: torch.Generator) -> Examples:
    features, weights = (torch.cat(each) for each in zip(*strokes, strict=True))
    kept = torch.randperm(len(weights), generator=generator)[:MOST_EXAMPLES_A_CLASS]
    return Examples(features[kept].float(), weights[kept] * weights.sum() / weights[kept].sum())


def _drawn(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    return torch.multinomial(weights, min(count, len(weights)), generator=generator)


def _parts(features: Tensor) -> tuple[Tensor, Tensor]:
    return features[:, :-TEXTURE_WIDTH], features[:, -TEXTURE_WIDTH:]


def _distances(features: Tensor, prototypes: Tensor) -> list[Tensor]:
    """Squared, [features, prototypes], in the encoder's features and in texture."""
    return [
        torch.addmm(theirs.square().sum(1), ours, theirs.T, alpha=-2).add_(ours.norm(dim=1, keepdim=True).square())
        for ours, theirs in zip(_parts(features), _parts(prototypes), strict=True)
    ]


def _similarity(squared_distances: Tensor) -> Tensor:
    return (-TEXTURE_SHARPNESS * squared_distances).exp_()


def _ridge(inputs: Tensor, targets: Tensor, weights: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    """Weighted least squares, with a bias that is not penalised."""
    input_mean = weights @ inputs / weights.sum()
    target_mean = weights @ targets / weights.sum()
    centred = (inputs - input_mean).double()
    weighted = centred.T * weights
    # Prototypes may be as good as equal, as on blank glass.
    matrix = weighted @ centred + penalty + 1e-4 * torch.eye(len(penalty))
    solution = torch.linalg.solve(matrix, weighted @ (targets - target_mean).double()).float().contiguous()
    return solution, target_mean - input_mean @ solution
