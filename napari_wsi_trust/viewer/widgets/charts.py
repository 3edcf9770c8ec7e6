"""The dock's small drawings."""

from collections.abc import Sequence
from dataclasses import dataclass

from qtpy.QtCore import QRectF, QSize, Qt
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_wsi_trust.result.maps import ColourScale, Rgb

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
GAP_PX = 5
# A gradient is as long as so many lines are high.
GRADIENT_LINES = 6


def plain_label(text: str = "", style: str = "") -> QLabel:
    """Return a wrapping label of plain text. Qt would otherwise read markup in a user's terms and file names."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setStyleSheet(style)
    return label


@dataclass(frozen=True)
class Row:
    """One bar of a chart."""

    label: str
    #: Shares of the full width, and their colours.
    parts: Sequence[tuple[float, Rgb]]
    figure: str


class Drawing(QWidget):
    """A widget that is a number of text lines high."""

    @property
    def line_px(self) -> int:
        """The height of one line."""
        return int(self.fontMetrics().height()) + 3

    def write(self, painter: QPainter, x: float, line: int, width: float, align: Qt.AlignmentFlag, text: str) -> None:
        """Draw text on a line, cut to the width."""
        painter.setPen(self.palette().color(self.foregroundRole()))
        shown = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(width))
        painter.drawText(QRectF(x, line * self.line_px, width, self.line_px), align, shown)

    def strip(self, x: float, line: int, width: float) -> QRectF:
        """Return the place of a bar on a line."""
        return QRectF(x, line * self.line_px + 3, width, self.line_px - 6)

    def entry_px(self, text: str) -> int:
        """Return the width of one colour and its text, with the gap after them."""
        return self.line_px + int(self.fontMetrics().horizontalAdvance(text)) + 2 * GAP_PX

    def key_places(self, entries: Sequence[tuple[str, Rgb]], x: int = 0) -> list[tuple[int, int]]:
        """Return each entry's x and line, from this x on and wrapped at the widget's width."""
        places = []
        line = 0
        for text, _ in entries:
            if x and x + self.entry_px(text) > self.width():
                x = 0
                line += 1
            places.append((x, line))
            x += self.entry_px(text)
        return places

    def key(self, painter: QPainter, first_line: int, entries: Sequence[tuple[str, Rgb]], first_x: int = 0) -> None:
        """Draw each colour beside what it stands for."""
        swatch_px = self.line_px - 6
        for (text, colour), (x, line) in zip(entries, self.key_places(entries, first_x), strict=True):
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
        """Show these bars, and take the height that they need."""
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
                if self._paired:
                    y += height
                else:
                    x += share * bar_px
        self.key(painter, len(self.rows), self._key)
        painter.end()


class Legend(Drawing):
    """The colours of a map, if there is one, and then of the outlines."""

    def __init__(self) -> None:
        super().__init__()
        self.scale: ColourScale | None = None
        #: The colours that stand for one thing each.
        self.entries: list[tuple[str, Rgb]] = []

    def show_colours(self, scale: ColourScale | None, others: Sequence[tuple[str, Rgb]]) -> None:
        """Show the map's scale and the other colours."""
        terms = zip(scale.ticks, scale.colours, strict=True) if scale and scale.is_categorical else ()
        entries = [*terms, *others]
        if (scale, entries) != (self.scale, self.entries):
            self.scale = scale
            self.entries = entries
            self.updateGeometry()
            self.update()

    def lines_needed(self) -> int:
        """Return how many lines all of it takes at the widget's width."""
        places = self.key_places(self.entries, self._gradient_px())
        return places[-1][1] + 1 if places else int(self.scale is not None)

    def sizeHint(self) -> QSize:
        return QSize(self._gradient_px() + sum(self.entry_px(text) for text, _ in self.entries), self.line_px)

    def _end_ticks(self) -> list[tuple[str, int]]:
        """The words at a gradient's two ends, with their widths."""
        if self.scale is None or self.scale.is_categorical:
            return []
        ends = self.scale.ticks[0], self.scale.ticks[-1]
        return [(tick, self.fontMetrics().horizontalAdvance(tick) + GAP_PX) for tick in ends]

    def _gradient_px(self) -> int:
        ticks = self._end_ticks()
        return sum(width_px for _, width_px in ticks) + GRADIENT_LINES * self.line_px + 3 * GAP_PX if ticks else 0

    def paintEvent(self, _event: QPaintEvent) -> None:
        painter = QPainter(self)
        if self.scale and not self.scale.is_categorical:
            (low, low_px), (high, high_px) = self._end_ticks()
            strip = self.strip(low_px, 0, GRADIENT_LINES * self.line_px)
            gradient = QLinearGradient(strip.left(), 0, strip.right(), 0)
            for stop, (colour, alpha) in enumerate(zip(self.scale.colours, self.scale.alphas, strict=True)):
                gradient.setColorAt(stop / (len(self.scale.colours) - 1), QColor(*colour, alpha))
            for fill in (QColor("white"), gradient):
                painter.fillRect(strip, fill)
            self.write(painter, 0, 0, low_px, LEFT, low)
            self.write(painter, strip.right(), 0, high_px, RIGHT, high)
        self.key(painter, 0, self.entries, self._gradient_px())
        painter.end()
