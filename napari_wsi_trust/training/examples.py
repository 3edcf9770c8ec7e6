"""Embedded tiles as training holds them, and what every source of bags offers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.network import Network
from napari_wsi_trust.model.task import Task

EMBEDDING_BATCH = 16
#: In place of a site, for tiles that a mosaic took from other sites.
BORROWED = -1


@dataclass(frozen=True)
class TileBatch:
    """TileBatch at one magnification. All tensors start with the same axes, such as [bags, tiles]."""

    squares: Tensor  # [..., squares, features]
    tissue: Tensor  # [..., squares]: share of the square that is tissue
    reach: Tensor | None = None  # [..., squares]: rollout through the encoder
    parent: Tensor | None = None  # [...]: which of all the squares at the magnification above this tile is
    terms: Tensor | None = None  # [..., squares, terms]: share of the square that shows each term, in a mosaic
    #: [..., terms + 1]: in a mosaic, the site of each term's tiles and last of the background, or BORROWED.
    sites: Tensor | None = None
    # The encoder's input, kept only for fine-tuning.
    pixels: Tensor | None = None
    token_tissue: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: change(value) for name, value in vars(self).items() if value is not None})

    def __getitem__(self, index: Tensor) -> Self:
        return self.map(lambda tensor: tensor[index])

    def merged(self, axis: int) -> Self:
        """With `axis` and the next made one."""
        return self.map(lambda tensor: tensor.flatten(axis, axis + 1))

    @staticmethod
    def joined(parts: Sequence["TileBatch"], join: Callable[[list[Tensor]], Tensor] = torch.stack) -> "TileBatch":
        names = [name for name, value in vars(parts[0]).items() if value is not None]
        return TileBatch(**{name: join([getattr(part, name) for part in parts]) for name in names})

    def embedded_by(self, encoder: Encoder, tuning: Mapping[str, Tensor] | None = None) -> Self:
        """From the pixels anew. Gradients reach `tuning`, which stands in for some of the encoder's weights."""
        assert self.pixels is not None and self.token_tissue is not None
        inputs = (each.flatten(0, self.tissue.ndim - 2) for each in (self.pixels, self.token_tissue))
        batches = zip(*(torch.split(each, EMBEDDING_BATCH) for each in inputs), strict=True)
        per_side = round(self.tissue.shape[-1] ** 0.5)
        embeddings = [encoder.forward(pixels, tissue, per_side, tuning) for pixels, tissue in batches]
        squares, reach = map(torch.cat, zip(*embeddings, strict=True))
        return replace(self, squares=squares.reshape(self.squares.shape), reach=reach.reshape(self.tissue.shape))


class Labelled(NamedTuple):
    """What a head learns from: standardised features, each with its label, its site and its mosaic or slide."""

    features: Tensor
    #: A term's index or, for background, the number of terms.
    labels: Tensor
    sources: Tensor
    cases: Tensor
    is_of_slides: bool


class Members(NamedTuple):
    """What the decoder and familiarity learn from: standardised features of the finest tiles."""

    #: Each [tiles, features]: a slide's tiles, or one tile of a mosaic.
    bags: list[Tensor]
    labels: Tensor


class BagSource(Protocol):
    """The examples of one task that are of one kind."""

    @property
    def task_index(self) -> int: ...

    @property
    def task(self) -> Task: ...

    @property
    def depth(self) -> int:
        """How many magnifications they reach."""

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[TileBatch], Tensor]:
        """Each magnification's tiles [bags, tiles], and each bag's term. `share` scales the usual number of tiles."""

    def some_squares(self, magnification: int) -> Tensor:
        """[squares, features] of tissue."""

    def labelled(self, network: Network, magnification: int) -> Labelled: ...

    def members(self, network: Network) -> Members: ...

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self: ...
