"""The bar under the canvas, and the placing of all that surrounds the slide."""

from functools import partial
from pathlib import Path

from napari.qt import QtViewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMainWindow, QMenu, QOpenGLWidget, QVBoxLayout, QWidget
from superqt import QFlowLayout

from napari_wsi_trust.viewer.canvas.lens import POWER_AT_1_MPP, Lens
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.captions import Captions
from napari_wsi_trust.viewer.canvas.tools.colour_key import ColourKey
from napari_wsi_trust.viewer.canvas.tools.label import show_label
from napari_wsi_trust.viewer.canvas.tools.map_chooser import MapChooser
from napari_wsi_trust.viewer.canvas.tools.navigator import Navigator
from napari_wsi_trust.viewer.canvas.tools.picture import ask_and_save_picture
from napari_wsi_trust.viewer.canvas.tools.readout import Readout
from napari_wsi_trust.viewer.canvas.tools.second_view import SecondView
from napari_wsi_trust.viewer.canvas.tools.tray import Tray
from napari_wsi_trust.viewer.widgets.charts import RIGHT
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, menu_button, row

POWERS = (2, 4, 10, 20, 40)


class ViewBar(QWidget):
    """What every slide viewer has. It lies outside the docks, so that it serves whichever is in front."""

    ruler_wanted = Signal()

    def __init__(self, stage: Stage, overlays: Overlays, lens: Lens, notice: Notice) -> None:
        super().__init__(styleSheet="QPushButton, QComboBox, OneLine, ColourKey { font-size: 8pt }")
        self._stage = stage
        self._lens = lens
        self._notice = notice
        self._was_hidden = False
        self.canvas: QWidget | None = None
        self.maps = MapChooser(stage, overlays, lens)
        self.readout = Readout(stage, overlays, self.maps)
        self.colour_key = ColourKey(stage, overlays, self.maps)
        self.navigator = Navigator(stage, lens, notice)
        self.captions = Captions(stage, lens)
        self.tray = Tray(stage)
        self.second_view = SecondView(stage, lens)
        self.fit = button("Fit", lens.show_whole_slide, "The whole slide (key 0)")
        self.powers = [
            button(f"{power}x", partial(lens.magnify, power), f"{POWER_AT_1_MPP / power:g} µm/px (key {key})")
            for key, power in enumerate(POWERS, start=1)
        ]
        self.ruler_button = button("Ruler", self.ruler_wanted.emit, "Drag along what you want to measure (key U)")
        self.label_button = button("Label", self._show_label, "Show the slide's label. It is never stored.")
        self.overview_button = button("Overview", self._toggle_overview, "Show or hide it (key O)", checkable=True)
        self.overview_button.setChecked(True)
        self.compare_menu = QMenu(self, aboutToShow=self._list_comparisons)
        self.compare_button = menu_button("Side by side", self.compare_menu, "Two slides, or two magnifications")
        self.picture_button = button("Save picture", self._save_picture, "The view, with a scale bar and a legend")
        self._lay_out()
        self._bind_keys()
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self._enable)
        stage.released.connect(self._leave_window)
        self._enable()

    def lay_around_canvas(self, window: QMainWindow) -> None:
        """Put the tray, the second view and this bar around napari's canvas, and the overview on it."""
        centre = window.centralWidget()
        view = centre.findChild(QtViewer)
        self.canvas = view.findChild(QOpenGLWidget)
        centre.layout().removeWidget(view)
        slides = QHBoxLayout(spacing=3)
        slides.addWidget(self.tray)
        slides.addWidget(view, stretch=1)
        slides.addWidget(self.second_view, stretch=1)
        whole = QVBoxLayout(spacing=0)
        whole.addLayout(slides, stretch=1)
        whole.addWidget(self)
        centre.layout().addLayout(whole)
        for part in (self.captions, self.navigator):
            part.lay_on(self.canvas)
        for watcher in (self._lens, self.readout):
            self.canvas.installEventFilter(watcher)
        self.tray.show_case(self.tray.case_name, self.tray.slides)

    def focus_canvas(self) -> None:
        """Take the keyboard from any text box, which would swallow the keys."""
        if self.canvas:
            self.canvas.setFocus()

    def _leave_window(self) -> None:
        for part in (self, self.tray, self.second_view, self.captions, self.navigator):
            part.setParent(None)

    def _lay_out(self) -> None:
        zooms = QWidget()
        tools = QWidget()
        column(zooms, row(self.fit, *self.powers))
        others = self.ruler_button, self.label_button, self.overview_button, self.compare_button, self.picture_button
        column(tools, row(*others))
        layout = QFlowLayout()  # A narrow canvas gets a second line.
        layout.setContentsMargins(0, 0, 0, 2)
        layout.setHorizontalSpacing(16)
        layout.setVerticalSpacing(2)
        for group in (zooms, self.maps, tools):
            layout.addWidget(group)
        meaning = row(self.colour_key, self.readout)
        meaning.setStretch(1, 1)
        self.readout.setAlignment(RIGHT)
        column(self, meaning, layout).setSpacing(0)

    def _bind_keys(self) -> None:
        keys = self._stage.keys
        keys.bind({str(key): each.click for key, each in enumerate([self.fit, *self.powers])})
        keys.bind({"H": self.maps.toggle_hidden, "M": self.maps.next_kind})
        keys.bind({"U": self.ruler_button.click, "O": self.overview_button.click})
        keys.bind({"S": partial(self.tray.step, 1), "Shift+S": partial(self.tray.step, -1)})
        keys.bind_held("V", self._bare_slide, lambda: self._stage.hide_markings(self._was_hidden))

    def _bare_slide(self) -> None:
        self._was_hidden = self._stage.markings_are_hidden
        self._stage.hide_markings(True)

    def _enable(self) -> None:
        subject = self._stage.subject
        self.setEnabled(subject is not None)
        self.label_button.setEnabled(bool(subject and not subject.missing))
        for needs_scale in (*self.powers, self.ruler_button):
            needs_scale.setEnabled(bool(subject and subject.mpp))

    def _toggle_overview(self) -> None:
        self.navigator.set_wanted(self.overview_button.isChecked())

    def _show_label(self) -> None:
        assert self._stage.subject is not None
        with self._notice.reporting():
            show_label(self._stage.subject, self)

    def _list_comparisons(self) -> None:
        assert self._stage.subject is not None
        self.compare_menu.clear()
        self.compare_menu.addAction("This slide at another magnification", self.second_view.show_same_slide)
        for slide in self.tray.slides:
            if slide != self._stage.subject.path:
                self.compare_menu.addAction(slide.name.replace("&", "&&"), partial(self._compare_with, slide))
        self.compare_menu.addAction("Another slide…", self._ask_for_comparison)

    def _ask_for_comparison(self) -> None:
        assert self._stage.subject is not None
        if path := QFileDialog.getOpenFileName(self, "Show beside it", str(self._stage.subject.path.parent))[0]:
            self._compare_with(Path(path))

    def _compare_with(self, slide: Path) -> None:
        with self._notice.reporting():
            self.second_view.show_slide(slide)

    def _save_picture(self) -> None:
        with self._notice.reporting():
            if path := ask_and_save_picture(self._stage, self._lens.in_view(), self.colour_key, self):
                self._notice.say(f"Wrote {path}")
