"""The mouse on the canvas, while a tool of the Teach dock is in hand."""

from enum import Enum, auto

import shapely
from qtpy.QtCore import QEvent, QObject, QPointF, Qt, Signal
from qtpy.QtGui import QColor, QCursor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_wsi_trust.result.maps import Rgb
from napari_wsi_trust.slide.regions import line
from napari_wsi_trust.viewer.canvas.lens import Lens

DEFAULT_WIDTH_PX = 22
ERASER_COLOUR = (255, 255, 255)
PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)


class Tool(Enum):
    """What the left button does."""

    BRUSH = auto()
    ERASER = auto()
    PICKER = auto()


class Brush(QWidget):
    """The left button paints, and the others move the slide. The stroke in progress is drawn here, over the canvas.

    The brush has one width on the screen, so zooming out paints more tissue.
    """

    began = Signal()
    #: The area that was covered, in level-0 pixels.
    painted = Signal(object)
    picked = Signal(float, float)

    def __init__(self, canvas: QWidget, lens: Lens) -> None:
        super().__init__(canvas)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.hide()
        self.tool: Tool | None = None
        self._canvas = canvas
        self._lens = lens
        self._colour = QColor(*ERASER_COLOUR)
        self._width_px = DEFAULT_WIDTH_PX
        #: In level-0 pixels, so that zooming in mid-stroke moves nothing.
        self._points: list[tuple[float, float]] = []
        self._is_painting = False
        self._held_at: tuple[float, float] | None = None
        canvas.installEventFilter(self)

    def take(self, tool: Tool | None, colour: Rgb, width_px: int) -> None:
        """Take up a tool or, given None, leave the mouse to napari."""
        self.tool = tool
        self._colour = QColor(*(colour if tool is Tool.BRUSH else ERASER_COLOUR))
        self._width_px = width_px
        if tool is None:
            self._is_painting = False
            self._held_at = None
            self._canvas.unsetCursor()
        else:
            self._canvas.setCursor(self._cursor())

    def wipe(self) -> None:
        """Take away the finished stroke, which the map's layer now shows."""
        if not self._is_painting:
            self.hide()

    def eventFilter(self, _canvas: QObject, event: QEvent) -> bool:
        if self.tool is None or not isinstance(event, QMouseEvent):
            return False
        point = self._on_slide(event)
        is_left = event.button() == Qt.MouseButton.LeftButton
        if event.type() in PRESSES:
            self._canvas.setFocus()
            if not is_left or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                self._held_at = point
            elif self.tool is Tool.PICKER:
                self.picked.emit(*point)
            else:
                self._begin(point)
        elif event.type() == QEvent.Type.MouseButtonRelease:
            self._held_at = None
            if is_left and self._is_painting:
                self._finish(point)
        elif self._held_at:
            view = self._lens.in_view()
            x, y = self._held_at
            self._lens.centre_on(view.x + view.width / 2 + x - point[0], view.y + view.height / 2 + y - point[1])
        elif self._is_painting:
            self._points.append(point)
            self.update()
        else:
            return False
        return True

    def paintEvent(self, _event: QPaintEvent) -> None:
        view = self._lens.in_view()
        zoom = self._canvas.width() / view.width
        points = [QPointF((x - view.x) * zoom, (y - view.y) * zoom) for x, y in self._points]
        painter = QPainter(self)
        painter.setOpacity(0.8)
        pen = QPen(self._colour, self._width_px, cap=Qt.PenCapStyle.RoundCap, join=Qt.PenJoinStyle.RoundJoin)
        painter.setPen(pen)
        painter.drawPolyline(QPolygonF([points[0] + QPointF(0.01, 0), *points]))  # A dab has no length to draw.
        painter.end()

    def _begin(self, point: tuple[float, float]) -> None:
        self._is_painting = True
        self._points = [point]
        self.setGeometry(self._canvas.rect())
        self.show()
        self.update()
        self.began.emit()

    def _finish(self, point: tuple[float, float]) -> None:
        self._is_painting = False
        step_px = self._lens.in_view().width / self._canvas.width()
        path: shapely.Geometry = line([*self._points, point]).simplify(step_px / 2)
        self.painted.emit(path.buffer(self._width_px * step_px / 2, quad_segs=4))

    def _on_slide(self, event: QMouseEvent) -> tuple[float, float]:
        view = self._lens.in_view()
        step_px = view.width / self._canvas.width()
        return view.x + event.pos().x() * step_px, view.y + event.pos().y() * step_px

    def _cursor(self) -> QCursor:
        if self.tool is Tool.PICKER:
            return QCursor(Qt.CursorShape.CrossCursor)
        ring = QPixmap(self._width_px + 4, self._width_px + 4)
        ring.fill(Qt.GlobalColor.transparent)
        painter = QPainter(ring)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, line_px in ((QColor("black"), 3), (self._colour, 1.5)):
            painter.setPen(QPen(colour, line_px))
            painter.drawEllipse(2, 2, self._width_px, self._width_px)
        painter.end()
        return QCursor(ring)
