"""The features that teaching uses: an encoder's tokens, cleared of their place and stain, and their texture."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.int8.calibration import calibration_pixels
from napari_wsi_trust.errors import ScaleError
from napari_wsi_trust.features.cache import cache_path, encoder_key, read_tensors, write_tensors
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.model.ladder import Ladder
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.teaching.texture import texture

#: How many fine tiles span a coarse one.
ZOOM = 4
COARSE, FINE = 0, 1
MOST_DIRECTIONS = 256
VARIANTS = 16
# How strongly a direction is damped for changing with place and stain.
DAMPING = 10
STAIN_SPREAD = 0.15


@dataclass(frozen=True, eq=False)
class TokenSpace:
    """A linear map of one encoder's tokens. A classifier keeps its own, so it means the same on every machine.

    A token's place in its tile explains a third of its variance, which would show as seams and mislead a few strokes.
    """

    #: [encoder's features, directions]
    projection: Tensor
    #: [tokens, directions]: the mean at each place.
    places: Tensor

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        """Measure the encoder on bundled pixels, or recall that from the cache."""
        path = cache_path("token spaces", encoder_key(encoder))
        if not (tensors := read_tensors(path)):
            tensors = _measured(encoder)
            with suppress(OSError):
                write_tensors(path, tensors)
        return cls(**tensors)

    def tensors(self) -> dict[str, Tensor]:
        """Return what is saved of it."""
        return {"projection": self.projection, "places": self.places}

    @cached_property
    def key(self) -> str:
        """Return a digest of the map."""
        return hashlib.sha256(save(self.tensors())).hexdigest()

    def texture(self, pixels: Pixels) -> NDArray[np.float32]:
        """Return the texture under each of a tile's tokens."""
        return texture(pixels, math.isqrt(len(self.places)))

    def describe(self, squares: Tensor, textures: Tensor) -> Tensor:
        """Return [tiles, tokens, directions and then texture]."""
        return torch.cat([squares.float() @ self.projection - self.places, textures], dim=-1).half()


def _measured(encoder: Encoder) -> dict[str, Tensor]:
    """The same tissue is shown at other places and in other stains. What then changes says nothing about tissue."""
    side = encoder.spec.tokens_per_side
    token_px = encoder.spec.field_px // side
    pictures = calibration_pixels(encoder.spec.field_px) / 255
    generator = torch.Generator().manual_seed(0)
    shifts = [(step * side // VARIANTS, (step * 7 + 3) % VARIANTS * side // VARIANTS) for step in range(VARIANTS)]
    variants = []
    for down, across in shifts:
        strength = (STAIN_SPREAD * torch.randn(len(pictures), 1, 1, 1, generator=generator)).exp()
        tint = (STAIN_SPREAD * torch.randn(len(pictures), 1, 1, 3, generator=generator)).exp()
        pixels = (255 * pictures.roll((down * token_px, across * token_px), (1, 2)) ** (strength * tint)).byte()
        tokens = encoder.embed(pixels, torch.ones(len(pictures), side, side), side).squares
        variants.append(tokens.float().reshape(len(pictures), side, side, -1))
    places = torch.stack(variants).mean((0, 1))
    aligned = torch.stack(
        [each.roll((-down, -across), (1, 2)) for each, (down, across) in zip(variants, shifts, strict=True)]
    )
    variances, directions = _principal(aligned - aligned.mean(0))
    damped = directions / (1 + DAMPING * variances / variances.mean()).sqrt()
    variances, directions = _principal((torch.stack(variants) - places) @ damped)
    projection = damped @ directions[:, -MOST_DIRECTIONS:] / variances[-MOST_DIRECTIONS:].sum().sqrt()
    return {"projection": projection.contiguous(), "places": places.flatten(0, 1) @ projection}


def _principal(values: Tensor) -> tuple[Tensor, Tensor]:
    """Variances in rising order, and their directions as columns."""
    rows = values.flatten(0, -2)
    variances, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
    return variances.clamp_min(0), directions


class SlideTokens:
    """An open slide's described tokens, at the coarse magnification and the fine one."""

    def __init__(self, path: Path, mpp: float | None, encoder: Encoder, space: TokenSpace, tile_mpp: float) -> None:
        ladder = Ladder((ZOOM * tile_mpp, tile_mpp))
        self.slide = Slide(path)
        try:
            self.mpp = self.slide.mpp(mpp)
            if ladder.resolved_count(self.mpp) < len(ladder.mpps):
                raise ScaleError(
                    f"{path.name} has {self.mpp:.3g} µm/px, too coarse for a classifier that looks at {tile_mpp:g}; "
                    "check the scale, or teach at a lower magnification."
                )
            self.tiling = Tiling(self.slide, self.mpp, ladder.mpps, [encoder] * len(ladder.mpps))
        except BaseException:
            self.close()
            raise
        self.sources = self.tiling.token_sources(space)

    def features(self, magnification: int, tiles: Sequence[int]) -> tuple[list[int], Tensor]:
        """Return the tiles that can be read, and their features [tiles, tokens, features] in half precision."""
        embedded = self.sources[magnification].embedded(tiles)
        squares = [each.squares for each in embedded.values()]
        return list(embedded), torch.stack(squares) if squares else torch.empty(0, 0, 0)

    def close(self) -> None:
        """Close the slide's file."""
        self.slide.__exit__()
