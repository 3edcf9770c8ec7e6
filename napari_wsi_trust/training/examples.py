"""Embedded fields as training holds them, and what every source of bags offers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.model.network import Network

EMBEDDING_BATCH = 16


@dataclass(frozen=True)
class Fields:
    """Fields at one rung. All tensors start with the same axes, such as [bags, fields]."""

    cells: Tensor  # [..., cells, features]
    tissue: Tensor  # [..., cells]: share of the cell that is tissue
    reach: Tensor | None = None  # [..., cells]: rollout through the encoder
    parent: Tensor | None = None  # [...]: which of all the cells at the rung above this field is
    terms: Tensor | None = None  # [..., cells, terms]: share of the cell that shows each term, in a mosaic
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
    def joined(parts: Sequence["Fields"], join: Callable[[list[Tensor]], Tensor] = torch.stack) -> "Fields":
        names = [name for name, value in vars(parts[0]).items() if value is not None]
        return Fields(**{name: join([getattr(part, name) for part in parts]) for name in names})

    def embedded_by(self, encoder: Encoder, tuning: Mapping[str, Tensor] | None = None) -> Self:
        """From the pixels anew. Gradients reach `tuning`, which stands in for some of the encoder's weights."""
        assert self.pixels is not None and self.token_tissue is not None
        inputs = (each.flatten(0, self.tissue.ndim - 2) for each in (self.pixels, self.token_tissue))
        batches = zip(*(torch.split(each, EMBEDDING_BATCH) for each in inputs), strict=True)
        per_side = round(self.tissue.shape[-1] ** 0.5)
        embeddings = [encoder.forward(pixels, tissue, per_side, tuning) for pixels, tissue in batches]
        cells, reach = map(torch.cat, zip(*embeddings, strict=True))
        return replace(self, cells=cells.reshape(self.cells.shape), reach=reach.reshape(self.tissue.shape))


class Members(NamedTuple):
    """What the decoder and familiarity learn from: standardised features of the finest fields."""

    #: Each [fields, features]: a slide's fields, or one field of a mosaic.
    bags: list[Tensor]
    labels: Tensor


class BagSource(Protocol):
    """The examples of one task that are of one kind."""

    @property
    def task(self) -> int: ...

    @property
    def about(self) -> Task: ...

    @property
    def depth(self) -> int:
        """How many rungs they reach."""

    def draw(self, rng: np.random.Generator, share: float) -> tuple[list[Fields], Tensor]:
        """Each rung's fields [bags, fields], and each bag's term. `share` scales the usual number of fields."""

    def some_cells(self, rung: int) -> Tensor:
        """[cells, features] of tissue."""

    def members(self, network: Network) -> Members: ...

    def embedded_by(self, encoders: Sequence[Encoder]) -> Self: ...
