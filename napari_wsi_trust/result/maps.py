"""The maps and colours of a result, shared by the viewer, the report and the exports."""

import itertools
import zlib
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import shapely
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.result.types import Findings, Magnification, Result, SlideRecord, Status
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.wording import canonical

Rgb = tuple[int, int, int]

NOT_EXAMINED: Rgb = (70, 70, 70)
STRIPE_ALPHA = 130
PATCH_COLOUR: Rgb = (40, 230, 40)
UNDER_INK_COLOUR: Rgb = (255, 225, 0)
#: By the pathologist's decision: none yet, confirmed, rejected.
FOCUS_COLOURS: dict[bool | None, Rgb] = {None: (0, 215, 255), True: (255, 30, 30), False: (120, 120, 120)}
STATUS_COLOURS: dict[Status, Rgb] = {
    Status.SUPPORTED: (0, 121, 86),
    Status.REVIEW: (176, 98, 0),
    Status.UNFAMILIAR: (112, 80, 170),
}
# Green is kept for a supported negative, so that no finding ever looks like an all-clear.
SUPPORTED_FINDING_COLOUR: Rgb = (180, 25, 45)
CLEAR_FINDING_COLOUR: Rgb = (150, 55, 90)
CLEAR_NEGATIVE_COLOUR: Rgb = (35, 105, 160)
# Okabe and Ito's colour-blind safe set.
FINDING_COLOURS = ((213, 94, 0), (204, 121, 167), (230, 159, 0), (240, 228, 66))
NEGATIVE_COLOURS = ((86, 180, 233), (0, 158, 115))
# For the pathologist's own classes. None is pink or purple, which H&E would swallow.
UNCLASSED_COLOUR: Rgb = (0, 60, 200)
CLASS_COLOURS: tuple[Rgb, ...] = (
    (0, 130, 60),
    (230, 110, 0),
    (0, 150, 160),
    (190, 150, 0),
    (110, 60, 10),
    (20, 110, 255),
    (110, 170, 0),
    (200, 20, 0),
    (0, 70, 80),
)
# From here on, a square has more uncertainty than belief in all terms together.
HIGH_UNCERTAINTY = 0.5
UNCLEAR = "unclear"
OVERLAY_OPACITY = 0.6
STRIPES_ACROSS = 160
# Attention is coloured from even attention up to this many doublings of it.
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
    ((255, 240, 90), (255, 215, 20), (240, 100, 0)),
    (0, 190, 255),
    ("average or less", "twice", "4 times"),
)
UNCERTAINTY = ColourScale(
    "Where the tissue tells the model little.",
    ((200, 235, 90), (200, 235, 90), (90, 200, 100), (20, 150, 120), (0, 90, 80)),
    (0, 0, 160, 230, 255),
    ("sure", "half sure", "no evidence"),
)


class MapKind(StrEnum):
    """What a map shows."""

    ATTENTION = "attention"
    TERM = "term"
    UNCERTAINTY = "uncertainty"


