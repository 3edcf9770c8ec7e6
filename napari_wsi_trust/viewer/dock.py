"""The Analyze dock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import napari
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QProgressBar, QPushButton, QScrollArea, QVBoxLayout, QWidget

from napari_wsi_trust.annotations.export import export
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.result.store import RESULT_SUFFIX
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.slide.formats import SLIDE_SUFFIXES
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.charts import plain_label
from napari_wsi_trust.viewer.client import WorkerClient
from napari_wsi_trust.viewer.layers import Subject
from napari_wsi_trust.viewer.map_chooser import MapChooser
from napari_wsi_trust.viewer.reader import read, result_on_slide
from napari_wsi_trust.viewer.settings import Settings
from napari_wsi_trust.viewer.stage import Stage
from napari_wsi_trust.viewer.verdict_panel import VerdictPanel

FILE_FILTER = f"Slides and results ({' '.join(f'*{s}' for s in (*SLIDE_SUFFIXES, RESULT_SUFFIX))});;All files (*)"
PROBLEM_STYLE = "background: rgb(150, 40, 40); color: white; padding: 4px"
WIDTH_PX = 370


class AnalyzeDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.stage, self.client, self.settings = Stage(napari_viewer, self), WorkerClient(self), Settings()
        self.verdict, self.map_chooser = VerdictPanel(), MapChooser(self.stage)
        self.progress, self.message = QProgressBar(), plain_label()
        self.open_button, self.analyze_button, self.stop_button, self.export_button, self.locate_button = (
            QPushButton(text) for text in ("Open slide…", "Analyze", "Stop", "Export…", "Locate slide…")
        )
        #: The slide being analysed, and whether this run has given it a result yet.
        self._running: Subject | None = None
        self._is_fresh = False
        self._lay_out()
        for signal, slot in (
            (self.open_button.clicked, self._ask_for_slide),
            (self.locate_button.clicked, self._ask_for_moved_slide),
            (self.settings.browse.native.clicked, self._ask_for_model),
            (self.settings.scale.native.editingFinished, self._scale_typed),
            (self.analyze_button.clicked, self.analyze),
            (self.stop_button.clicked, self.stop),
            (self.export_button.clicked, self._ask_for_export_folder),
            (self.stage.subject_changed, self._show_subject),
            (self.client.devices_found, self.settings.list_devices),
            (self.client.updated, self._show_update),
            (self.client.failed, self._show_failure),
        ):
            signal.connect(slot)
        self._show_subject()
        self.stage.follow_viewer()
        self.client.start()  # Importing torch takes seconds, which pass while the user picks a slide.

    def _lay_out(self) -> None:
        buttons = QHBoxLayout()
        for button in (self.analyze_button, self.stop_button, self.export_button):
            buttons.addWidget(button)
        self.analyze_button.setStyleSheet("font-weight: bold")
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 4, 0)
        column.addWidget(self.verdict)
        column.addStretch()
        scroll = QScrollArea(widgetResizable=True)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll.setFrameShape(QScrollArea.Shape.NoFrame)
        scroll.setWidget(page)
        layout = QVBoxLayout(self)
        layout.setSpacing(4)
        layout.addWidget(self.open_button)
        layout.addWidget(self.settings.form.native)
        layout.addLayout(buttons)
        for widget in (self.progress, self.message, self.locate_button):
            layout.addWidget(widget)
        layout.addWidget(scroll, stretch=1)
        layout.addWidget(self.map_chooser)
        self.setMinimumWidth(WIDTH_PX)

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._end_run()
            self.client.shut_down()
            self.stage.release()
        super().changeEvent(event)

    @property
    def result(self) -> Result | None:
        return self.stage.subject.result if self.stage.subject else None

    def open(self, path: Path) -> None:
        with self._reporting():
            self.stage.add(read(path))

    def analyze(self) -> None:
        self.stage.follow_viewer()
        with self._reporting():
            subject = self.stage.subject
            if subject is None:
                raise TrustError("There is no slide to analyse; click Open slide… first.")
            self.client.run(self.settings.job(subject.path, self._apply_scale(subject)))
            self._running, self._is_fresh = subject, False
            self._show_update(Update("Loading the model"))

    def stop(self) -> None:
        self._end_run()
        self._say("Stopped.")

    def _end_run(self) -> None:
        """Keep the last verdict that was reached, with the overlays that belong to it."""
        self.client.stop()
        subject, self._running = self._running, None
        if subject and subject.result:
            subject.result = subject.result.stopped()
        if subject and subject is self.stage.subject:
            self.stage.draw(subject.result)
        self._refresh()

    def _apply_scale(self, subject: Subject) -> float:
        typed = self.settings.typed_scale(subject.mpp)
        if typed is None or typed != subject.mpp:
            with Slide(subject.path) as slide:
                typed = slide.mpp(typed)
            self.stage.set_scale(typed)
        self.settings.show_scale(typed)
        return typed

    def _scale_typed(self) -> None:
        subject = self.stage.subject
        if subject and not subject.missing and not self._running and self.settings.scale.native.isModified():
            with self._reporting():
                self._apply_scale(subject)
                self._say("")

    def _show_subject(self) -> None:
        self._end_run()
        subject = self.stage.subject
        self.settings.show_scale(subject.mpp if subject else None)
        self._say("" if subject else "Open a slide, then click Analyze.")
        if subject and subject.result and not subject.result.task_was_guessed:
            self.settings.choose_task(subject.result.task)
        if subject and subject.missing:
            self._say(subject.missing, is_problem=True)
        elif subject and subject.mpp is None:
            with self._reporting():
                self._apply_scale(subject)
            self.settings.scale.native.setFocus()

    def _show_update(self, update: Update) -> None:
        self.stage.follow_viewer()
        if self._running is None:
            return
        if isinstance(update.findings, Result):
            self._running.result, self._is_fresh = update.findings, True
        if not self.client.is_busy:
            self._end_run()
            self._say("")
            return
        if update.findings:
            self.stage.draw(update.findings, gradually=True)
        self.progress.setRange(0, update.total)
        self.progress.setValue(update.done)
        self._say(update.stage + f": {update.done} of {update.total}" * bool(update.total))
        self._refresh()

    def _show_failure(self, reason: str) -> None:
        self._end_run()
        self._say(reason, is_problem=True)

    def _refresh(self) -> None:
        is_running = self._running is not None
        is_missing = bool(self.stage.subject and self.stage.subject.missing)
        # An earlier result is kept until a new one exists, but not shown beside the new overlays.
        self.verdict.set_result(None if is_running and not self._is_fresh else self.result)
        self.settings.form.enabled = not is_running
        self.analyze_button.setEnabled(not is_running and not is_missing)
        self.stop_button.setEnabled(is_running)
        self.export_button.setEnabled(not is_running and self.result is not None)
        self.progress.setVisible(is_running)
        self.locate_button.setVisible(is_missing)

    def _say(self, text: str, *, is_problem: bool = False) -> None:
        self.message.setText(text)
        self.message.setStyleSheet(PROBLEM_STYLE if is_problem else "")
        self.message.setVisible(bool(text))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (TrustError, OSError) as error:
            self._say(explain(error), is_problem=True)

    def _slide_folder(self) -> str:
        return str(self.stage.subject.path.parent) if self.stage.subject else ""

    def _ask_for_slide(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a slide or a result", self._slide_folder(), FILE_FILTER)[0]:
            self.open(Path(path))

    def _ask_for_moved_slide(self) -> None:
        path = QFileDialog.getOpenFileName(self, "Where is the slide now?", "", FILE_FILTER)[0]
        if path and self.result:
            with self._reporting():
                layers = result_on_slide(self.result, Path(path))
                self.stage.remove_slide()
                self.stage.add(layers)

    def _ask_for_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            with self._reporting():
                self.settings.add_model(Path(folder))

    def _ask_for_export_folder(self) -> None:
        folder = QFileDialog.getExistingDirectory(self, "Export the result and its GeoJSON to", self._slide_folder())
        if folder and self.result:
            with self._reporting():
                result_path, geojson_path = export(self.result, Path(folder))
                self._say(f"Wrote {result_path.name} and {geojson_path.name} in {folder}")
