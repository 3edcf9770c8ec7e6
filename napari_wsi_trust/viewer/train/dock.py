"""The Train dock: a new model from the user's regions, their terms or a cohort sheet."""

import itertools
import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import napari
from qtpy.QtCore import Qt, QTemporaryDir, QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QPlainTextEdit, QTextEdit, QWidget

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.training.progress import Count, Record
from napari_wsi_trust.viewer.docks import frame_of
from napari_wsi_trust.viewer.train.sheet import terms_in_sheet, write_cohort
from napari_wsi_trust.viewer.train.table import NegativeTicks, ReviewTable
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.command_dock import CommandDock
from napari_wsi_trust.viewer.widgets.controls import button, column, row

TICKS_PX = 76


class Source(StrEnum):
    """What a model learns from."""

    REGIONS = "the regions I drew"
    SLIDES = "my terms for whole slides"
    SHEET = "a cohort sheet"


ADVICE = {
    Source.REGIONS: "Draw regions of at least two terms in the Analyze tab. Tick the slides to learn from.",
    Source.SLIDES: "Record a term for each slide in the Analyze tab. Tick the slides to learn from.",
    Source.SHEET: "Choose a CSV or xlsx sheet with the columns slide, task and term.",
}


class TrainingDock(CommandDock):
    """Runs `wsi-trust train`, and hands the new model to the Analyze dock."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._scratch = QTemporaryDir()
        self._clock = QTimer(self, interval=1000, timeout=self._show_time)
        self._started_s = 0.0
        self._counting = ""
        self._build()
        self._lay_out()
        self.source.currentIndexChanged.connect(self._show_source)
        self.table.ticks_changed.connect(self._list_terms)
        self.sheet.editingFinished.connect(self._list_terms)
        self.reviews_changed.connect(self._list_reviews)
        self.came_to_front.connect(self.table.show_cases)  # The Worklist may have changed them.
        self._list_models()
        self._show_source()

    def train(self) -> None:
        """Start training on what is chosen."""
        if self.is_running:
            return
        with self.message.reporting():
            task = self.task.text().strip()
            sheet = self._cohort(task)
            out = _free_model_folder(task or sheet.stem)
            typed = self.negative.text().strip() if self._source is Source.SHEET else ""
            if not typed:
                self.negatives.require_answer()
            negatives = [f"--negative={term}" for term in filter(None, [*self.negatives.negatives(), typed])]
            self._start(["train", sheet, f"--out={out}", *negatives], task, self._take_model)

    def take(self, record: Record) -> None:
        """Log the command's lines, and show how far its loops are."""
        super().take(record)
        if isinstance(record, Count):
            self._counting = f"{record.label}, "
        else:
            self._counting = ""
            self.log.appendPlainText(record.text)

    def show_failure(self, reason: str) -> None:
        """Point to the log, since a sheet may have many problems."""
        super().show_failure("Nothing was made; mend what is listed at the end of the log, and try again.")

    def refresh(self) -> None:
        """Lock the choices while a command runs."""
        super().refresh()
        if not self.is_running:
            self._clock.stop()
        for widget in (self._choices, self.train_button):
            widget.setEnabled(not self.is_running)
        for widget in (self.models, self.use_button, self.card_button):
            widget.setEnabled(self.models.count() > 0)

    @property
    def _source(self) -> Source:
        return Source(self.source.currentText())

    def _build(self) -> None:
        self.source = QComboBox()
        self.source.addItems([source.value for source in Source])
        self.task = QLineEdit(placeholderText="such as skin")
        self.sheet = QLineEdit()
        self.table = ReviewTable(self.message)
        self.one_each = QCheckBox("A slide with no case is its own patient")
        self.negatives = NegativeTicks()
        self.negative = QLineEdit(placeholderText="A negative term that only the sheet's regions have")
        self.log = QPlainTextEdit(readOnly=True, placeholderText="Progress, then how the model did on held-out cases")
        self.models = QComboBox(toolTip="The models trained here, newest first")
        self.card = QTextEdit(readOnly=True)
        self.sheet_button = button("Choose sheet…", self._ask_for_sheet)
        self.train_button = button("Train", self.train)
        self.use_button = button("Use", self._use_and_show, "Make it the Analyze tab's model")
        self.card_button = button("Evaluation…", self._show_card, "The model's card, with its held-out figures")
        self.task.setToolTip("The organ or question. For a sheet, it holds for rows that name none.")
        self.one_each.setToolTip("Unless the patients are known, no verdict of the model can be supported.")

    def _lay_out(self) -> None:
        self.train_button.setStyleSheet("font-weight: bold; padding: 4px 2px")
        self.models.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.negatives.setFixedHeight(TICKS_PX)
        form = QFormLayout()
        form.addRow("Learn from", self.source)
        form.addRow("Task", self.task)
        form.addRow(self.sheet_button, self.sheet)
        self._choices = QWidget()
        asking = plain_label("Tick each term that means nothing was found:")
        column(self._choices, form, self.table, self.one_each, asking, self.negatives, self.negative)
        running = row(self.train_button, self.stop_button)
        using = row(self.models, self.use_button, self.card_button)
        using.setStretch(0, 1)
        layout = column(self, self._choices, running, self.log, using, self.progress, self.message)
        layout.setContentsMargins(2, 9, 2, 2)

    def _start(self, command: list[object], task: str, finish: Callable[[], object]) -> None:
        options = [f"--device={self.analyze_dock().settings.device.value}"]
        if task:
            options.append(f"--task={task}")
        if self.one_each.isChecked():
            options.append("--one-slide-per-patient")
        self.log.clear()
        self.message.say("")
        self._started_s = time.monotonic()
        self._show_time()
        self._clock.start()
        self.run([*command, *options], finish)

    def _show_time(self) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started_s), 60)
        self.progress.setFormat(f"{self._counting}{minutes} min {seconds} s so far")

    def _cohort(self, task: str) -> Path:
        if self._source is Source.SHEET:
            if not self.sheet.text().strip():
                raise TrustError("There is no sheet to learn from; click Choose sheet… first.")
            return Path(self.sheet.text().strip()).resolve()
        self._list_reviews()
        if not self.table.ticked():
            raise TrustError(f"There is nothing to learn from. {ADVICE[self._source]}")
        if not task:
            raise TrustError("The task has no name; type one, such as skin.")
        return write_cohort(
            self.table.ticked(),
            task,
            Path(self._scratch.path()),
            from_regions=self._source is Source.REGIONS,
            one_slide_per_patient=self.one_each.isChecked(),
        )

    def _show_source(self) -> None:
        self.table.setVisible(self._source is not Source.SHEET)
        for widget in (self.sheet, self.sheet_button, self.negative):
            widget.setVisible(self._source is Source.SHEET)
        self.message.say(ADVICE[self._source])
        self._list_reviews()
        self.refresh()

    def _list_reviews(self) -> None:
        with self.message.reporting():
            self.table.fill(from_regions=self._source is Source.REGIONS)
        self._list_terms()

    def _list_terms(self) -> None:
        terms = self.table.terms()
        if self._source is Source.SHEET:
            terms = []
            with suppress(TrustError, OSError):  # Training says what is wrong with a sheet.
                terms = terms_in_sheet(Path(self.sheet.text().strip()))
        self.negatives.offer(terms)

    def _list_models(self) -> None:
        self.models.clear()
        folders = sorted(_models_folder().glob("[!.]*/"), key=lambda folder: folder.stat().st_mtime, reverse=True)
        self.models.addItems([folder.name for folder in folders])

    def _take_model(self) -> None:
        self._list_models()
        self._use()

    def _use(self) -> None:
        folder = _models_folder() / self.models.currentText()
        settings = self.analyze_dock().settings
        settings.add_model(folder)
        if len(tasks := read_config(folder).tasks) == 1:
            settings.choose_task(tasks[0].name)
        self.message.say(f"The Analyze tab now uses the model {folder.name}.")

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
            self._list_terms()


def _models_folder() -> Path:
    return data_folder() / "models"


def _free_model_folder(name: str) -> Path:
    stem = re.sub(r"\W+", "-", name).strip("-")[:40] or "model"
    folders = (_models_folder() / f"{stem}-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
