"""Paving single tiles into a piece of slide, with a map of what lies where."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from napari_wsi_trust.training.tiles.augment import Stain, StainedTile

# Labels below these are indices into the task's terms.
BACKGROUND = 254
GLASS = 255
# Stated scales are often a third off.
LARGEST_SCALE_ERROR = 1.4
PAVING_UNIT_PX = 8
RESAMPLERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)

#: For each label, its tiles and how much each must grow to be at the mosaic's scale.
Palette = Mapping[int, Sequence[tuple[StainedTile, float]]]


@dataclass(frozen=True)
class Mosaic:
    image: Image.Image
    labels: NDArray[np.uint8]


def compose(
    palette: Palette, term: int, negatives: Sequence[int], stain: Stain, side_px: int, rng: np.random.Generator
) -> Mosaic:
    """A square that shows `term`: alone or as a focus in negative tissue, perhaps beside background and glass."""
    # Paved larger and cut at random, so that seams do not line up with squares.
    margin_px = side_px // 4
    left, top = (int(offset) for offset in rng.integers(margin_px, size=2))
    units = math.ceil((side_px + margin_px) / PAVING_UNIT_PX)
    plan = np.full((units, units), term)
    if negatives and term not in negatives and rng.random() < 0.5:
        plan[~_disc(units, rng)] = rng.choice(negatives)
    if BACKGROUND in palette and rng.random() < 0.35:
        plan[_disc(units, rng)] = BACKGROUND
    image, labels = (
        layer.crop((left, top, left + side_px, top + side_px)) for layer in _pave(palette, plan, term, stain, rng)
    )
    if rng.random() < 0.45:
        glass = _glass(side_px, rng)
        image.paste((255, 255, 255), mask=glass)
        labels.paste(GLASS, mask=glass)
    return Mosaic(image, np.asarray(labels))


def _disc(units: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    rows, cols = np.indices((units, units)) - rng.uniform(0.25, 0.75, (2, 1, 1)) * units
    inside: NDArray[np.bool_] = np.hypot(rows, cols) < rng.uniform(0.12, 0.4) * units
    return inside


def _pave(
    palette: Palette, plan: NDArray[np.int_], term: int, stain: Stain, rng: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    """Lay tiles from the top left, each of the label that the plan has under it, all moved towards one stain."""

    def draw(label: int) -> tuple[StainedTile, float]:
        return palette[label][int(rng.integers(len(palette[label])))]

    strength = rng.uniform(0.5, 1)
    zoom = LARGEST_SCALE_ERROR ** rng.uniform(-1, 1)
    resampler = RESAMPLERS[int(rng.integers(len(RESAMPLERS)))]
    side_px = len(plan) * PAVING_UNIT_PX
    image, labels = (Image.new(mode, (side_px, side_px)) for mode in ("RGB", "L"))
    example, growth = draw(term)
    half_tile = int(example.image.width * growth * zoom / PAVING_UNIT_PX / 2)
    bare = np.ones(plan.shape, bool)
    while bare.any():
        row, col = divmod(int(bare.argmax()), len(plan))
        label = int(plan[min(row + half_tile, len(plan) - 1), min(col + half_tile, len(plan) - 1)])
        tile, growth = draw(label)
        piece = tile.restained(stain, strength).rotate(90 * int(rng.integers(4)), expand=True)
        if rng.random() < 0.5:
            piece = piece.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        cols, rows = (max(round(side * growth * zoom / PAVING_UNIT_PX), 1) for side in piece.size)
        x, y, width, height = (count * PAVING_UNIT_PX for count in (col, row, cols, rows))
        image.paste(piece.resize((width, height), resampler), (x, y))
        labels.paste(label, (x, y, x + width, y + height))
        bare[row : row + rows, col : col + cols] = False
    return image, labels


def _glass(side_px: int, rng: np.random.Generator) -> Image.Image:
    """A mask of all that is outside a rounded piece of tissue, or outside a small image in the corner."""
    mask = Image.new("1", (side_px, side_px), 1)
    width, height = rng.uniform(0.2, 1, 2) * side_px
    if rng.random() < 0.5:
        ImageDraw.Draw(mask).rectangle((0, 0, width, height), fill=0)
    else:
        x, y = rng.uniform(0, side_px, 2)
        ImageDraw.Draw(mask).ellipse((x - width, y - height, x + width, y + height), fill=0)
    return mask
