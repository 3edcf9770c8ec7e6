"""The dock's small drawings."""

from collections.abc import Sequence
from dataclasses import dataclass

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_wsi_trust.result.maps import NOT_EXAMINED, PATCH_COLOUR, ColourScale, Rgb

LEFT, CENTRE, RIGHT = (
    side | Qt.AlignmentFlag.AlignVCenter
    for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignHCenter, Qt.AlignmentFlag.AlignRight)
)
GAP_PX = 5


def plain_label(text: str = "", style: str = "") -> QLabel:
    """Qt would otherwise read markup in a user's terms and file names."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setStyleSheet(style)
    return label


@dataclass(frozen=True)
class Row:
    label: str
    #: Shares of the full width, and their colours.
    parts: Sequence[tuple[float, Rgb]]
    figure: str


class Drawing(QWidget):
    """A widget that is a number of text lines high."""

    @property
    def line_px(self) -> int:
        return int(self.fontMetrics().height()) + 3

    def write(self, painter: QPainter, x: float, line: int, width: float, align: Qt.AlignmentFlag, text: str) -> None:
        painter.setPen(self.palette().color(self.foregroundRole()))
        shown = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(width))
        painter.drawText(QRectF(x, line * self.line_px, width, self.line_px), align, shown)

    def strip(self, x: float, line: int, width: float) -> QRectF:
        return QRectF(x, line * self.line_px + 3, width, self.line_px - 6)

    def key_places(self, entries: Sequence[tuple[str, Rgb]]) -> list[tuple[int, int]]:
        """Each entry's x and line, wrapped at the widget's width."""
        places = []
        x = 0
        line = 0
        for text, _ in entries:
            width_px = self.line_px + self.fontMetrics().horizontalAdvance(text)
            if x and x + width_px > self.width():
                x = 0
                line = line + 1
            places.append((x, line))
            x += width_px + 3 * GAP_PX
        return places

    def key(self, painter: QPainter, first_line: int, entries: Sequence[tuple[str, Rgb]]) -> None:
        swatch_px = self.line_px - 6
        for (text, colour), (x, line) in zip(entries, self.key_places(entries), strict=True):
            painter.setBrush(QColor(*colour))
            painter.setPen(QColor("grey"))
            painter.drawRect(self.strip(x, first_line + line, swatch_px))
            self.write(painter, x + swatch_px + GAP_PX, first_line + line, self.width() - x, LEFT, text)


class BarChart(Drawing):
    """Labelled bars, each with its parts end to end or, if `paired`, one above the other."""

    def __init__(self, key: Sequence[tuple[str, Rgb]] = (), *, paired: bool = False) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()
        self._key = key
        self._paired = paired

    def set_rows(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.setAccessibleDescription("; ".join(f"{row.label} {row.figure}" for row in rows))
        self.setFixedHeight((len(rows) + bool(self._key)) * self.line_px)
        self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        if not self.rows:
            return
        measure = self.fontMetrics().horizontalAdvance
        label_px = min(max(measure(row.label) for row in self.rows) + GAP_PX, 0.55 * self.width())
        figure_px = max(measure(row.figure) for row in self.rows) + GAP_PX
        bar_px = self.width() - label_px - figure_px - GAP_PX
        painter = QPainter(self)
        for line, row in enumerate(self.rows):
            self.write(painter, 0, line, label_px, LEFT, row.label)
            self.write(painter, self.width() - figure_px, line, figure_px, RIGHT, row.figure)
            track = self.strip(label_px + GAP_PX, line, bar_px)
            painter.fillRect(track, QColor(128, 128, 128, 45))
            x = track.x()
            y = track.y()
            height = track.height() / (len(row.parts) if self._paired else 1)
            for share, colour in row.parts:
                painter.fillRect(QRectF(x, y, share * bar_px, height), QColor(*colour))
                x, y = (x, y + height) if self._paired else (x + share * bar_px, y)
        self.key(painter, len(self.rows), self._key)
        painter.end()


class Legend(Drawing):
    def __init__(self) -> None:
        super().__init__()
        self.scale: ColourScale | None = None

    @property
    def entries(self) -> list[tuple[str, Rgb]]:
        assert self.scale is not None
        terms = zip(self.scale.ticks, self.scale.colours, strict=True) if self.scale.is_categorical else ()
        return [*terms, ("striped: not examined", NOT_EXAMINED), ("patches by rank", PATCH_COLOUR)]

    @property
    def _bar_lines(self) -> int:
        return 0 if self.scale and self.scale.is_categorical else 2

    def set_scale(self, scale: ColourScale | None) -> None:
        if scale != self.scale:
            self.update()
        self.scale = scale
        lines = self._bar_lines + self.key_places(self.entries)[-1][1] + 1 if scale else 0
        self.setFixedHeight(max(lines, 3) * self.line_px)  # So that switching maps moves nothing below.

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self.set_scale(self.scale)

    def paintEvent(self, _event: QPaintEvent) -> None:
        if self.scale is None:
            return
        painter = QPainter(self)
        if self._bar_lines:
            gradient = QLinearGradient(0, 0, self.width(), 0)
            for stop, colour in enumerate(self.scale.colours):
                gradient.setColorAt(stop / (len(self.scale.colours) - 1), QColor(*colour))
            painter.fillRect(self.strip(0, 0, self.width()), gradient)
            for align, tick in zip((LEFT, CENTRE, RIGHT), self.scale.ticks, strict=True):
                self.write(painter, 0, 1, self.width(), align, tick)
        self.key(painter, self._bar_lines, self.entries)
        painter.end()
