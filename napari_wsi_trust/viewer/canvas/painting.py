"""napari's layers drawn by Qt, at any size and for any view: for a saved picture, and for the second view."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from napari.layers import Image, Layer, Shapes, Vectors
from numpy.typing import NDArray
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QPainter, QPen

from napari_wsi_trust.export.sentences import length_text
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.viewer.canvas.layers import CAPTION, OVERLAY_OF
from napari_wsi_trust.viewer.canvas.lines import segments_of
from napari_wsi_trust.viewer.canvas.shapes import as_geometry
from napari_wsi_trust.viewer.widgets.controls import qt_image

LINE_PX = 2
TEXT_PX = 12
PLATE_COLOUR = QColor(255, 255, 255, 215)
MARGIN_PX = 12


class Painting:
    """Draws the part `view` of a slide, in level-0 pixels, from the painter's corner."""

    def __init__(self, painter: QPainter, view: Box, mpp: float | None, width_px: float, boldness: float = 1) -> None:
        """`boldness` multiplies the size of lines and letters, for a picture that is finer than a screen."""
        self._painter = painter
        self._view = view
        self._mpp = mpp
        self._zoom = width_px / view.width
        self._boldness = boldness
        font = QFont()
        font.setPixelSize(round(TEXT_PX * boldness))
        painter.setFont(font)
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)

    def draw(self, layers: Iterable[Layer]) -> None:
        """Draw the layers that are colour pictures, shapes or vectors, lowest first."""
        for layer in layers:
            self._painter.setOpacity(layer.opacity)
            if isinstance(layer, Image) and layer.rgb and layer.dtype == np.uint8 and layer.opacity:
                self._draw_image(layer)
            elif isinstance(layer, Vectors):
                self._draw_vectors(layer)
            elif isinstance(layer, Shapes):
                self._draw_shapes(layer)
        self._painter.setOpacity(1)

    def draw_captions(self, layers: Sequence[Layer]) -> list[str]:
        """Write beside our outlines, and return what was written. None covers another: the upper layer's wins."""
        picture = QRectF(0, 0, self._view.width * self._zoom, self._view.height * self._zoom)
        plates: list[QRectF] = []
        written = []
        for layer in reversed(layers):
            for outline, text in _captions_of(layer):
                points = self._to_picture(layer, outline)
                seen = points[((points >= 0) & (points <= (picture.right(), picture.bottom()))).all(1)]
                plate = self._plate_for(text)
                # The model's patches are named only from close by, so that their names hide no tissue.
                if not text or not len(seen) or (OVERLAY_OF in layer.metadata and np.ptp(points[:, 0]) < plate.width()):
                    continue
                x, y = seen[seen[:, 1].argmin()]
                plate.moveBottomLeft(QPointF(min(x, picture.right() - plate.width()), max(y, plate.height())))
                if not any(map(plate.intersects, plates)):
                    self._write(text, plate)
                    plates.append(plate)
                    written.append(text)
        return written

    def draw_scale_bar(self) -> None:
        """Draw a bar of a round length in the lower left corner, if the scale is known."""
        if self._mpp is None:
            return
        longest_um = self._view.width * self._mpp / 5
        decade_um = 10 ** math.floor(math.log10(longest_um))
        length_um = max(step * decade_um for step in (1, 2, 5) if step * decade_um <= longest_um)
        length_px = length_um / self._mpp * self._zoom
        unit_px = MARGIN_PX * self._boldness
        bottom = self._view.height * self._zoom - unit_px
        text = length_text(length_um / 1000)
        plate = self._plate_for(text)
        plate.setWidth(max(plate.width(), length_px + unit_px))
        plate.moveBottomLeft(QPointF(unit_px, bottom - unit_px))
        self._write(text, plate)
        self._painter.fillRect(QRectF(plate.left(), plate.bottom(), plate.width(), unit_px), PLATE_COLOUR)
        bar = QRectF(plate.center().x() - length_px / 2, plate.bottom() + unit_px / 4, length_px, unit_px / 3)
        self._painter.fillRect(bar, QColor("black"))

    def _to_picture(self, layer: Layer, points: NDArray[np.floating]) -> NDArray[np.float64]:
        """From x and y in the layer's pixels, counted from the first one's corner."""
        world = (points - 0.5) * layer.scale[::-1] + layer.translate[::-1]
        return np.asarray((world / (self._mpp or 1) + 0.5 - (self._view.x, self._view.y)) * self._zoom)

    def _draw_image(self, layer: Image) -> None:
        levels = list(layer.data) if layer.multiscale else [layer.data]
        near, far = self._to_picture(layer, np.array([(0, 0), levels[0].shape[1::-1]], float))
        level = next((each for each in reversed(levels) if each.shape[1] >= 0.9 * (far - near)[0]), levels[0])
        size = np.array(level.shape[1::-1])
        step_px = (far - near) / size
        picture_px = np.array([self._view.width, self._view.height]) * self._zoom
        first = np.floor(-near / step_px).clip(0, size).astype(int)
        last = np.ceil((picture_px - near) / step_px).clip(0, size).astype(int)
        if (last > first).all():
            pixels = np.asarray(level[first[1] : last[1], first[0] : last[0]])
            self._painter.drawImage(QRectF(*(near + first * step_px), *((last - first) * step_px)), qt_image(pixels))

    def _draw_vectors(self, layer: Vectors) -> None:
        segments = self._to_picture(layer, np.cumsum(layer.data, axis=1)[..., ::-1] + 0.5)
        for colour in np.unique(layer.edge_color, axis=0):
            self._draw_segments(segments[(layer.edge_color == colour).all(1)], colour)

    def _draw_shapes(self, layer: Shapes) -> None:
        for vertices, kind, colour in zip(layer.data, layer.shape_type, layer.edge_color, strict=True):
            self._draw_segments(self._to_picture(layer, segments_of(as_geometry(vertices, kind))), colour)

    def _draw_segments(self, segments: NDArray[np.float64], rgba: NDArray[np.floating]) -> None:
        far = np.array([self._view.width, self._view.height]) * self._zoom
        is_seen = ((segments.max(1) >= 0) & (segments.min(1) <= far)).all(1)
        pen = QPen(QColor.fromRgbF(*rgba.tolist()), LINE_PX * self._boldness)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap)
        self._painter.setPen(pen)
        for ends in segments[is_seen].reshape(-1, 4).tolist():
            self._painter.drawLine(QLineF(*ends))

    def _write(self, text: str, plate: QRectF) -> None:
        self._painter.fillRect(plate, PLATE_COLOUR)
        self._painter.setPen(QColor("black"))
        self._painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)

    def _plate_for(self, text: str) -> QRectF:
        metrics = self._painter.fontMetrics()
        return QRectF(0, 0, metrics.horizontalAdvance(text) + metrics.height() / 3, metrics.height())


def _captions_of(layer: Layer) -> list[tuple[NDArray[np.floating], str]]:
    """Each captioned outline's x and y, with its text."""
    if isinstance(layer, Shapes) and CAPTION in layer.features:
        return [(each[:, ::-1] + 0.5, text) for each, text in zip(layer.data, layer.features[CAPTION], strict=False)]
    return list(layer.metadata.get(CAPTION, []))
