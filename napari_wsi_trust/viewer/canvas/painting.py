"""napari's layers drawn by Qt, at any size and for any view: for a saved picture, and for the second view."""

import math
from collections.abc import Iterable

import numpy as np
from napari.layers import Image, Layer, Shapes, Vectors
from numpy.typing import NDArray
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QPainter, QPainterPath, QPen

from napari_wsi_trust.export.sentences import length_text
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.viewer.canvas.lines import segments_of
from napari_wsi_trust.viewer.canvas.shapes import as_geometry
from napari_wsi_trust.viewer.widgets.controls import qt_image

LINE_PX = 2
TEXT_PX = 14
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
        self._font = QFont()
        self._font.setPixelSize(round(TEXT_PX * boldness))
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
        plate = QRectF(unit_px, bottom - 3 * unit_px, max(length_px, 5 * unit_px) + unit_px, 3 * unit_px)
        self._painter.fillRect(plate, QColor(255, 255, 255, 220))
        self._painter.fillRect(QRectF(1.5 * unit_px, bottom - 0.9 * unit_px, length_px, unit_px / 3), QColor("black"))
        self._write(length_text(length_um / 1000), QPointF(1.5 * unit_px, bottom - 1.4 * unit_px))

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
        captions = np.broadcast_to(layer.text.values, layer.nshapes)
        for index, (vertices, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            segments = self._to_picture(layer, segments_of(as_geometry(vertices, kind)))
            self._draw_segments(segments, layer.edge_color[index])
            if len(segments):
                left, top = segments.min((0, 1))
                self._write(str(captions[index]), QPointF(left, top - 2 * LINE_PX * self._boldness))

    def _draw_segments(self, segments: NDArray[np.float64], rgba: NDArray[np.floating]) -> None:
        far = np.array([self._view.width, self._view.height]) * self._zoom
        is_seen = ((segments.max(1) >= 0) & (segments.min(1) <= far)).all(1)
        pen = QPen(QColor.fromRgbF(*rgba.tolist()), LINE_PX * self._boldness)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap)
        self._painter.setPen(pen)
        for ends in segments[is_seen].reshape(-1, 4).tolist():
            self._painter.drawLine(QLineF(*ends))

    def _write(self, text: str, start: QPointF) -> None:
        """In black with a white rim, which reads on any stain."""
        letters = QPainterPath()
        letters.addText(start, self._font, text)
        self._painter.strokePath(letters, QPen(QColor("white"), 3 * self._boldness))
        self._painter.fillPath(letters, QColor("black"))
