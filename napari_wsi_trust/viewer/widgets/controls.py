"""The dock's building blocks."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPainter, QPaintEvent, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.viewer.widgets.charts import plain_label

PROBLEM_STYLE = "background: rgb(150, 40, 40); color: white; padding: 4px"
BUTTON_STYLE = "QPushButton { padding: 4px 2px } QPushButton:checked { background: rgb(0, 100, 170); color: white }"


class Notice(QLabel):
    """One sentence to the user. It takes no room while there is none."""

    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.PlainText, minimumWidth=1)

    def say(self, text: str, *, is_problem: bool = False) -> None:
        """Show the text in place of the last."""
        self.setText(text)
        if (style := PROBLEM_STYLE if is_problem else "") != self.styleSheet():
            self.setStyleSheet(style)
        self.setVisible(bool(text))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an error that the user can mend, in place of raising it."""
        try:
            yield
        except (TrustError, OSError) as error:
            self.say(explain(error), is_problem=True)


class OneLine(QLabel):
    """Plain text that never wraps. What does not fit is left out of its middle, and its tooltip has it all."""

    def __init__(self, style: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, minimumWidth=1, styleSheet=style)

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.splitlines()) or " ")
        self.setToolTip(plain_tooltip(text) if text else "")

    def paintEvent(self, _event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, self.contentsRect().width())
        painter = QPainter(self)
        painter.drawText(self.contentsRect(), self.alignment(), shown)
        painter.end()


class SnugButton(QPushButton):
    """Asks for no more width than its text, where Qt's asks for 80 px."""

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance(self.text()) + 9, super().sizeHint().height())

    minimumSizeHint = sizeHint


def button(text: str, action: Callable[[], object], tooltip: str = "", *, checkable: bool = False) -> QPushButton:
    """Return a button that calls the action."""
    made = SnugButton(text, toolTip=tooltip, checkable=checkable, styleSheet=BUTTON_STYLE)
    made.clicked.connect(lambda: action())
    return made


def menu_button(text: str, menu: QMenu, tooltip: str = "") -> QPushButton:
    """Return a button that opens the menu."""
    made = SnugButton(text, toolTip=tooltip, styleSheet=f"{BUTTON_STYLE} QPushButton::menu-indicator {{ width: 0 }}")
    made.setMenu(menu)
    return made


def term_box(placeholder: str = "choose or type") -> QComboBox:
    """Return a box in which a term is chosen or typed."""
    box = QComboBox(editable=True)
    box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.lineEdit().setPlaceholderText(placeholder)
    box.setCompleter(None)
    box.wheelEvent = lambda event: event.ignore()  # Scrolling past must not change a diagnosis.
    return box


def fill_term_box(box: QComboBox, terms: list[str], text: str) -> None:
    """Give the box its choices and its text, without a signal and without disturbing the user's typing."""
    with QSignalBlocker(box):
        if terms != [box.itemText(index) for index in range(box.count())]:
            typed = box.currentText()
            box.clear()
            box.addItems(terms)
            box.setCurrentIndex(-1)
            box.setEditText(typed)
        if box.currentText().strip() != text:
            box.setEditText(text)


def heading(text: str) -> QLabel:
    """Return a bold label."""
    return plain_label(text, "font-weight: bold; padding-top: 4px")


def plain_tooltip(text: str) -> str:
    """Return a tooltip that wraps, and in which Qt reads no markup."""
    return f"<qt>{html.escape(text)}</qt>"


def row(*widgets: QWidget) -> QHBoxLayout:
    """Return a layout of the widgets side by side."""
    layout = QHBoxLayout(spacing=3)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def column(owner: QWidget, *parts: QWidget | QLayout) -> QVBoxLayout:
    """Lay the parts out in the owner, one under another."""
    layout = QVBoxLayout(owner, spacing=3)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        (layout.addLayout if isinstance(part, QLayout) else layout.addWidget)(part)
    return layout


def scrolling(page: QWidget) -> QScrollArea:
    """Return an area that scrolls the page if it is too tall."""
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setWidget(page)
    return area


def qt_image(pixels: Pixels) -> QImage:
    """Return RGB or RGBA pixels as an image of Qt's."""
    height, width, channels = pixels.shape
    content = np.ascontiguousarray(pixels).tobytes()
    kind = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    return QImage(content, width, height, channels * width, kind).copy()


def pixmap(pixels: Pixels) -> QPixmap:
    """Return the pixels ready for the screen."""
    return QPixmap.fromImage(qt_image(pixels))


def tissue_icon(pixels: Pixels) -> QIcon:
    """Return an icon that keeps its colours when selected, where Qt would tint the stain."""
    icon = QIcon(pixmap(pixels))
    icon.addPixmap(pixmap(pixels), QIcon.Mode.Selected)
    return icon
