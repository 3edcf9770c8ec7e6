"""A result as one picture, drawn without a display."""

import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.maps import OVERLAY_OPACITY, PATCH_COLOUR, STATUS_COLOURS, overlays
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Slide

WIDTH_PX, LINE_PX, MARGIN_PX = 1000, 24, 12


def write_picture(result: Result, path: Path) -> None:
    """The slide under its survey attention and patches, with the verdict below."""
    bounds, grid = result.slide.bounds, result.slide.tissue_grid
    zoom = WIDTH_PX / bounds.width
    height_px = round(bounds.height * zoom)
    with Slide(result.slide.path) as slide:
        tissue = Image.fromarray(slide.read(bounds, WIDTH_PX, height_px, damage=[]))
    attention = overlays(result)[0]
    shown = (0, 0, bounds.width / grid.step_px, bounds.height / grid.step_px)
    heat = Image.fromarray(attention.rgba(result.slide)).resize(tissue.size, Image.Resampling.NEAREST, shown)
    tissue.paste(heat, mask=heat.getchannel("A").point(lambda alpha: alpha * OVERLAY_OPACITY))

    notes = [*result.reasons, f"Orange is more attention, teal less. {attention.scale.meaning}"]
    lines = [line for note in notes for line in textwrap.wrap(note, 115)]
    page = Image.new("RGB", (WIDTH_PX, height_px + (len(lines) + 3) * LINE_PX), "white")
    page.paste(tissue)
    draw, large, small = ImageDraw.Draw(page), ImageFont.load_default(24), ImageFont.load_default(17)
    for rank, patch in enumerate(result.patches, start=1):
        box = patch.box.clipped(bounds)
        drawn = Box((box.x - bounds.x) * zoom, (box.y - bounds.y) * zoom, box.width * zoom, box.height * zoom)
        draw.rectangle((drawn.x, drawn.y, drawn.right, drawn.bottom), outline=PATCH_COLOUR, width=3)
        draw.text((drawn.x + 8, drawn.y + 4), str(rank), PATCH_COLOUR, large, stroke_width=2, stroke_fill="black")
    title = f"{result.task}: {result.headline} ({result.status})"
    draw.text((MARGIN_PX, height_px + MARGIN_PX), title, STATUS_COLOURS[result.status], large)
    for row, line in enumerate(lines, start=2):
        draw.text((MARGIN_PX, height_px + row * LINE_PX), line, "black", small)
    with atomic(path) as scratch:
        page.save(scratch, "PNG")
