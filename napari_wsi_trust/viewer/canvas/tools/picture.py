"""The view as a picture for a paper or a talk."""

from pathlib import Path

from qtpy.QtCore import QBuffer, QPoint
from qtpy.QtGui import QColor, QImage, QPainter
from qtpy.QtWidgets import QFileDialog, QInputDialog, QWidget

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import buffered
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.viewer.canvas.painting import Painting
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.colour_key import ColourKey
from napari_wsi_trust.viewer.widgets.charts import LEFT, Legend

# Lines and letters are sized as if the picture were this wide, whatever its resolution.
PAGE_WIDTH_PX = 900
PAGE_MARGIN_PX = 10
# The width of a journal's page at 300 dots an inch.
USUAL_WIDTH_PX = 2100
WIDTHS_PX = 300, 8000
MOST_PIXELS = 80e6
DOTS_A_METRE = round(300 / 0.0254)


def ask_and_save_picture(stage: Stage, view: Box, key: ColourKey, owner: QWidget) -> Path | None:
    """Ask for a width and a file, write the picture, and return its path unless the user cancels."""
    width_px, is_chosen = QInputDialog.getInt(owner, "Save picture", "Width in pixels", USUAL_WIDTH_PX, *WIDTHS_PX)
    # The slide's name may identify a patient, so it is neither proposed nor drawn.
    name = is_chosen and QFileDialog.getSaveFileName(owner, "Save picture", "picture.png", "PNG (*.png)")[0]
    if not name:
        return None
    content = QBuffer()
    picture_of(stage, view, key, width_px).save(content, "PNG")
    with buffered(Path(name)) as stream:
        stream.write(content.data().data())
    return Path(name)


def picture_of(stage: Stage, view: Box, key: ColourKey, width_px: int) -> QImage:
    """Return all that is visible in the view, read anew at this width, with a scale bar and a legend below."""
    assert stage.subject is not None
    view = view.clipped(stage.subject.bounds)
    if not view.width * view.height:
        raise TrustError("None of the slide is in view; click Fit, or move to what the picture should show.")
    height_px = max(round(width_px * view.height / view.width), 1)
    if width_px * height_px > MOST_PIXELS:
        raise TrustError(f"A picture of {width_px} by {height_px} pixels is too large; choose a smaller width.")
    boldness = width_px / PAGE_WIDTH_PX
    legend = Legend()
    legend.setStyleSheet("color: black; font-size: 14px")
    legend.setFixedWidth(PAGE_WIDTH_PX - 2 * PAGE_MARGIN_PX)
    legend.ensurePolished()
    legend.show_colours(key.scale, [*key.model_colours(), *key.own_colours()])
    legend.setFixedHeight(legend.lines_needed() * legend.line_px)
    meaning_px = legend.line_px if key.scale else 0
    legend_px = round((legend.height() + meaning_px + PAGE_MARGIN_PX) * boldness) if legend.height() else 0

    picture = QImage(width_px, height_px + legend_px, QImage.Format.Format_RGB32)
    picture.fill(QColor("white"))
    painter = QPainter(picture)
    try:
        painter.setClipRect(0, 0, width_px, height_px)
        painting = Painting(painter, view, stage.subject.mpp, width_px, boldness)
        visible = [layer for layer in stage.viewer.layers if layer.visible]
        painting.draw(visible)
        painting.draw_captions(visible)
        painting.draw_scale_bar()
        painter.setClipping(False)
        painter.translate(0, height_px)
        painter.scale(boldness, boldness)
        painter.translate(PAGE_MARGIN_PX, PAGE_MARGIN_PX // 2)
        painter.setFont(legend.font())
        legend.write(painter, 0, 0, legend.width(), LEFT, key.scale.meaning if key.scale else "")
        legend.render(painter, QPoint(0, meaning_px), flags=QWidget.RenderFlag.DrawChildren)
    finally:
        painter.end()
    picture.setDotsPerMeterX(DOTS_A_METRE)
    picture.setDotsPerMeterY(DOTS_A_METRE)
    return picture
