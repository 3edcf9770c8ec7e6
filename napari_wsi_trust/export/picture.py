"""Pictures of a slide and what was found on it, drawn without a display."""

import base64
import io
import math
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import shapely
from PIL import Image, ImageDraw, ImageFont

from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.outlines import analysed_area, own_outlines
from napari_wsi_trust.export.sentences import cautions, length_text, shown_foci
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.maps import (
    ATTENTION,
    FOCUS_COLOURS,
    OVERLAY_OPACITY,
    PATCH_COLOUR,
    UNDER_INK_COLOUR,
    MapKind,
    Overlay,
    Rgb,
    overlays,
    verdict_look,
)
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result, SlideRecord
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.slide.slide import Slide

OVERVIEW_PX = 1000
#: Of foci, or else of patches.
MOST_CLOSE_UPS = 6
LIMIT_COLOUR = (0, 0, 0)
STROKE_PX = 3
LINE_PX = 24
MARGIN_PX = 12


@dataclass(frozen=True)
class Picture:
    """The pixels of a box of the slide, to draw on in the slide's own coordinates."""

    image: Image.Image
    box: Box
    mpp: float | None

    @classmethod
    def read(cls, slide: Slide, box: Box, longest_side_px: int, mpp: float | None) -> Self:
        """Return a picture of the box."""
        return cls(Image.fromarray(slide.glance(box, *_size_px(box, longest_side_px))), box, mpp)

    def copy(self) -> Self:
        """Return another to draw on."""
        return type(self)(self.image.copy(), self.box, self.mpp)

    def shade(self, overlay: Overlay, slide: SlideRecord) -> None:
        """Lay a map over a picture of the scanned area."""
        colours = Image.fromarray(overlay.rgba(slide))
        step_px = slide.tissue_grid.step_px
        shown = 0, 0, min(self.box.width / step_px, colours.width), min(self.box.height / step_px, colours.height)
        heat = colours.resize(self.image.size, Image.Resampling.BILINEAR, shown)
        self.image.paste(heat, mask=heat.getchannel("A").point(lambda alpha: alpha * OVERLAY_OPACITY))

    def outline(self, geometry: shapely.Geometry, colour: Rgb, label: str = "") -> None:
        """Draw the edge of an area, a line or points, with a label at its top."""
        zoom = self.image.width / self.box.width
        placed = shapely.transform(geometry, lambda xy: (xy - (self.box.x, self.box.y)) * zoom)
        draw = ImageDraw.Draw(self.image)
        for part in parts_of(placed):
            visible = part if part.length else part.buffer(4)
            for stroke in shapely.get_rings(visible) if visible.area else [visible]:
                draw.line(list(stroke.coords), colour, width=STROKE_PX, joint="curve")
        if label and not placed.is_empty:
            x, y = min(shapely.get_coordinates(placed).tolist(), key=lambda point: point[1])
            corner = min(max(x, 0), self.image.width - LINE_PX), max(y - 32, 0)
            draw.text(corner, label, colour, ImageFont.load_default(28), stroke_width=3, stroke_fill="black")

    @property
    def scale_bar(self) -> tuple[float, str] | None:
        """The share of the picture's width that a round length takes, and that length."""
        if self.mpp is None:
            return None
        width_mm = self.box.width * self.mpp / 1000
        decade = 10 ** math.floor(math.log10(width_mm / 3))
        length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= width_mm / 3 or step == 1)
        return length_mm / width_mm, length_text(length_mm).replace(".0 ", " ")

    @property
    def data_url(self) -> str:
        """The picture as part of a page."""
        file = io.BytesIO()
        self.image.save(file, "JPEG", quality=85, subsampling=0)
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


@contextmanager
def slide_at_hand(contents: Contents) -> Iterator[Slide | None]:
    """Yield the very slide that the contents are of, or None if it has moved or changed, or is a feature file."""
    with ExitStack() as stack:
        slide = None
        with suppress(TrustError, OSError):
            is_feature_file = contents.result and contents.result.slide.mpp is None
            if not is_feature_file and quick_fingerprint(contents.path) == contents.fingerprint:
                slide = stack.enter_context(Slide(contents.path))
        yield slide


