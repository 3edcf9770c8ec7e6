"""The dock's building blocks."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QLayout, QPushButton, QScrollArea, QVBoxLayout, QWidget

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
        self.setText(text)
        if (style := PROBLEM_STYLE if is_problem else "") != self.styleSheet():
            self.setStyleSheet(style)
        self.setVisible(bool(text))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (TrustError, OSError) as error:
            self.say(explain(error), is_problem=True)


class SnugButton(QPushButton):
    """Asks for no more width than its text, where Qt's asks for 80 px."""

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance(self.text()) + 9, super().sizeHint().height())

    minimumSizeHint = sizeHint


def button(text: str, action: Callable[[], object], tooltip: str = "", *, checkable: bool = False) -> QPushButton:
    made = SnugButton(text, toolTip=tooltip, checkable=checkable, styleSheet=BUTTON_STYLE)
    made.clicked.connect(lambda: action())
    return made


def heading(text: str) -> QLabel:
    return plain_label(text, "font-weight: bold; padding-top: 4px")


def plain_tooltip(text: str) -> str:
    return f"<qt>{html.escape(text)}</qt>"


def row(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout(spacing=3)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def column(owner: QWidget, *parts: QWidget | QLayout) -> QVBoxLayout:
    layout = QVBoxLayout(owner, spacing=3)
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        (layout.addLayout if isinstance(part, QLayout) else layout.addWidget)(part)
    return layout


def scrolling(page: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setWidget(page)
    return area


def pixmap(pixels: Pixels) -> QPixmap:
    height, width, _ = pixels.shape
    content = np.ascontiguousarray(pixels).tobytes()
    return QPixmap.fromImage(QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888).copy())
