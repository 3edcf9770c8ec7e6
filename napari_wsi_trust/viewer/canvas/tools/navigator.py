"""An overview of the slide in the canvas's corner, with the part in view and its magnification."""

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, pixmap

LONGEST_PX = 130
CAPTION_PX = 20
MARGIN_PX = 6


class Navigator(QWidget):
    """It shows only while part of the slide is out of view, since it would cover tissue for nothing."""

    def __init__(self, stage: Stage, lens: Lens, notice: Notice) -> None:
        super().__init__(toolTip="Click or drag to move there.", cursor=Qt.CursorShape.PointingHandCursor)
        self._stage = stage
        self._lens = lens
        self._notice = notice
        self._overview = QPixmap()
        self._is_wanted = True
        stage.subject_changed.connect(self._show_subject)
        stage.view_changed.connect(self._follow_view)

    def lay_on(self, canvas: QWidget) -> None:
        """Take the canvas's upper left corner."""
        self.setParent(canvas)
        self.move(MARGIN_PX, MARGIN_PX)
        self._follow_view()

    def set_wanted(self, is_wanted: bool) -> None:
        """Switch the overview on or off."""
        self._is_wanted = is_wanted
        self._follow_view()

    def _follow_view(self) -> None:
        subject = self._stage.subject
        seen = subject and self._lens.in_view().clipped(subject.bounds)
        is_part = subject and seen and seen.width * seen.height < 0.99 * subject.bounds.width * subject.bounds.height
        self.setVisible(bool(is_part) and self._is_wanted and self.parent() is not None and not self._overview.isNull())
        self.update()

    @property
    def caption(self) -> str:
        """The magnification on screen."""
        mpp = self._lens.screen_mpp
        return magnification_label(mpp) if mpp else "no scale"

    def _show_subject(self) -> None:
        self._overview = QPixmap()
        if subject := self._stage.subject:
            with self._notice.reporting():
                self._overview = pixmap(*subject.pictures([subject.bounds], LONGEST_PX))
        self.setFixedSize(LONGEST_PX, self._overview.height() + CAPTION_PX)
        self._follow_view()

    def paintEvent(self, _event: QPaintEvent) -> None:
        if self._stage.subject is None:
            return
        bounds = self._stage.subject.bounds
        painter = QPainter(self)
        view = self._lens.in_view().clipped(bounds)
        zoom = self._overview.width() / bounds.width
        painter.fillRect(self.rect(), QColor(40, 40, 40))
        painter.drawPixmap(0, 0, self._overview)
        painter.setPen(QPen(QColor(0, 60, 200), 2))
        painter.drawRect(
            QRectF((view.x - bounds.x) * zoom, (view.y - bounds.y) * zoom, view.width * zoom, view.height * zoom)
        )
        painter.setPen(QColor("white"))
        caption = QRectF(0, self._overview.height(), LONGEST_PX, CAPTION_PX)
        painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, self.caption)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._stage.subject and self._overview.rect().contains(event.pos()):
            bounds = self._stage.subject.bounds
            step_px = bounds.width / self._overview.width()
            self._lens.centre_on(bounds.x + event.pos().x() * step_px, bounds.y + event.pos().y() * step_px)

    mouseMoveEvent = mousePressEvent
