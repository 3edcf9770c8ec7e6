"""The Worklist dock: a folder analysed in the background, and stepped through by need for review."""

import json
from pathlib import Path

import napari
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QDockWidget, QFileDialog, QLineEdit, QMainWindow, QShortcut

from napari_wsi_trust.errors import ScaleError
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.viewer.reader import read
from napari_wsi_trust.viewer.widgets.command_dock import CommandDock
from napari_wsi_trust.viewer.widgets.controls import button, column, row
from napari_wsi_trust.viewer.worklist.cases import FAILED, WAITING, Case, Choices, Worklist
from napari_wsi_trust.viewer.worklist.table import CaseTable

# Windows allows a command line 32,767 characters.
SLIDES_A_COMMAND = 100
HEIGHT_PX = 210


class WorklistDock(CommandDock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.worklist: Worklist | None = None
        self.table = CaseTable()
        self.scale = QLineEdit(placeholderText="µm/px")
        self.folder_button = button("Choose folder…", self._ask_for_folder)
        self.analyze_button = button("Analyze all", self.analyze_all, "With the Analyze dock's model, task and look.")
        self.previous_button = button("Previous", lambda: self._step(-1), "Key: Page Up")
        self.next_button = button("Next", lambda: self._step(1), "Key: Page Down")
        self.export_button = button("Export table…", self._ask_for_table_file)
        self._shown: Case | None = None
        #: The slides still to analyse, and how many of them the running command was given.
        self._queue: list[Case] = []
        self._given = 0
        self._last_error = ""
        self._lay_out()
        self.table.clicked.connect(lambda cell: self._open(self.table.cases()[cell.row()]))
        QShortcut(QKeySequence("PgUp"), self, self.previous_button.click)
        QShortcut(QKeySequence("PgDown"), self, self.next_button.click)
        self.reviews_changed.connect(self.refresh)
        self.message.say("Choose the model and task in the Analyze dock, then a folder of slides here.")
        self.refresh()

    def _lay_out(self) -> None:
        self.scale.setToolTip("Leave it empty unless the images state no scale: it holds for all of the folder.")
        self.analyze_button.setStyleSheet("font-weight: bold")
        self.progress.setFixedWidth(140)
        running = self.folder_button, self.scale, self.analyze_button, self.stop_button
        buttons = row(*running, self.previous_button, self.next_button, self.export_button)
        column(self, buttons, row(self.message, self.progress), self.table).setStretchFactor(self.table, 1)

    def place(self, window: QMainWindow, frame: QDockWidget) -> None:
        window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, frame)
        window.resizeDocks([frame], [HEIGHT_PX], Qt.Orientation.Vertical)

    def refresh(self) -> None:
        super().refresh()
        has_list = self.worklist is not None
        for widget in (self.folder_button, self.scale):
            widget.setEnabled(not self.is_running)
        self.analyze_button.setEnabled(has_list and not self.is_running)
        for widget in (self.previous_button, self.next_button, self.export_button):
            widget.setEnabled(has_list)
        if self.worklist:
            self.table.fill(self.worklist, self._shown)

    def choose(self, folder: Path) -> None:
        with self.message.reporting():
            self._list(folder)

    def analyze_all(self) -> None:
        if self.worklist is None or self.is_running:
            return
        with self.message.reporting():
            # Those that failed go last, so that one which ends the process cannot hold up the rest.
            failed = {case.path for case in self.worklist.cases if case.status == FAILED}
            waiting = [case for case in self._list(self.worklist.folder).cases if case.status == WAITING]
            self._queue = sorted(waiting, key=lambda case: case.path in failed)
            self.progress.setRange(0, len(waiting))
            self.progress.setValue(0)
            self._go_on()

    def take_line(self, line: str, *, is_output: bool) -> None:
        if not is_output:
            self._last_error = line
            return
        summary = json.loads(line)
        # A DICOM folder may hold other inputs, which get lines too.
        if self.worklist and self._given and Path(summary["path"]) == self._queue[0].path.resolve():
            self._given -= 1
            self.progress.setValue(self.progress.value() + 1)
            self.worklist.record(self._queue.pop(0), summary)
            self._say_state()
            self.refresh()

    def take_end(self, exit_code: int | None) -> None:
        if not self._given:
            self._go_on()
        elif self.worklist:
            reason = self._last_error if exit_code == 1 else "The analysis process ended, perhaps for lack of memory."
            self.worklist.fail(self._queue[0], reason)
            self.message.say(f"{reason} Click Analyze all to go on.", is_problem=True)

    def _list(self, folder: Path) -> Worklist:
        settings = self.analyze_dock().settings
        model = settings.model.value
        task = settings.task.value or None
        effort = Effort(settings.effort.value)
        self.worklist = Worklist(folder, Choices(model=model, task=task, effort=effort, mpp=self._typed_mpp()))
        shown_path = self._shown.path if self._shown else None
        self._shown = next((case for case in self.worklist.cases if case.path == shown_path), None)
        self._say_state()
        self.refresh()
        return self.worklist

    def _typed_mpp(self) -> float | None:
        text = self.scale.text().strip()
        try:
            return float(text.replace(",", ".")) if text else None
        except ValueError:
            raise ScaleError(f"{text!r} is not a scale; enter a number such as 0.5, or nothing.") from None

    def _go_on(self) -> None:
        if self.worklist and self._queue:
            paths = [case.path for case in self._queue[:SLIDES_A_COMMAND]]
            self._given = len(paths)
            device = self.analyze_dock().settings.device.value
            options = ["--json", f"--out={self.worklist.results}", f"--device={device}"]
            self.run(["analyze", *options, *self.worklist.choices.arguments(), *paths])

    def _say_state(self) -> None:
        assert self.worklist
        statuses = [case.status for case in self.worklist.cases]
        choices = self.worklist.choices
        failed = statuses.count(FAILED)
        counts = f"{len(statuses) - statuses.count(WAITING) - failed} of {len(statuses)} analysed"
        made_by = f"Model {choices.model.name}, task {choices.task or 'guessed'}"
        self.message.say(f"{self.worklist.folder.name}: {counts}{f', {failed} failed' * bool(failed)}. {made_by}.")

    def _step(self, step: int) -> None:
        cases = self.table.cases()
        index = cases.index(self._shown) + step if self._shown in cases else 0
        if 0 <= index < len(cases):
            self._open(cases[index])

    def _open(self, case: Case) -> None:
        """In place of the list's slide that is open, so that slides do not pile up."""
        assert self.worklist
        dock = self.analyze_dock()
        if dock.stage.subject and self.worklist.holds(dock.stage.subject.path):
            dock.stage.remove_slide()
        self._shown = case
        self._say_state()
        with self.message.reporting():
            dock.stage.add(read(self.worklist.file_to_open(case)))
        self.refresh()

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder of slides"):
            self.choose(Path(folder))

    def _ask_for_table_file(self) -> None:
        path = QFileDialog.getSaveFileName(self, "Export the table", "worklist.csv", "CSV (*.csv)")[0]
        if path and self.worklist:
            with self.message.reporting():
                self.worklist.write_table(self.table.cases(), Path(path))
                self.message.say(f"Wrote {path}")
            self.refresh()
