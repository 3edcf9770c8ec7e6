"""Slides and findings as napari layer data. The only place that knows napari's coordinates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from PIL import Image

from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.result.maps import OVERLAY_OPACITY, PATCH_COLOUR, Overlay, offers_terms, overlays
from napari_wsi_trust.result.review import Review, reviewed_mpp
from napari_wsi_trust.result.types import Findings, Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.viewer.canvas.pyramid import LazyPixels, pyramid
from napari_wsi_trust.viewer.canvas.tiles import Picture

if TYPE_CHECKING:
    from napari_wsi_trust.slide.tissue.mask import TissueMask

LayerData = tuple[Any, dict[str, Any], str]

# Keys in a layer's metadata. A marking is a layer of the dock's that no analysis made.
SUBJECT = "wsi_trust_subject"
OVERLAY_OF = "wsi_trust_overlay_of"
OVERLAY_NAME = "wsi_trust_overlay_name"
MARKING = "wsi_trust_marking"
#: What the colours of a marking mean, as pairs of text and colour.
LEGEND = "wsi_trust_legend"
#: What is written beside outlines: a feature of shapes, and for vectors pairs of points and a text as metadata.
CAPTION = "caption"
PATCHES = "patches"
NOT_TISSUE_RGBA = (20, 20, 20, 170)


@dataclass(eq=False)
class Subject:
    """An open slide and what is known of it. It lives in its layer's metadata."""

    path: Path
    bounds: Box
    #: None until the file or the user gives a plausible one.
    mpp: float | None
    result: Result | None = None
    #: Why a result's thumbnail stands in for its slide, if it does.
    missing: str | None = None
    #: None unless it could be read.
    review: Review | None = None
    #: The file as it was opened, unless it is missing. A rescan may take its name meanwhile.
    slide: Slide | None = None
    #: A small level of the slide, if our reader opened it.
    overview: LazyPixels | None = None
    fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        self.fingerprint = self.result.slide.fingerprint if self.result else fingerprint(self.path)
        if self.result:  # A scale that the user has corrected outranks an earlier analysis's.
            self.mpp = reviewed_mpp(self.fingerprint) or self.mpp

    @classmethod
    def of(cls, slide: Slide) -> "Subject":
        """Return the slide at the scale that it was reviewed at, or else its own."""
        subject = cls(slide.path.resolve(), slide.bounds, None, slide=slide)
        with suppress(ScaleError):
            subject.mpp = slide.mpp(reviewed_mpp(subject.fingerprint))
        return subject

    @property
    def scope(self) -> Scope:
        """The tissue that the next analysis is about."""
        if self.review:
            return self.review.scope
        return self.result.slide.scope if self.result else WHOLE_SLIDE

    @property
    def stated_mpp(self) -> float | None:
        """The scale that the file states, believable or not."""
        if self.slide:
            return self.slide.stated_mpp
        return self.result.slide.stated_mpp if self.result else None

    @property
    def is_result_current(self) -> bool:
        """Whether there is a result, and it is of the scale and the tissue that are chosen now."""
        return self.result is not None and self.is_answered_by(self.result)

    def is_answered_by(self, result: Result) -> bool:
        """Return whether the result is of the scale and the tissue that are chosen now."""
        return (result.slide.mpp, result.slide.scope) == (self.mpp, self.scope)

    def require_unchanged(self, found: str | None = None) -> None:
        """Raise unless the file, or what an analysis has `found` there, is still the slide on screen."""
        if (found or fingerprint(self.path)) != self.fingerprint:
            raise TrustError(
                f"{self.path.name} was replaced after you opened it, and this is the old slide; open the file again."
            )

    def pictures(self, boxes: Sequence[Box], longest_px: int) -> list[Pixels]:
        """Return a small picture of each box, which lies within `bounds`."""
        sizes = [size_within(box, longest_px) for box in boxes]
        if self.slide is None:
            assert self.result is not None
            thumbnail = Image.fromarray(self.result.slide.thumbnail)
            zoom = np.divide(thumbnail.size, (self.bounds.width, self.bounds.height))
            crops = [(np.array(box.corners()[::2]) - self.bounds.corners()[0]) * zoom for box in boxes]
            return [
                np.asarray(thumbnail.transform(size, Image.Transform.EXTENT, crop.ravel().tolist()))
                for crop, size in zip(crops, sizes, strict=True)
            ]
        finest_step_px = min(max(box.width, box.height) for box in boxes) / longest_px
        level = self.overview.level if self.overview else None
        picture = level if level and max(level.steps_px) <= finest_step_px else self.slide
        return [picture.glance(box, *size) for box, size in zip(boxes, sizes, strict=True)]


def size_within(box: Box, longest_px: int) -> tuple[int, int]:
    """Return the width and height of the box's picture, whose longer side is given."""
    zoom = longest_px / max(box.width, box.height)
    return max(round(box.width * zoom), 1), max(round(box.height * zoom), 1)


def world_point(x: float, y: float, mpp: float | None) -> tuple[float, float]:
    """Return napari's coordinates for a point in level-0 pixels."""
    return (y - 0.5) * (mpp or 1), (x - 0.5) * (mpp or 1)


