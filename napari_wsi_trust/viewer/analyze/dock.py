"""The Analyze dock."""

from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QEvent
from qtpy.QtGui import QResizeEvent, QShowEvent
from qtpy.QtWidgets import QMainWindow, QProgressBar, QSizePolicy, QTabWidget, QWidget

from napari_wsi_trust.batch.cases import case_of
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.messages import Preload
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.viewer.analyze.challenge import Challenge
from napari_wsi_trust.viewer.analyze.details import Details
from napari_wsi_trust.viewer.analyze.edits import Edits
from napari_wsi_trust.viewer.analyze.exports import Exports
from napari_wsi_trust.viewer.analyze.foci import Foci
from napari_wsi_trust.viewer.analyze.gallery import Gallery
from napari_wsi_trust.viewer.analyze.measure import Measure
from napari_wsi_trust.viewer.analyze.opening import ask_for_slide, bring_back_result, layers_of
from napari_wsi_trust.viewer.analyze.record import Record
from napari_wsi_trust.viewer.analyze.run import Phase, Run
from napari_wsi_trust.viewer.analyze.settings import UNCHOSEN, Settings
from napari_wsi_trust.viewer.analyze.verdict_panel import VerdictPanel
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.napari_tuning import unwrapped
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.bar import ViewBar
from napari_wsi_trust.viewer.docks import PLUGIN
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, menu_button, row, scrolling

OTHER_DOCKS = {"Worklist": "Screen a folder of slides", "Teach": "Paint examples of any tissue, and get areas"}
WIDTH_PX = 350
LEAST_TABS_PX = 120
TABS_STYLE = "QTabBar::tab { font-size: 8pt; padding: 3px 0; min-width: 0 }"