def plain_overview(contents: Contents, slide: Slide | None) -> Picture | None:
    """Return the scanned area with nothing on it: from the slide, or else from the result's thumbnail."""
    if slide:
        return Picture.read(slide, contents.bounds, OVERVIEW_PX, contents.mpp)
    if contents.result and contents.result.slide.thumbnail.size:
        image = Image.fromarray(contents.result.slide.thumbnail).resize(_size_px(contents.bounds, OVERVIEW_PX))
        return Picture(image, contents.bounds, contents.mpp)
    return None


def shown_attention(result: Result) -> Overlay:
    """Return the attention at the highest magnification that saw as much tissue as any."""
    maps = [overlay for overlay in overlays(result) if overlay.kind is MapKind.ATTENTION]
    return max(reversed(maps), key=lambda overlay: round(overlay.magnification.coverage, 1))


def marked_overview(contents: Contents, plain: Picture) -> Picture:
    """Return the overview under the model's attention, with its foci or patches and the pathologist's outlines."""
    picture = plain.copy()
    if result := contents.result:
        picture.shade(shown_attention(result), result.slide)
        if result.slide.left_out_share:
            picture.outline(analysed_area(result), LIMIT_COLOUR)
        if result.slide.under_ink_wkt:
            picture.outline(shapely.from_wkt(result.slide.under_ink_wkt), UNDER_INK_COLOUR)
        for rank, (geometry, colour) in enumerate(evidence_of(result, contents.review), start=1):
            picture.outline(geometry, colour, str(rank) if rank <= MOST_CLOSE_UPS else "")
    for outline in contents.areas.outlines if contents.areas and not contents.result else ():
        picture.outline(outline.geometry, outline.colour)
    for focus in contents.review.rejected_foci:
        picture.outline(focus.outline, FOCUS_COLOURS[False])
    for outline in own_outlines(contents):
        picture.outline(outline.geometry, outline.colour)
    return picture


def evidence_of(result: Result, review: Review) -> list[tuple[shapely.Geometry, Rgb]]:
    """Return the outline and colour of each focus or, where there is none, of the first patches."""
    if foci := shown_foci(result):
        return [(shapely.from_wkt(focus.outline_wkt), FOCUS_COLOURS[review.decision_on(focus)]) for focus in foci]
    boxes = (patch.box.clipped(result.slide.bounds) for patch in result.patches[:MOST_CLOSE_UPS])
    return [(shapely.Polygon(box.corners()), PATCH_COLOUR) for box in boxes]


def result_picture(result: Result) -> Picture | None:
    """Return the marked overview of the model's opinion alone. A feature file has none."""
    contents = Contents.of_result(result, Review())
    with slide_at_hand(contents) as slide:
        plain = plain_overview(contents, slide)
    return plain and marked_overview(contents, plain)


def write_picture(result: Result, path: Path) -> None:
    """Write the marked overview as a PNG, with the verdict below it."""
    picture = result_picture(result)
    if picture is None:
        raise TrustError(f"{result.slide.path.name} is a feature file, which has no picture; export a report.")
    notes = [*result.reasons, *cautions(result), f"Orange is more attention. {ATTENTION.meaning}"]
    lines = [line for note in notes for line in textwrap.wrap(note, 115)]
    top_px = picture.image.height
    page = Image.new("RGB", (OVERVIEW_PX, top_px + (len(lines) + 3) * LINE_PX), "white")
    page.paste(picture.image, ((OVERVIEW_PX - picture.image.width) // 2, 0))
    draw = ImageDraw.Draw(page)
    title = f"{result.headline} ({'clear' if result.is_clear else result.status})"
    draw.text((MARGIN_PX, top_px + MARGIN_PX), title, verdict_look(result)[1], ImageFont.load_default(24))
    for row, line in enumerate(lines, start=2):
        ascii_line = line.replace("µ", "u").replace("²", "2")  # Pillow's own font has neither.
        draw.text((MARGIN_PX, top_px + row * LINE_PX), ascii_line, "black", ImageFont.load_default(17))
    with atomic(path) as scratch:
        page.save(scratch, "PNG")


def _size_px(box: Box, longest_side_px: int) -> tuple[int, int]:
    zoom = longest_side_px / max(box.width, box.height)
    return max(round(box.width * zoom), 1), max(round(box.height * zoom), 1)
