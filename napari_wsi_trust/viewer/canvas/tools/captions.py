"""The words beside outlines on the canvas. napari's own would pile up, and cannot be read on a dark stain."""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.painting import Painting
from napari_wsi_trust.viewer.canvas.stage import Stage


class Captions(QWidget):
    """A clear sheet over the canvas, which lets clicks through."""

    def __init__(self, stage: Stage, lens: Lens) -> None:
        super().__init__(styleSheet="background: transparent")
        self._stage = stage
        self._lens = lens
        #: What was last drawn.
        self.written: list[str] = []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        for signal in (stage.view_changed, stage.layers_changed):
            signal.connect(self.update)

    def lay_on(self, canvas: QWidget) -> None:
        """Cover the canvas, whatever its size."""
        self.setParent(canvas)
        self.resize(canvas.size())
        self.show()
        canvas.installEventFilter(self)

    def eventFilter(self, canvas: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(canvas.size())
        return False

    def paintEvent(self, _event: QPaintEvent) -> None:
        if subject := self._stage.subject:
            painter = QPainter(self)
            try:
                painting = Painting(painter, self._lens.in_view(), subject.mpp, self.width())
                self.written = painting.draw_captions([layer for layer in self._stage.viewer.layers if layer.visible])
            finally:
                painter.end()
