"""The Train dock: a new model from the user's regions, their reviews or a cohort sheet."""

import itertools
import re
import time
from pathlib import Path

import napari
from qtpy.QtCore import Qt, QTemporaryDir, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QMainWindow,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.viewer.train.sheet import write_cohort
from napari_wsi_trust.viewer.train.table import ReviewTable
from napari_wsi_trust.viewer.widgets.command_dock import CommandDock, frame_of
from napari_wsi_trust.viewer.widgets.controls import button, column, row

REGIONS, SLIDES, SHEET = range(3)
SOURCES = {
    "the regions I drew": "Draw regions of at least two terms in the Analyze dock. Tick the slides to learn from.",
    "my terms for whole slides": "Record a term for each slide in the Analyze dock. Tick the slides to learn from.",
    "a cohort sheet": "Choose a CSV or xlsx sheet with the columns slide, task and term.",
}


class TrainingDock(CommandDock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.source = QComboBox()
        self.models = QComboBox()
        self.table = ReviewTable()
        self.sheet = QLineEdit()
        self.task = QLineEdit(placeholderText="such as skin")
        self.negative = QLineEdit(placeholderText="besides benign, normal, negative")
        self.log = QPlainTextEdit(readOnly=True, placeholderText="Progress, then how the model did on held-out cases")
        self.card = QTextEdit(readOnly=True)
        self.sheet_button = button("Choose sheet…", self._ask_for_sheet)
        self.train_button = button("Train", self.train)
        self.use_button = button("Use", self._use_and_show, "Make it the Analyze dock's model.")
        self.card_button = button("Evaluation…", self._show_card, "The model's card, with its held-out figures.")
        self._form = QWidget()
        self._scratch = QTemporaryDir()
        self._out = Path()
        self._summary = list[str]()
        # Not Qt's busy bar: without a graphics card, its animation takes processor time from the training.
        self._clock = QTimer(self, interval=1000, timeout=self._show_time)
        self._started = 0.0
        self.source.addItems(list(SOURCES))
        self._lay_out()
        self.source.currentIndexChanged.connect(self._show_source)
        self.reviews_changed.connect(self._list_reviews)
        self._list_models()
        self._show_source()

    def _lay_out(self) -> None:
        self.task.setToolTip("The organ or question. For a sheet, it holds for rows that name none.")
        self.negative.setToolTip("A term that means nothing was found. It is held to stricter rules.")
        self.train_button.setStyleSheet("font-weight: bold")
        self.models.setToolTip("The models trained here, newest first.")
        self.models.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        form = QFormLayout(self._form)
        form.setContentsMargins(0, 0, 0, 0)
        for label, field in (("Learn from", self.source), ("Task", self.task), ("Negative term", self.negative)):
            form.addRow(label, field)
        form.addRow(self.sheet_button, self.sheet)
        running = row(self.train_button, self.stop_button)
        using = row(self.models, self.use_button, self.card_button)
        using.setStretch(0, 1)
        layout = column(self, self._form, self.table, running, self.progress, self.message, self.log, using)
        layout.setContentsMargins(4, 2, 4, 2)

    def place(self, window: QMainWindow, frame: QDockWidget) -> None:
        window.tabifyDockWidget(frame_of(self.analyze_dock()), frame)
        frame.show()
        frame.raise_()

    def refresh(self) -> None:
        super().refresh()
        if not self.is_running:
            self._clock.stop()
        for widget in (self._form, self.table, self.train_button):
            widget.setEnabled(not self.is_running)
        for widget in (self.models, self.use_button, self.card_button):
            widget.setEnabled(self.models.count() > 0)

    def train(self) -> None:
        if self.is_running:
            return
        with self.message.reporting():
            task = self.task.text().strip()
            negative = self.negative.text().strip()
            sheet = self._chosen_sheet() if self.source.currentIndex() == SHEET else self._sheet_of_reviews(task)
            self._out = _free_model_folder(task or sheet.stem)
            self._summary = []
            named = {"out": self._out, "task": task, "negative": negative}
            named["device"] = self.analyze_dock().settings.device.value
            self.log.clear()
            self.progress.setRange(0, 1)
            self.progress.setValue(0)
            self._started = time.monotonic()
            self._show_time()
            self._clock.start()
            self.message.say("Checking the slides")
            self.run(["train", sheet, *(f"--{name}={value}" for name, value in named.items() if value)])

    def take_line(self, line: str, *, is_output: bool) -> None:
        if is_output:
            self._summary.append(line)
            return
        self.log.appendPlainText(line)
        self.message.say(line)
        if fold := re.search(r"fold (\d+) of (\d+)", line):
            self.progress.setRange(0, int(fold[2]) + 1)  # The last fit is to all patients.
            self.progress.setValue(int(fold[1]) - 1)

    def take_end(self, exit_code: int | None) -> None:
        if exit_code is None:
            raise TrustError("The training process ended, perhaps for lack of memory; click Train to go on.")
        if exit_code:
            raise TrustError("No model was trained; mend what is listed below, and click Train again.")
        self.log.setPlainText("\n".join(self._summary))
        self._list_models()
        self._use()

    def _show_time(self) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        self.progress.setFormat(f"{minutes} min {seconds} s so far")

    def _chosen_sheet(self) -> Path:
        if not self.sheet.text().strip():
            raise TrustError("There is no sheet to learn from; click Choose sheet… first.")
        return Path(self.sheet.text().strip()).resolve()

    def _sheet_of_reviews(self, task: str) -> Path:
        self._list_reviews()
        if not self.table.ticked():
            raise TrustError(f"There is nothing to learn from. {SOURCES[self.source.currentText()]}")
        if not task:
            raise TrustError("The task has no name; type one, such as skin.")
        folder = Path(self._scratch.path())
        from_regions = self.source.currentIndex() == REGIONS
        return write_cohort(self.table.ticked(), self.table.patients, task, folder, from_regions=from_regions)

    def _show_source(self) -> None:
        is_sheet = self.source.currentIndex() == SHEET
        self.table.setVisible(not is_sheet)
        self.sheet.setVisible(is_sheet)
        self.sheet_button.setVisible(is_sheet)
        self.message.say(SOURCES[self.source.currentText()])
        self._list_reviews()
        self.refresh()

    def _list_reviews(self) -> None:
        with self.message.reporting():
            self.table.fill(from_regions=self.source.currentIndex() == REGIONS)

    def _list_models(self) -> None:
        self.models.clear()
        folders = sorted(_models_folder().glob("[!.]*/"), key=lambda folder: folder.stat().st_mtime, reverse=True)
        self.models.addItems([folder.name for folder in folders])

    def _use(self) -> None:
        folder = _models_folder() / self.models.currentText()
        settings = self.analyze_dock().settings
        settings.add_model(folder)
        if len(tasks := read_config(folder).tasks) == 1:
            settings.choose_task(tasks[0].name)
        self.message.say(f"The Analyze dock now uses the model {folder.name}.")

    def _use_and_show(self) -> None:
        with self.message.reporting():
            self._use()
            if frame := frame_of(self.analyze_dock()):
                frame.raise_()

    def _show_card(self) -> None:
        with self.message.reporting():
            folder = _models_folder() / self.models.currentText()
            self.card.setMarkdown((folder / "README.md").read_text(encoding="utf-8"))
            self.card.setParent(self, Qt.WindowType.Dialog)
            self.card.setWindowTitle(str(folder))
            self.card.resize(820, 620)
            self.card.show()

    def _ask_for_sheet(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a cohort sheet", "", "Sheets (*.csv *.tsv *.xlsx)")[0]:
            self.sheet.setText(path)


def _models_folder() -> Path:
    return data_folder() / "models"


def _free_model_folder(name: str) -> Path:
    stem = re.sub(r"\W+", "-", name).strip("-")[:40] or "model"
    folders = (_models_folder() / f"{stem}-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
