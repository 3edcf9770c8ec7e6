"""The slides of the current case, as thumbnails beside the canvas."""

import os
import string
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.slide import Pixels, Slide
from napari_wsi_trust.viewer.canvas.layers import size_within
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.background import Errands
from napari_wsi_trust.viewer.widgets.controls import plain_tooltip, tissue_icon

THUMBNAIL_PX = 56
WIDTH_PX = 68
CAPTION_PX = 22


class Tray(QListWidget):
    """It shows while the case has several slides, and always lights the current one."""

    #: The user wants the slide at this path.
    chosen = Signal(object)

    def __init__(self, stage: Stage) -> None:
        super().__init__(iconSize=QSize(THUMBNAIL_PX, THUMBNAIL_PX), styleSheet="font-size: 8pt")
        self._stage = stage
        self._errands = Errands(self)
        self._reading: list[Future[Pixels]] = []
        self.case_name = ""
        self.slides: list[Path] = []
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setFlow(QListView.Flow.TopToBottom)
        self.setMovement(QListView.Movement.Static)
        self.setWrapping(False)
        self.setFixedWidth(WIDTH_PX)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemSelectionChanged.connect(self._follow_click)
        stage.subject_changed.connect(self._light_current)
        self.hide()

    def show_case(self, name: str, slides: Sequence[Path]) -> None:
        """List these slides, one of which is the current one."""
        self.case_name = name
        resolved = [slide.resolve() for slide in slides]
        if resolved != self.slides:
            self._list(resolved)
        self._light_current()

    def step(self, by: int) -> None:
        """Ask for the next slide of the case, or the one before."""
        if len(self.slides) > 1:
            self.chosen.emit(self.slides[(self.currentRow() + by) % len(self.slides)])

    def _list(self, slides: list[Path]) -> None:
        for future in self._reading:
            future.cancel()
        self.slides = []
        self._reading = []
        self.clear()
        shared = os.path.commonprefix([slide.stem for slide in slides]).rstrip(string.digits)  # noqa: RUF071
        for slide in slides if len(slides) > 1 else []:
            item = QListWidgetItem(slide.stem.removeprefix(shared) or slide.name, self)
            item.setSizeHint(QSize(WIDTH_PX - 4, THUMBNAIL_PX + CAPTION_PX))
            item.setToolTip(plain_tooltip(f"{slide.name}, of the case {self.case_name}. Key S opens the next."))
            self._reading.append(self._errands.start(partial(_thumbnail, slide), partial(self._show_thumbnail, slide)))
        self.slides = slides

    def _show_thumbnail(self, slide: Path, read: Future[Pixels]) -> None:
        if slide in self.slides and self.count():
            with suppress(TrustError, OSError):  # Opening the slide will say what is wrong.
                self.item(self.slides.index(slide)).setIcon(tissue_icon(read.result()))

    def _light_current(self) -> None:
        subject = self._stage.subject
        is_listed = subject is not None and subject.path in self.slides
        self.setVisible(is_listed and len(self.slides) > 1 and self.parent() is not None)
        if subject and is_listed:
            self.setCurrentRow(self.slides.index(subject.path))

    def _follow_click(self) -> None:
        subject = self._stage.subject
        if subject and subject.path in self.slides and self.currentRow() >= 0:
            if self.slides[self.currentRow()] != subject.path:
                self.chosen.emit(self.slides[self.currentRow()])
            self._light_current()  # The slide may have failed to open.


def _thumbnail(path: Path) -> Pixels:
    with Slide(path) as slide:
        return slide.glance(slide.bounds, *size_within(slide.bounds, THUMBNAIL_PX))
