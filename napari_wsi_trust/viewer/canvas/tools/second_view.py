"""A second slide, or the same one at another magnification, beside the canvas."""

from pathlib import Path

import numpy as np
from napari.layers import Layer
from numpy.typing import NDArray
from qtpy.QtCore import QPoint, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QCheckBox, QLabel, QSizePolicy, QWidget

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.canvas.layers import Subject, slide_layer
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.painting import Painting
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import OneLine, button, column, row

# The same slide opens this many times closer than the canvas, or as much further if that is at high power.
OTHER_POWER = 4
HIGH_POWER_MPP = 1.5
SCREEN_MPP_RANGE = 0.02, 500
# Qt counts 120 for one notch of a wheel.
WHEEL_PER_DOUBLING = 360


class Pane(QWidget):
    """A bare slide that is dragged and zoomed. Its places are in µm, so that any two slides can move alike."""

    dragged = Signal(object)
    zoomed = Signal()

    def __init__(self) -> None:
        super().__init__(cursor=Qt.CursorShape.OpenHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.subject: Subject | None = None
        self.layer: Layer | None = None
        self.centre_um: NDArray[np.float64] = np.zeros(2)
        self.screen_mpp = 1.0
        self._held_at = QPoint()

    def in_view(self) -> Box:
        """Return what the pane shows, in its slide's level-0 pixels."""
        assert self.subject is not None
        size_um = np.array([self.width(), self.height()]) * self.screen_mpp
        return Box(*np.concatenate([self.centre_um - size_um / 2, size_um]) / (self.subject.mpp or 1))

    def paintEvent(self, _event: QPaintEvent) -> None:
        painter = QPainter(self)
        try:
            painter.fillRect(self.rect(), QColor("black"))
            if self.subject and self.layer is not None:
                painting = Painting(painter, self.in_view(), self.subject.mpp, self.width())
                painting.draw([self.layer])
                painting.draw_scale_bar()
        finally:
            painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held_at = event.pos()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        shift = self._held_at - event.pos()
        self._held_at = event.pos()
        self.dragged.emit(np.array([shift.x(), shift.y()]) * self.screen_mpp)

    def wheelEvent(self, event: QWheelEvent) -> None:
        wanted_mpp = self.screen_mpp / 2 ** (event.angleDelta().y() / WHEEL_PER_DOUBLING)
        self.screen_mpp = float(np.clip(wanted_mpp, *SCREEN_MPP_RANGE))
        self.zoomed.emit()


class SecondView(QWidget):
    """While linked, both views move by the same distance, and zooming the canvas zooms this one as much.

    It closes with the current slide, so that it never stands beside a slide that it was not chosen for.
    """

    def __init__(self, stage: Stage, lens: Lens) -> None:
        super().__init__()
        self._stage = stage
        self._lens = lens
        self._canvas_um: NDArray[np.float64] = np.zeros(2)
        self._canvas_mpp = 1.0
        self.pane = Pane()
        self.name = OneLine("font-weight: bold")
        self.power = QLabel()
        self.link = QCheckBox("Linked", checked=True, toolTip="Untick it to line the two up, then tick it again.")
        self.close_button = button("Close", self.dismiss)
        header = row(self.name, self.power, self.link, self.close_button)
        header.setStretch(0, 1)
        column(self, header, self.pane)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.pane.dragged.connect(self._follow_drag)
        self.pane.zoomed.connect(self._redraw)
        stage.view_changed.connect(self._follow_canvas)
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self.dismiss)
        self.hide()

    def show_same_slide(self) -> None:
        """Show the middle of the canvas at another magnification."""
        assert self._stage.subject is not None
        self._note_canvas()
        factor = 1 / OTHER_POWER if self._canvas_mpp > HIGH_POWER_MPP else OTHER_POWER
        self._show(self._stage.subject, self._stage.slide_layer(), self._canvas_um, self._canvas_mpp * factor)

    def show_slide(self, path: Path) -> None:
        """Show another slide at the canvas's magnification, and at the same part of its glass."""
        assert self._stage.subject is not None
        slide = Slide(path)
        subject = Subject.of(slide)
        self._note_canvas()
        centre_um = _middle_um(subject.bounds, subject) + self._canvas_um
        centre_um -= _middle_um(self._stage.subject.bounds, self._stage.subject)
        self._show(subject, Layer.create(*slide_layer(slide, subject)), centre_um, self._canvas_mpp)

    def dismiss(self) -> None:
        """Give the canvas all the room again."""
        self.hide()
        self.pane.subject = None
        self.pane.layer = None

    def _show(self, subject: Subject, layer: Layer, centre_um: NDArray[np.float64], screen_mpp: float) -> None:
        self.pane.subject = subject
        self.pane.layer = layer
        self.pane.centre_um = centre_um
        self.pane.screen_mpp = screen_mpp
        self.name.setText(subject.path.name)
        self.show()
        self._redraw()

    def _note_canvas(self) -> None:
        assert self._stage.subject is not None
        self._canvas_um = _middle_um(self._lens.in_view(), self._stage.subject)
        self._canvas_mpp = 1 / self._stage.viewer.scene.camera.zoom

    def _follow_canvas(self) -> None:
        if self.pane.subject is None or self._stage.subject is None:
            return
        earlier_um = self._canvas_um
        earlier_mpp = self._canvas_mpp
        self._note_canvas()
        if self.link.isChecked():
            self.pane.centre_um = self.pane.centre_um + self._canvas_um - earlier_um
            self.pane.screen_mpp *= self._canvas_mpp / earlier_mpp
            self._redraw()

    def _follow_drag(self, shift_um: NDArray[np.float64]) -> None:
        if self.link.isChecked() and self._stage.subject:
            self._lens.centre_on(*(self._canvas_um + shift_um) / (self._stage.subject.mpp or 1))
        else:
            self.pane.centre_um = self.pane.centre_um + shift_um
            self._redraw()

    def _redraw(self) -> None:
        has_scale = self.pane.subject and self.pane.subject.mpp
        self.power.setText(magnification_label(self.pane.screen_mpp).split()[0] if has_scale else "no scale")
        self.pane.update()


def _middle_um(box: Box, subject: Subject) -> NDArray[np.float64]:
    return np.asarray(np.multiply([box.x + box.width / 2, box.y + box.height / 2], subject.mpp or 1))