class AnalyzeDock(QWidget):
    """Opens a slide, analyses it, and leads from the model's evidence to the pathologist's own record."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._window: QMainWindow | None = None
        self.message = Notice()
        # Each part hears of a new slide in this order: its review is read, then its verdict, and then both are drawn.
        self.stage = Stage(unwrapped(napari_viewer), self)
        self.edits = Edits(self.stage)
        self.stage.subject_changed.connect(self._bring_back_result)
        self.lens = Lens(self.stage)
        self.overlays = Overlays(self.stage)
        self.run = Run(self.stage, self.overlays)
        self.client = self.run.client
        self.settings = Settings(self.message)
        self._plain_title = self.stage.viewer.title
        self._build_parts()
        self._lay_out()
        self._connect()
        self._bind_keys()
        self._show_subject()
        self.stage.follow_viewer()

    @property
    def result(self) -> Result | None:
        """The current slide's verdict, if it has one."""
        return self.stage.subject.result if self.stage.subject else None

    def open(self, path: Path, result: Result | None = None) -> None:
        """Make a slide or a result file the current slide. Without `result`, its last verdict comes back."""
        with self.message.reporting():
            self.stage.add(layers_of(path, result, self.window()))

    def analyze(self) -> None:
        """Analyse the current slide with the chosen model and organ."""
        self.stage.follow_viewer()
        with self.message.reporting():
            subject = self.stage.subject
            if subject is None:
                raise TrustError("There is no slide to analyse; click Open… first.")
            self._apply_scale(subject)
            self.run.start(subject, self.settings.request())
            self.tools.focus_canvas()

    def stop(self) -> None:
        """End the analysis, and keep the last verdict that it reached."""
        self.run.stop()
        self.message.say("Stopped.")

    def show_credit(self, credit: str) -> None:
        """Say where the current slide is from, until another is opened."""
        self.credit.setText(credit)
        self.credit.setVisible(bool(credit))

    def preload(self) -> None:
        """Load the model, which takes seconds, while the user picks a slide."""
        subject = self.stage.subject
        slide = (subject.path, subject.mpp) if subject and subject.mpp and not subject.result else None
        self.run.preload(Preload(self.settings.model.value, self.settings.device.value, slide))

    def _build_parts(self) -> None:
        stage = self.stage
        self.tools = ViewBar(stage, self.overlays, self.lens, self.message)
        self.maps = self.tools.maps
        self.tray = self.tools.tray
        self.exports = Exports(stage, self.tray, self.settings, self.message)
        self.verdict = VerdictPanel()
        self.details = Details()
        self.foci = Foci(stage, self.lens, self.edits)
        self.gallery = Gallery(stage, self.overlays, self.lens, self.message)
        self.record = Record(stage, self.edits, self.exports.report_case)
        self.measure = Measure(stage, self.lens, self.edits, self.exports, self.message)
        self.challenge = Challenge(stage, self.edits, self.gallery, self.exports, self.message)
        self.open_button = button("Open…", self._ask_for_slide, "A slide, an image or a result file")
        self.export_button = menu_button("Export", self.exports.menu)
        self.undo_button = button("Undo", self.edits.undo, "Take back your last edit of this slide (Ctrl+Z)")
        self.redo_button = button("Redo", self.edits.redo, "Make it again (Ctrl+Shift+Z)")
        self.dock_buttons = [button(name, partial(self._open_dock, name), use) for name, use in OTHER_DOCKS.items()]
        self.analyze_button = button("Analyze", self.analyze)
        self.analyze_button.setStyleSheet("font-weight: bold; padding: 4px 10px")
        self.analyze_button.setMinimumWidth(84)
        self.stop_button = button("Stop", self.stop)
        self.progress = QProgressBar(textVisible=False, maximumHeight=4)
        self.locate_button = button("Locate slide…", self._ask_for_moved_slide)
        self.trouble = Notice()
        self.credit = plain_label(style="font-size: 7pt")
        self.copy_button = button("Save a copy elsewhere…", partial(self.edits.save_copies, self))

    def _lay_out(self) -> None:
        self.evidence = QWidget()
        patches = plain_label("Patches that the model zoomed into (P)", "font-size: 8pt")
        column(self.evidence, self.foci, patches, self.gallery).setStretchFactor(self.foci, 1)
        details = QWidget()
        column(details, self.details)
        self.tabs = QTabWidget(minimumHeight=LEAST_TABS_PX, styleSheet=TABS_STYLE, documentMode=True)
        self.tabs.setUsesScrollButtons(False)
        self.tabs.tabBar().setExpanding(True)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        for name, page in (
            ("Evidence", self.evidence),
            ("Record", self.record),
            ("Measure", self.measure),
            ("Challenge", self.challenge),
            ("Details", details),
            ("Settings", self.settings.page),
        ):
            page.layout().setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(scrolling(page), name)
        files = row(self.open_button, self.export_button, self.undo_button, self.redo_button, *self.dock_buttons)
        running = row(self.settings.task.native, self.analyze_button, self.stop_button)
        running.setStretch(0, 1)
        # What comes and goes lies last, and takes its room from the tab's list.
        notices = self.message, self.locate_button, self.trouble, self.copy_button, self.credit
        layout = column(self, files, running, self.progress, self.verdict, self.tabs, *notices)
        layout.setStretchFactor(self.tabs, 1)
        layout.setContentsMargins(2, 8, 2, 2)
        self.setMinimumWidth(WIDTH_PX)

    def _connect(self) -> None:
        for signal, slot in (
            (self.stage.subject_changed, self._show_subject),
            (self.stage.review_changed, self._follow_review),
            (self.stage.rescaled, self._refresh),
            (self.edits.troubled, self._show_trouble),
            (self.run.changed, self._refresh),
            (self.run.progressed, self._show_progress),
            (self.run.failed, partial(self.message.say, is_problem=True)),
            (self.client.devices_found, self.settings.list_devices),
            (self.settings.changed, self.preload),
            (self.settings.changed, self._refresh),
            (self.settings.scale.native.editingFinished, self._follow_typed_scale),
            (self.verdict.stated_scale_wanted, self._restore_scale),
            (self.tray.chosen, self.open),
            (self.record.term.lineEdit().returnPressed, self.tools.focus_canvas),
            (self.measure.label.lineEdit().returnPressed, self.tools.focus_canvas),
            (self.tools.ruler_wanted, self._draw_ruler),
        ):
            signal.connect(slot)

    def _bind_keys(self) -> None:
        keys = self.stage.keys
        keys.bind({"N": partial(self._step, 1), "Shift+N": partial(self._step, -1)})
        keys.bind({"P": partial(self.gallery.step, 1), "Shift+P": partial(self.gallery.step, -1)})
        keys.bind({"Y": self.foci.confirm.click, "X": self.foci.reject.click, "K": self.challenge.strike_patch.click})
        keys.bind({"Ctrl+Z": self.edits.undo, "Ctrl+Shift+Z": self.edits.redo, "Ctrl+Y": self.edits.redo})

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        window = self.parentWidget() and self.parentWidget().parentWidget()
        if isinstance(window, QMainWindow) and self._window is None:
            self._window = window
            self.tools.lay_around_canvas(window)
            self.stage.panning.watch(window)
            self.stage.keys.attach(window)
            window.installEventFilter(self.edits)

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self.verdict.take_share_of(self.height())

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.run.stop()
            self.client.shut_down()
            self.stage.release()
            self.stage.viewer.title = self._plain_title
        super().changeEvent(event)

    def _follow_review(self) -> None:
        with self.message.reporting():
            self.run.follow_scope(self.settings.model.value, self.settings.device.value)
        self._refresh()

    def _apply_scale(self, subject: Subject) -> None:
        assert subject.slide is not None
        try:
            mpp = subject.slide.mpp(self.settings.typed_scale(subject.mpp))
        except ScaleError:
            self.show_tab(self.settings.page)
            self.settings.scale.native.setFocus()
            raise
        self.settings.show_scale(mpp)
        if mpp != subject.mpp:
            self.stage.set_scale(mpp)

    def _follow_typed_scale(self) -> None:
        if self.settings.scale.native.isModified():
            self._take_scale()

    def _restore_scale(self) -> None:
        self.settings.show_scale(None)
        self._take_scale()

    def _take_scale(self) -> None:
        subject = self.stage.subject
        if subject and subject.slide and not self.run.is_running:
            with self.message.reporting():
                self._apply_scale(subject)
                self.message.say("" if subject.is_result_current else "Click Analyze for a verdict at this scale.")

    def _bring_back_result(self) -> None:
        self.message.say("")
        with self.message.reporting():
            bring_back_result(self.stage)

    def _show_subject(self) -> None:
        subject = self.stage.subject
        self.show_credit("")
        if subject and self.isAncestorOf(self.window().focusWidget()):
            self.tools.focus_canvas()  # Typing must not run on into another slide's record.
        self.stage.viewer.title = f"{subject.path.name} - {self._plain_title}" if subject else self._plain_title
        self.settings.show_scale(subject.mpp if subject else None)
        self._refresh()
        self._show_trouble()
        if not self.message.text():
            self.message.say(self._next_step())
        with self.message.reporting():
            if subject and subject.missing:
                raise TrustError(subject.missing)
            if subject and subject.path not in self.tray.slides:
                case = case_of(subject.path)
                self.tray.show_case(case.name, case.slides)
            if subject and subject.mpp is None:
                self._apply_scale(subject)
        self.preload()

    def _next_step(self) -> str:
        subject = self.stage.subject
        if subject is None:
            return "Open a slide."
        if subject.is_result_current:
            return ""
        return "Choose the organ, then click Analyze." if self.settings.task.value == UNCHOSEN else "Click Analyze."

    def _show_progress(self, update: Update) -> None:
        self.progress.setRange(0, update.total or 1)  # Not Qt's busy bar, which repaints the window all the time.
        self.progress.setValue(update.done)
        self.message.say(f"{update.stage}: {update.done} of {update.total}" if update.total else update.stage)

    def _show_trouble(self) -> None:
        history = self.edits.history
        self.trouble.say(self.edits.problem, is_problem=True)
        self.copy_button.setVisible(bool(self.edits.problem and self.edits.unsaved()))
        self.undo_button.setEnabled(bool(history and history.can_undo))
        self.redo_button.setEnabled(bool(history and history.can_redo))

    def _refresh(self) -> None:
        subject = self.stage.subject
        result = self.result
        is_running = self.run.is_running
        is_missing = bool(subject and subject.missing)
        is_outdated = not (subject and subject.is_result_current) or self.run.phase is Phase.LOOKING
        current = None if is_outdated else result
        self.verdict.show_verdict(subject, self.settings, is_outdated=is_outdated)
        self.verdict.restore_scale.setEnabled(not is_running and not is_missing)
        self.details.set_result(current)
        self.record.offer(current)
        self.foci.refresh()
        for choices in (self.settings.form, self.settings.task):
            choices.enabled = not is_running
        self.analyze_button.setEnabled(not is_running and not is_missing)
        self.stop_button.setEnabled(is_running)
        for exporter in (self.export_button, self.record.report_button):
            exporter.setEnabled(subject is not None and not is_running)
        self.exports.result_entry.setEnabled(current is not None)
        self.locate_button.setVisible(is_missing)
        if not is_running:
            self.progress.reset()

    def show_tab(self, page: QWidget) -> None:
        """Bring one of the tabs to the front."""
        self.tabs.setCurrentWidget(page.parentWidget().parentWidget())

    def _step(self, by: int) -> None:
        """Through the foci or, where there are none, through the patches."""
        self.show_tab(self.evidence)
        (self.foci if self.foci.listed else self.gallery).step(by)

    def _open_dock(self, name: str) -> None:
        frame, _ = self.stage.viewer.window.add_plugin_dock_widget(PLUGIN, name)
        frame.show()
        frame.raise_()

    def _draw_ruler(self) -> None:
        self.show_tab(self.measure)
        self.measure.draw_ruler()

    def _ask_for_slide(self) -> None:
        folder = self.stage.subject.path.parent if self.stage.subject else None
        if path := ask_for_slide(self, "Open a slide or a result", folder):
            self.open(path)

    def _ask_for_moved_slide(self) -> None:
        if path := ask_for_slide(self, "Where is the slide now?", None):
            self.open(path, self.result)