@dataclass(frozen=True)
class Overlay:
    """One map of one magnification."""

    kind: MapKind
    magnification: Magnification
    scale: ColourScale
    #: One value a square, from 0 to 1, NaN where not examined.
    values: NDArray[np.float32]

    @property
    def name(self) -> str:
        """The name of its layer."""
        return f"{self.kind} {self.magnification.label}"

    @property
    def square_colours(self) -> NDArray[np.uint8]:
        """RGBA for each square. One that was not examined is clear."""
        stops = np.linspace(0, 1, len(self.scale.colours))
        channels = [*zip(*self.scale.colours, strict=True), self.scale.alphas]
        colours = np.stack([np.interp(self.values, stops, channel) for channel in channels], axis=-1)
        return np.asarray(np.nan_to_num(colours).round(), np.uint8)

    def rgba(self, slide: SlideRecord) -> NDArray[np.uint8]:
        """Return the map over `slide.tissue_grid`, up to the slide's edge.

        Colours blend from square to square. Glass is clear, and tissue that was not examined is striped.
        """
        parts = slide.tissue_grid.rows // len(self.values)
        rows, cols = Grid.covering(slide.bounds, slide.tissue_grid.step_px).shape
        tissue = slide.tissue[:rows, :cols]
        rows, cols = tissue.shape
        is_unexamined = np.isnan(self.values)
        squares = Image.fromarray(_spread(self.square_colours, is_unexamined))
        pixels = np.array(squares.resize((cols, rows), Image.Resampling.BICUBIC, (0, 0, cols / parts, rows / parts)))
        # Stripes, because a plain grey over stained tissue passes for one more colour of the scale.
        stripe_px = max(max(slide.tissue.shape) // STRIPES_ACROSS, 1)
        stripes = np.full((rows, 1, 4), (*NOT_EXAMINED, 0), np.uint8)
        stripes[np.arange(rows) // stripe_px % 3 == 0, :, 3] = STRIPE_ALPHA
        is_striped = is_unexamined.repeat(parts, axis=0).repeat(parts, axis=1)[:rows, :cols, None]
        # Each pixel as one number, which is several times faster to choose.
        np.copyto(pixels.view(np.uint32), stripes.view(np.uint32), where=is_striped)
        pixels[..., 3] *= tissue
        return pixels

    def outlines(self) -> list[tuple[shapely.Geometry, Rgb]]:
        """Return lines around what the map marks, with their colours, for when a filled map would hide the cells."""
        scale = self.scale
        values = np.nan_to_num(self.values, nan=-1 if scale.is_categorical else 0)
        if not scale.is_categorical:
            return [(_half_way(values, self.magnification.grid), scale.colours[-1])]
        indices = np.round(values * (len(scale.colours) - 1))
        return [
            (_half_way(indices == index, self.magnification.grid), colour)
            for index, (colour, alpha) in enumerate(zip(scale.colours, scale.alphas, strict=True))
            if alpha == 255
        ]


def _half_way(values: NDArray[np.float32] | NDArray[np.bool_], grid: Grid) -> shapely.Geometry:
    """Return the closed lines on which values from 0 to 1 are a half, with their corners rounded."""
    rings = []
    for line in contour_generator(z=np.pad(values.astype(float), 1)).lines(0.5):
        corners = (np.asarray(line) - 0.5) * grid.step_px + (grid.x, grid.y)
        quarters = np.diff(corners, axis=0) / 4
        rounded = np.stack([corners[:-1] + quarters, corners[1:] - quarters], axis=1).reshape(-1, 2)
        rings.append(np.concatenate([rounded, rounded[:1]]))
    return shapely.MultiLineString(rings)


def _spread(colours: NDArray[np.uint8], is_unknown: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Give unknown squares a known neighbour's colour, so that blending does not fade the tissue's edge."""
    rows, cols = is_unknown.shape
    padded = np.pad(colours, ((1, 1), (1, 1), (0, 0)))
    is_known = np.pad(~is_unknown, 1)
    spread = colours.copy()
    for down, across in np.ndindex(3, 3):
        shift = np.s_[down : down + rows, across : across + cols]
        np.copyto(spread, padded[shift], where=(is_unknown & is_known[shift])[..., None])
    return spread


def verdict_look(result: Result) -> tuple[str, Rgb]:
    """Return the few words and the colour that stand for a verdict, wherever it is shown."""
    is_negative = result.term in result.negative_terms
    kind = "negative" if is_negative else "finding"
    if result.status is Status.UNFAMILIAR:
        return "Unfamiliar: not what the model knows", STATUS_COLOURS[result.status]
    if result.status is Status.SUPPORTED:
        return f"Supported {kind}", STATUS_COLOURS[result.status] if is_negative else SUPPORTED_FINDING_COLOUR
    if result.is_clear:
        return f"Clear {kind}, not validated here", CLEAR_NEGATIVE_COLOUR if is_negative else CLEAR_FINDING_COLOUR
    return "Review: the model has doubts", STATUS_COLOURS[result.status]


def class_colour(label: str | None) -> Rgb:
    """Return the colour of one of the pathologist's classes, which is the same on every slide."""
    if not label:
        return UNCLASSED_COLOUR
    return CLASS_COLOURS[zlib.crc32(canonical(label).encode(errors="replace")) % len(CLASS_COLOURS)]


def term_colours(findings: Findings) -> dict[str, Rgb]:
    """Return a warm colour for each finding and a cool one for each negative term."""
    warm = itertools.cycle(FINDING_COLOURS)
    cool = itertools.cycle(NEGATIVE_COLOURS)
    return {term: next(cool if term in findings.negative_terms else warm) for term in findings.magnifications[0].belief}


def offers_terms(findings: Findings) -> bool:
    """Return whether terms may be shown: not before there is a verdict, and never for unfamiliar tissue."""
    return isinstance(findings, Result) and findings.status is not Status.UNFAMILIAR


def overlays(findings: Findings) -> list[Overlay]:
    """Return attention at each magnification, then the term at each if any is offered, then uncertainty at each."""
    magnifications = findings.magnifications
    return [
        *(_attention(each) for each in magnifications),
        *(_term(each, findings) for each in magnifications if offers_terms(findings)),
        *(Overlay(MapKind.UNCERTAINTY, each, UNCERTAINTY, each.uncertainty_map) for each in magnifications),
    ]


def _attention(magnification: Magnification) -> Overlay:
    doublings = np.log2(np.maximum(magnification.attention_map, 1))
    return Overlay(MapKind.ATTENTION, magnification, ATTENTION, np.minimum(doublings / ATTENTION_DOUBLINGS, 1))


def _term(magnification: Magnification, findings: Findings) -> Overlay:
    colours = term_colours(findings)
    scale = ColourScale(
        "What each part suggests on its own.",
        (*colours.values(), (255, 255, 255)),
        (*(70 if term in findings.negative_terms else 255 for term in colours), 0),
        (*colours, UNCLEAR),
        is_categorical=True,
    )
    uncertainty = magnification.uncertainty_map
    indices = np.where(uncertainty >= HIGH_UNCERTAINTY, len(colours), magnification.belief_map.argmax(-1))
    values = np.where(np.isnan(uncertainty), np.nan, indices / len(colours)).astype(np.float32)
    return Overlay(MapKind.TERM, magnification, scale, values)