def slide_point(world: Sequence[float], mpp: float | None) -> tuple[float, float]:
    """Return the level-0 x and y of a point in napari's coordinates."""
    return world[-1] / (mpp or 1) + 0.5, world[-2] / (mpp or 1) + 0.5


def placement(
    mpp: float | None, x: float = 0, y: float = 0, step_x_px: float = 1, step_y_px: float = 1
) -> dict[str, Any]:
    """Return layer settings for an image whose corner is at (x, y) and whose pixels span the given level-0 pixels.

    napari puts whole numbers at pixel centres and we at their corners, hence the half pixels.
    """
    unit = mpp or 1.0
    return {
        "scale": (step_y_px * unit, step_x_px * unit),
        "translate": ((y + (step_y_px - 1) / 2) * unit, (x + (step_x_px - 1) / 2) * unit),
        "units": ("um", "um") if mpp else ("pixel", "pixel"),
    }


def show_scale_bar(viewer: napari.Viewer) -> None:
    """Switch napari's scale bar on."""
    bar = viewer.canvas.overlays.scale_bar
    if not bar.visible:
        bar.position = "bottom_left"  # napari's notices cover the other corner.
        bar.box = True
        bar.visible = True


def slide_layer(slide: Slide, subject: Subject) -> LayerData:
    """Return the slide as a layer that is read as the view moves."""
    levels = pyramid(slide)
    subject.slide = slide
    subject.overview = levels[-1]
    return _pyramid_layer(levels, _slide_settings(subject), subject)


def outlines_layer(outlines: Picture, name: str, subject: Subject) -> LayerData:
    """Return a see-through picture over the slide as a layer that is drawn as the view moves."""
    return _pyramid_layer(pyramid(outlines, channels=4), _picture_settings(name, {MARKING: True}), subject)


def _pyramid_layer(levels: list[LazyPixels], settings: dict[str, Any], subject: Subject) -> LayerData:
    is_multiscale = len(levels) > 1
    settings = settings | placement(subject.mpp) | {"multiscale": is_multiscale}
    return levels if is_multiscale else np.asarray(levels[0]), settings, "image"


def thumbnail_layer(result: Result, subject: Subject) -> LayerData:
    """Return the result's thumbnail as a layer that stands in for its slide."""
    thumbnail = result.slide.thumbnail
    name = f"{subject.path.name} (thumbnail)"
    return thumbnail, _slide_settings(subject) | _over_bounds(thumbnail, subject) | {"name": name}, "image"


def not_tissue_layer(tissue: "TissueMask", subject: Subject) -> LayerData:
    """Return a layer that shades all but the tissue."""
    shade = np.array([NOT_TISSUE_RGBA, (0, 0, 0, 0)], np.uint8)[tissue.mask.astype(np.uint8)]
    settings = {"name": "not analysed", "rgb": True, "metadata": {MARKING: True}}
    return shade, settings | _over_bounds(shade, subject), "image"


def _over_bounds(pixels: Pixels, subject: Subject) -> dict[str, Any]:
    box = subject.bounds
    return placement(subject.mpp, box.x, box.y, box.width / pixels.shape[1], box.height / pixels.shape[0])


def _slide_settings(subject: Subject) -> dict[str, Any]:
    return _picture_settings(subject.path.name, {SUBJECT: subject})


def _picture_settings(name: str, metadata: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear", "metadata": metadata}


def overlay_layers(findings: Findings, subject: Subject) -> list[LayerData]:
    """Return the maps, of which only the first is visible, then the patches."""
    maps = [map_layer(each, findings, subject, visible=index == 0) for index, each in enumerate(overlays(findings))]
    return [*maps, patches_layer(findings, subject)] if findings.patches else maps


def map_layer(overlay: Overlay, findings: Findings, subject: Subject, *, visible: bool = False) -> LayerData:
    """Return one map as a layer."""
    grid = findings.slide.tissue_grid
    look = {"rgb": True, "opacity": OVERLAY_OPACITY, "interpolation2d": "linear", "visible": visible}
    look |= placement(subject.mpp, grid.x, grid.y, grid.step_px, grid.step_px)
    return overlay.rgba(findings.slide), _overlay_settings(overlay.name, subject) | look, "image"


def patches_layer(findings: Findings, subject: Subject) -> LayerData:
    """Return the patches as a layer of squares, numbered by rank."""
    corners = [np.array(patch.box.clipped(findings.slide.bounds).corners()) for patch in findings.patches]
    look = {
        "shape_type": "rectangle",
        "face_color": "transparent",
        "edge_color": [[channel / 255 for channel in PATCH_COLOUR]],
        "edge_width": findings.patches[0].size / 50,
        "opacity": 1,
        "features": {
            "rank": list(range(1, len(corners) + 1)),
            CAPTION: [f"patch {rank}" for rank in range(1, len(corners) + 1)],
            "term": [patch.term if offers_terms(findings) else "" for patch in findings.patches],
            "uncertainty": [round(patch.uncertainty, 2) for patch in findings.patches],
        },
    }
    settings = _overlay_settings(PATCHES, subject) | look | placement(subject.mpp)
    return [xy[:, ::-1] - 0.5 for xy in corners], settings, "shapes"


def _overlay_settings(name: str, subject: Subject) -> dict[str, Any]:
    return {"name": name, "metadata": {OVERLAY_OF: subject, OVERLAY_NAME: name}}
