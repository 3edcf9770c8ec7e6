"""The Analyze dock."""

import gc
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QEvent
from qtpy.QtGui import QKeySequence, QShowEvent
from qtpy.QtWidgets import QFileDialog, QProgressBar, QPushButton, QShortcut, QSizePolicy, QTabWidget, QWidget

from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.messages import Preload
from napari_wsi_trust.result.store import RESULT_SUFFIX
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.slide.readers.formats import SLIDE_SUFFIXES
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.analyze.annotation_files import AnnotationFiles
from napari_wsi_trust.viewer.analyze.challenge import Challenge
from napari_wsi_trust.viewer.analyze.figures import Figures
from napari_wsi_trust.viewer.analyze.gallery import Gallery
from napari_wsi_trust.viewer.analyze.map_chooser import MapChooser
from napari_wsi_trust.viewer.analyze.record import Record
from napari_wsi_trust.viewer.analyze.settings import GUESS, Settings
from napari_wsi_trust.viewer.analyze.verdict_panel import VerdictPanel
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.napari_tuning import unwrapped
from napari_wsi_trust.viewer.canvas.readout import Readout
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.view_tools import ViewTools
from napari_wsi_trust.viewer.client import WorkerClient
from napari_wsi_trust.viewer.reader import read, result_on_slide
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, row, scrolling

FILE_FILTER = f"Slides and results ({' '.join(f'*{s}' for s in (*SLIDE_SUFFIXES, RESULT_SUFFIX))});;All files (*)"
STARTER_CAVEAT = (
    "The starter learnt from small public tiles and is not validated on whole slides. "
    "Only colon was tested on another lab's tissue."
)
WIDTH_PX = 400
LEAST_TABS_PX = 215


class AnalyzeDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        #: The slide being analysed, and whether this run has given it a result yet.
        self._running: Subject | None = None
        self._is_fresh = False
        self._shortcuts: list[QShortcut] = []
        self.stage = Stage(unwrapped(napari_viewer), self)
        self.client = WorkerClient(self)
        self.settings = Settings()
        self.stage.subject_changed.connect(self._show_subject)  # First, so that it clears no part's message.
        self._build_parts()
        self._lay_out()
        for signal, slot in (
            (self.settings.browse.native.clicked, self._ask_for_model),
            (self.settings.scale.native.editingFinished, self._scale_typed),
            (self.settings.model.native.activated, self.preload),
            (self.settings.device.native.activated, self.preload),
            (self.settings.model.native.currentIndexChanged, self._refresh),
            (self.challenge.scope_changed, self._analyze_again),
            (self.stage.rescaled, self._refresh),
            (self.stage.pacer.finished, self._end_if_drawn),
            (self.client.devices_found, self.settings.list_devices),
            (self.client.updated, self._show_update),
            (self.client.failed, self._show_failure),
        ):
            signal.connect(slot)
        self._show_subject()
        self.stage.follow_viewer()

    def preload(self) -> None:
        """Loading takes seconds, which pass while the user picks a slide."""
        subject = self.stage.subject
        slide = (subject.path, subject.mpp) if subject and subject.mpp and not subject.result else None
        self.client.preload(Preload(self.settings.model.value, self.settings.device.value, slide))

    def _build_parts(self) -> None:
        stage = self.stage
        self.lens = Lens(self.stage)
        self.message = Notice()
        self.files = AnnotationFiles(stage, self.settings, self.message)
        self.verdict = VerdictPanel()
        self.figures = Figures()
        self.map_chooser = MapChooser(stage, self.lens)
        self.readout = Readout(stage, self.map_chooser)
        self.gallery = Gallery(stage, self.lens, self.message)
        self.challenge = Challenge(stage, self.gallery, self.files, self.message)
        self.record = Record(stage, self.lens, self.files, self.message)
        self.tools = ViewTools(stage, self.lens, self.message)
        self.open_button = button("Open slide…", self._ask_for_slide)
        self.locate_button = button("Locate slide…", self._ask_for_moved_slide)
        self.analyze_button = button("Analyze", self.analyze)
        self.stop_button = button("Stop", self.stop)
        self.analyze_button.setStyleSheet("font-weight: bold")
        self.export_button = QPushButton("Export")
        self.export_button.setMenu(self.files.export_menu)
        self.caveat = plain_label(STARTER_CAVEAT, "font-size: 8pt")
        self.caveat.setToolTip("No other task can be supported. For research use only.")
        self.progress = QProgressBar(textVisible=False, maximumHeight=8)

    def _lay_out(self) -> None:
        inspect = QWidget()
        self.settings_page = QWidget()
        page = QWidget()
        column(inspect, self.map_chooser, self.gallery).setStretchFactor(self.gallery, 1)
        column(self.settings_page, self.settings.form.native, self.settings.uncropped.native).addStretch()
        self.tabs = QTabWidget(minimumHeight=LEAST_TABS_PX, styleSheet="QTabBar::tab { padding: 3px 6px }")
        for name, tab in (
            ("Inspect", inspect),
            ("Challenge", self.challenge),
            ("Record", self.record),
            ("Figures", self.figures),
            ("Settings", self.settings_page),
        ):
            tab.layout().setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(scrolling(tab), name)
        for filling in (self.tabs, self.gallery):
            filling.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        column(page, self.verdict, self.tabs).setStretchFactor(self.tabs, 1)
        run = row(self.settings.task.native, self.analyze_button, self.stop_button)
        run.setStretch(0, 1)
        self.body = scrolling(page)
        layout = column(self, row(self.open_button, self.locate_button, self.export_button), run)
        for widget in (self.caveat, self.progress, self.message, self.body, self.tools):
            layout.addWidget(widget, stretch=int(widget is self.body))
        layout.setContentsMargins(4, 8, 4, 2)
        self.setMinimumWidth(WIDTH_PX)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        window = self.parentWidget() and self.parentWidget().parentWidget()
        if window and not self._shortcuts:
            self.tools.navigator.lay_on(window.centralWidget())
            self.stage.panning.watch(window)
            self._bind_keys(window)

    def _bind_keys(self, window: QWidget) -> None:
        """As Qt's shortcuts, which work wherever the focus is and leave typing alone. napari's do neither."""
        zooms = {str(key): each.click for key, each in enumerate([self.tools.fit, *self.tools.powers])}
        for key, action in (
            zooms
            | {
                "H": self.map_chooser.toggle_hidden,
                "M": self.map_chooser.next_kind,
                "N": partial(self.gallery.step, 1),
                "Shift+N": partial(self.gallery.step, -1),
                "K": self.challenge.strike_patch.click,
                "U": self.tools.ruler_button.click,
                "O": self.tools.overview_button.click,
            }
        ).items():
            self._shortcuts.append(QShortcut(QKeySequence(key), window, action))
        self._refresh()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._end_run()
            self.client.shut_down()
            self.stage.release()
            self.readout.write("")
            for on_window in (self.tools.navigator, *self._shortcuts):
                on_window.setParent(None)
        super().changeEvent(event)

    @property
    def result(self) -> Result | None:
        return self.stage.subject.result if self.stage.subject else None

    def open(self, path: Path) -> None:
        with self.message.reporting():
            self.stage.add(read(path))

    def analyze(self) -> None:
        self.stage.follow_viewer()
        with self.message.reporting():
            subject = self.stage.subject
            if subject is None:
                raise TrustError("There is no slide to analyse; click Open slide… first.")
            self.client.run(self.settings.job(subject.path, self._apply_scale(subject), subject.scope))
            self._running = subject
            self._is_fresh = False
            self.stage.pacer.cancel()
            gc.freeze()  # Searching all of napari's objects for garbage takes a fifth of a second.
            self._show_update(Update("Analysing again" if subject.result else "Loading the model"))
            self._refresh()

    def _analyze_again(self) -> None:
        if self.result and not self._running and self.result.model != self.settings.model.value.resolve().name:
            advice = f"This verdict is from the model {self.result.model}; choose a model in Settings, then Analyze."
            self.message.say(advice, is_problem=True)
            self._refresh()
        elif self.result or self._running:
            self.analyze()

    def stop(self) -> None:
        self._end_run()
        self.message.say("Stopped.")

    def _end_run(self) -> None:
        """Keep the last verdict that was reached, with the overlays that belong to it."""
        self.client.stop()
        subject = self._running
        self._running = None
        if subject:
            gc.unfreeze()
        if subject and subject.result:
            subject.result = subject.result.stopped()
        self._refresh()
        if subject and subject is self.stage.subject:
            self.stage.draw(subject.result)

    def _apply_scale(self, subject: Subject) -> float:
        try:
            typed = self.settings.typed_scale(subject.mpp)
            if typed is None or typed != subject.mpp:
                with Slide(subject.path) as slide:
                    typed = slide.mpp(typed)
                self.stage.set_scale(typed)
        except ScaleError:
            self.tabs.setCurrentIndex(self.tabs.count() - 1)
            self.settings.scale.native.setFocus()
            raise
        self.settings.show_scale(typed)
        return typed

    def _scale_typed(self) -> None:
        subject = self.stage.subject
        if subject and not subject.missing and not self._running and self.settings.scale.native.isModified():
            with self.message.reporting():
                self._apply_scale(subject)
                self.message.say("")

    def _show_subject(self) -> None:
        self._end_run()
        subject = self.stage.subject
        self.settings.show_scale(subject.mpp if subject else None)
        self.message.say(
            "Open a slide." if not subject else "" if subject.result else "Choose the organ, then click Analyze."
        )
        if subject and subject.result:
            self.settings.choose_task(GUESS if subject.result.task_was_guessed else subject.result.task)
        if subject and subject.missing:
            self.message.say(subject.missing, is_problem=True)
        elif subject and subject.mpp is None:
            with self.message.reporting():
                self._apply_scale(subject)
        self.preload()

    def _show_update(self, update: Update) -> None:
        self.stage.follow_viewer()
        if self._running is None:
            return
        if isinstance(update.findings, Result):
            self._running.result = update.findings
            self._is_fresh = True
            self._refresh()
        if update.findings:
            self.stage.draw_gradually(update.findings, is_final=not self.client.is_busy)
        self.progress.setRange(0, update.total or 1)  # Not Qt's busy bar, which repaints the window all the time.
        self.progress.setValue(update.done)
        stage = update.stage if self.client.is_busy else "Drawing the maps"
        self.message.say(stage + f": {update.done} of {update.total}" * bool(update.total))

    def _end_if_drawn(self) -> None:
        if self._running and not self.client.is_busy:
            self._end_run()
            self.message.say("")

    def _show_failure(self, reason: str) -> None:
        self._end_run()
        self.message.say(reason, is_problem=True)

    def _refresh(self) -> None:
        is_running = self._running is not None
        subject = self.stage.subject
        result = self.result
        is_missing = bool(subject and subject.missing)
        has_changed = subject and result and (subject.scope, subject.mpp) != (result.slide.scope, result.slide.mpp)
        is_outdated = bool(has_changed) or (is_running and not self._is_fresh)
        self.verdict.set_result(result, is_outdated=is_outdated)
        is_starters = result is not None and result.model == STARTER_MODEL.name
        self.caveat.setVisible(is_starters or self.settings.model.value == STARTER_MODEL)
        self.figures.set_result(None if is_outdated else result)
        self.record.offer(None if is_outdated else result)
        self.settings.form.enabled = self.settings.task.enabled = not is_running
        for shortcut in self._shortcuts:
            shortcut.setEnabled(subject is not None)
        self.analyze_button.setEnabled(not is_running and not is_missing)
        self.stop_button.setEnabled(is_running)
        self.export_button.setEnabled(not is_running and result is not None and not is_outdated)
        self.progress.setVisible(is_running)
        self.locate_button.setVisible(is_missing)

    def _slide_folder(self) -> str:
        return str(self.stage.subject.path.parent) if self.stage.subject else ""

    def _ask_for_slide(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a slide or a result", self._slide_folder(), FILE_FILTER)[0]:
            self.open(Path(path))

    def _ask_for_moved_slide(self) -> None:
        path = QFileDialog.getOpenFileName(self, "Where is the slide now?", "", FILE_FILTER)[0]
        if path and self.result:
            with self.message.reporting():
                layers = result_on_slide(self.result, Path(path))
                self.stage.remove_slide()
                self.stage.add(layers)

    def _ask_for_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            with self.message.reporting():
                self.settings.add_model(Path(folder))
                self.preload()
