"""The overlays' colours, shared by the viewer and the picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.result.types import Findings, SlideRecord, Status
from napari_wsi_trust.slide.geometry import Grid

Rgb = tuple[int, int, int]

NOT_EXAMINED: Rgb = (70, 70, 70)
PATCH_COLOUR: Rgb = (40, 230, 40)
STATUS_COLOURS: dict[Status, Rgb] = {
    Status.SUPPORTED: (0, 121, 86),
    Status.REVIEW: (176, 98, 0),
    Status.UNFAMILIAR: (112, 80, 170),
}
OVERLAY_OPACITY = 0.6
STRIPES_ACROSS = 160
# Attention is coloured from this many halvings of even attention to this many doublings.
ATTENTION_DOUBLINGS = 2


@dataclass(frozen=True)
class ColourScale:
    """Evenly spaced, colour-blind safe colours for values from 0 to 1."""

    meaning: str
    colours: tuple[Rgb, ...]
    alphas: tuple[int, ...]
    ticks: tuple[str, str, str]


ATTENTION = ColourScale(
    "Where the model looked. This is not a map of tumour.",
    # Not blue for less: on a slide that reads as haematoxylin.
    ((0, 125, 125), (110, 195, 190), (245, 245, 245), (255, 215, 20), (240, 100, 0)),
    (255, 200, 40, 220, 255),
    ("¼ as much", "even", "4 times"),
)
UNCERTAINTY = ColourScale(
    "How little evidence each square gives on its own.",
    ((40, 40, 140), (45, 115, 145), (35, 165, 135), (130, 210, 75), (253, 231, 37)),
    (255,) * 5,
    ("0 (sure)", "0.5", "1 (no evidence)"),
)


@dataclass(frozen=True)
class Overlay:
    name: str
    scale: ColourScale
    #: One value a cell, from 0 to 1, NaN where not examined.
    values: NDArray[np.float32]

    def rgba(self, slide: SlideRecord) -> NDArray[np.uint8]:
        """Over `slide.tissue_grid`, up to the slide's edge. Glass is clear, and unexamined tissue striped."""
        stops = np.linspace(0, 1, len(self.scale.colours))
        channels = [*zip(*self.scale.colours, strict=True), self.scale.alphas]
        colours = np.stack([np.interp(self.values, stops, channel) for channel in channels], axis=-1)
        colours[np.isnan(self.values)] = (*NOT_EXAMINED, 255)
        parts = slide.tissue_grid.rows // len(self.values)
        pixels = colours.astype(np.uint8).repeat(parts, axis=0).repeat(parts, axis=1)
        if np.isnan(self.values).any():
            # Stripes, because a plain grey over stained tissue passes for one more colour of the scale.
            stripe_px = max(max(slide.tissue.shape) // STRIPES_ACROSS, 2)
            is_gap = np.arange(len(pixels))[:, None] // stripe_px % 2 == 1
            is_unexamined = np.isnan(self.values).repeat(parts, axis=0).repeat(parts, axis=1)
            pixels[..., 3][is_gap & is_unexamined] = 90
        pixels[..., 3] *= slide.tissue
        rows, cols = Grid.covering(slide.bounds, slide.tissue_grid.step_px).shape
        return pixels[:rows, :cols]


def overlays(findings: Findings) -> list[Overlay]:
    """Attention at each magnification, then uncertainty at each."""
    attention, uncertainty = [], []
    for magnification in findings.magnifications:
        label = magnification.label
        doublings = np.log2(np.maximum(magnification.attention_map, 1e-9))
        attention.append(Overlay(f"attention {label}", ATTENTION, (doublings / ATTENTION_DOUBLINGS + 1).clip(0, 2) / 2))
        uncertainty.append(Overlay(f"uncertainty {label}", UNCERTAINTY, magnification.uncertainty_map))
    return attention + uncertainty
