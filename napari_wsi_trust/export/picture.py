"""A result as one picture, drawn without a display."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import shapely
from PIL import Image, ImageDraw, ImageFont

from napari_wsi_trust.annotations.contents import OWN_COLOUR, analysed_area
from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.maps import ATTENTION, OVERLAY_OPACITY, PATCH_COLOUR, STATUS_COLOURS, overlays
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.slide.slide import Slide

WIDTH_PX = 1000
LINE_PX = 24
MARGIN_PX = 12


def marked_overview(result: Result, tissue: Image.Image, regions: Sequence[Region] = ()) -> Image.Image:
    """A picture of the scanned area under its survey attention, the patches and the user's regions."""
    bounds = result.slide.bounds
    grid = result.slide.tissue_grid
    zoom = tissue.width / bounds.width
    page = tissue.copy()
    shown = (0, 0, bounds.width / grid.step_px, bounds.height / grid.step_px)
    heat = Image.fromarray(overlays(result)[0].rgba(result.slide)).resize(page.size, Image.Resampling.NEAREST, shown)
    page.paste(heat, mask=heat.getchannel("A").point(lambda alpha: alpha * OVERLAY_OPACITY))
    draw = ImageDraw.Draw(page)
    font = ImageFont.load_default(24)
    for rank, patch in enumerate(result.patches, start=1):
        box = patch.box.clipped(bounds)
        drawn = Box((box.x - bounds.x) * zoom, (box.y - bounds.y) * zoom, box.width * zoom, box.height * zoom)
        draw.rectangle((drawn.x, drawn.y, drawn.right, drawn.bottom), outline=PATCH_COLOUR, width=3)
        draw.text((drawn.x + 8, drawn.y + 4), str(rank), PATCH_COLOUR, font, stroke_width=2, stroke_fill="black")
    limits = [(analysed_area(result), (0, 0, 0))] if result.slide.left_out_share else []
    for geometry, colour in [*limits, *((region.geometry, OWN_COLOUR) for region in regions)]:
        for part in parts_of(shapely.transform(geometry, lambda xy: (xy - (bounds.x, bounds.y)) * zoom)):
            visible = part if part.length else part.buffer(4)
            for stroke in shapely.get_rings(visible) if visible.area else [visible]:
                draw.line(list(stroke.coords), colour, width=3)
    return page


def write_picture(result: Result, path: Path) -> None:
    """The marked overview, with the verdict below."""
    bounds = result.slide.bounds
    height_px = round(bounds.height * WIDTH_PX / bounds.width)
    with Slide(result.slide.path) as slide:
        tissue = Image.fromarray(slide.read(bounds, WIDTH_PX, height_px, damage=[]))
    notes = [*result.reasons, f"Orange is more attention, teal less. {ATTENTION.meaning}"]
    lines = [line for note in notes for line in textwrap.wrap(note, 115)]
    page = Image.new("RGB", (WIDTH_PX, height_px + (len(lines) + 3) * LINE_PX), "white")
    page.paste(marked_overview(result, tissue))
    draw = ImageDraw.Draw(page)
    large = ImageFont.load_default(24)
    small = ImageFont.load_default(17)
    title = f"{result.task}: {result.headline} ({result.status})"
    draw.text((MARGIN_PX, height_px + MARGIN_PX), title, STATUS_COLOURS[result.status], large)
    for row, line in enumerate(lines, start=2):
        draw.text((MARGIN_PX, height_px + row * LINE_PX), line, "black", small)
    with atomic(path) as scratch:
        page.save(scratch, "PNG")
