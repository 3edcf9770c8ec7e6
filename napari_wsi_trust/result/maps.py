"""The overlays' colours, shared by the viewer and the picture."""

import itertools
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.result.types import Findings, Magnification, SlideRecord, Status
from napari_wsi_trust.slide.geometry import Grid

Rgb = tuple[int, int, int]

NOT_EXAMINED: Rgb = (70, 70, 70)
PATCH_COLOUR: Rgb = (40, 230, 40)
STATUS_COLOURS: dict[Status, Rgb] = {
    Status.SUPPORTED: (0, 121, 86),
    Status.REVIEW: (176, 98, 0),
    Status.UNFAMILIAR: (112, 80, 170),
}
# Okabe and Ito's colour-blind safe set.
FINDING_COLOURS = ((213, 94, 0), (204, 121, 167), (230, 159, 0), (240, 228, 66))
NEGATIVE_COLOURS = ((86, 180, 233), (0, 158, 115))
# From here on, a square has more uncertainty than belief in all terms together.
HIGH_UNCERTAINTY = 0.5
UNCLEAR = "unclear"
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
    #: For the two ends and the middle or, if `is_categorical`, for each colour.
    ticks: tuple[str, ...]
    is_categorical: bool = False


ATTENTION = ColourScale(
    "Where the model looked. Not a map of tumour.",
    # Not blue for less: on a slide that reads as haematoxylin.
    ((0, 125, 125), (110, 195, 190), (245, 245, 245), (255, 215, 20), (240, 100, 0)),
    (255, 200, 40, 220, 255),
    ("¼ as much", "even", "4 times"),
)
UNCERTAINTY = ColourScale(
    "How little evidence each square gives on its own.",
    ((40, 40, 140), (45, 115, 145), (35, 165, 135), (130, 210, 75), (253, 231, 37)),
    (255,) * 5,
    ("0% (sure)", "50%", "100% (none)"),
)


class MapKind(StrEnum):
    ATTENTION = "attention"
    LOCAL_TERM = "local term"
    UNCERTAINTY = "uncertainty"


@dataclass(frozen=True)
class Overlay:
    kind: MapKind
    magnification: Magnification
    scale: ColourScale
    #: One value a square, from 0 to 1, NaN where not examined.
    values: NDArray[np.float32]

    @property
    def name(self) -> str:
        return f"{self.kind} {self.magnification.label}"

    def rgba(self, slide: SlideRecord) -> NDArray[np.uint8]:
        """Over `slide.tissue_grid`, up to the slide's edge. Glass is clear, and unexamined tissue striped."""
        stops = np.linspace(0, 1, len(self.scale.colours))
        channels = [*zip(*self.scale.colours, strict=True), self.scale.alphas]
        colours = np.stack([np.interp(self.values, stops, channel) for channel in channels], axis=-1)
        colours[np.isnan(self.values)] = (*NOT_EXAMINED, 255)
        # Each pixel as one number, which is several times faster to repeat and choose.
        solid = colours.astype(np.uint8).view(np.uint32)[..., 0]
        colours[np.isnan(self.values), 3] = 90
        faint = colours.astype(np.uint8).view(np.uint32)[..., 0]
        parts = slide.tissue_grid.rows // len(self.values)
        rows, cols = Grid.covering(slide.bounds, slide.tissue_grid.step_px).shape
        # Stripes, because a plain grey over stained tissue passes for one more colour of the scale.
        stripe_px = max(max(slide.tissue.shape) // STRIPES_ACROSS, 2)
        row = np.arange(min(rows, len(slide.tissue)))
        pixels = np.stack([solid, faint]).repeat(parts, axis=2)[row // stripe_px % 2, row // parts, :cols]
        channels_last = np.ascontiguousarray(pixels)[..., None].view(np.uint8)
        channels_last[..., 3] *= slide.tissue[:rows, :cols]
        return channels_last


def term_colours(findings: Findings) -> dict[str, Rgb]:
    warm = itertools.cycle(FINDING_COLOURS)
    cool = itertools.cycle(NEGATIVE_COLOURS)
    return {term: next(cool if term in findings.negative_terms else warm) for term in findings.magnifications[0].belief}


def overlays(findings: Findings) -> list[Overlay]:
    """Attention at each magnification, then the local term at each, then uncertainty at each."""
    return [
        *(_attention(each) for each in findings.magnifications),
        *(_local_term(each, term_colours(findings)) for each in findings.magnifications),
        *(Overlay(MapKind.UNCERTAINTY, each, UNCERTAINTY, each.uncertainty_map) for each in findings.magnifications),
    ]


def _attention(magnification: Magnification) -> Overlay:
    doublings = np.log2(np.maximum(magnification.attention_map, 1e-9))
    return Overlay(MapKind.ATTENTION, magnification, ATTENTION, (doublings / ATTENTION_DOUBLINGS + 1).clip(0, 2) / 2)


def _local_term(magnification: Magnification, colours: dict[str, Rgb]) -> Overlay:
    scale = ColourScale(
        "The term that each square suggests on its own.",
        (*colours.values(), (255, 255, 255)),
        (255,) * (len(colours) + 1),
        (*colours, UNCLEAR),
        is_categorical=True,
    )
    uncertainty = magnification.uncertainty_map
    indices = np.where(uncertainty >= HIGH_UNCERTAINTY, len(colours), magnification.belief_map.argmax(-1))
    values = np.where(np.isnan(uncertainty), np.nan, indices / len(colours)).astype(np.float32)
    return Overlay(MapKind.LOCAL_TERM, magnification, scale, values)
