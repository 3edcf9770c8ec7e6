"""The Validate dock: earning `supported` at the user's lab, and seeing whether it still holds."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path

import napari
from qtpy.QtCore import Qt, QTemporaryDir, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QListWidget, QPlainTextEdit

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import is_feature_file
from napari_wsi_trust.files import data_folder
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.validations import VALIDATION_FILE, kept_at, read_validations, write_validations
from napari_wsi_trust.training.progress import Count, Output, Record
from napari_wsi_trust.verdict.standing import add_validations, standings
from napari_wsi_trust.viewer.train.sheet import write_cohort
from napari_wsi_trust.viewer.validate.cohort import Discordant, discordant_in, recorded_for
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.command_dock import CommandDock
from napari_wsi_trust.viewer.widgets.controls import button, column, heading, row

VALIDATIONS = "Validations (*.json)"


class Source(StrEnum):
    """Where the signed-out terms come from."""

    TERMS = "On the terms I recorded"
    SHEET = "On a sheet of signed-out slides…"


class ValidateDock(CommandDock):
    """Runs `wsi-trust validate` for the Analyze dock's model and organ."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._settings = self.analyze_dock().settings
        self._scratch = QTemporaryDir()
        #: Of the last validation that was run here.
        self.report_folder: Path | None = None
        self._discordant: list[Discordant] = []
        self._build()
        self.cases.itemClicked.connect(self._open_case)
        self.reviews_changed.connect(self.show_standing)
        self._settings.changed.connect(self.show_standing)
        self.show_standing()
        self.refresh()

    def validate(self) -> None:
        """Start a validation on what is chosen."""
        with self.message.reporting():
            self.log.clear()
            request = self._settings.request()
            if not request.task:
                raise TrustError("A validation is of one organ; choose it in the Analyze tab.")
            is_from_sheet = self.source.currentText() == Source.SHEET
            sheet = self._ask_for_sheet() if is_from_sheet else self._recorded_sheet(request.model_folder, request.task)
            if sheet is None:
                return
            out = data_folder() / "validation reports" / f"{datetime.now().astimezone():%Y-%m-%d %H.%M.%S}"
            named = {
                "model": request.model_folder,
                "task": request.task,
                "site": request.site,
                "device": request.device,
            }
            options = [f"--{name}={value}" for name, value in named.items()]
            if self.one_each.isChecked():
                options.append("--one-slide-per-patient")
            self.message.say("")
            self.run(["validate", sheet, f"--out={out}", "--skip-learnt", *options], lambda: self.show_answer(out))

    def show_standing(self) -> None:
        """Say where the chosen organ stands at the lab, or else each of the model's."""
        with self.message.reporting():
            every = standings(self._settings.model.value, current_lab())
            chosen = [each for each in every if each.task.name == self._settings.task.value]
            self.standing.setPlainText("\n\n".join(each.words for each in chosen or every))

    def show_answer(self, folder: Path) -> None:
        """Show the answers and the discordant cases of the validation that wrote this folder."""
        self.report_folder = folder
        for validation in read_validations(folder / VALIDATION_FILE):
            self.log.appendPlainText(f"\n{validation}")
        self._discordant = discordant_in(folder)
        self.cases.clear()
        self.cases.addItems([case.words for case in self._discordant])
        self._settings.changed.emit()  # The Worklist's verdicts may be out of date now.

    def take(self, record: Record) -> None:
        """Log what the command says on its way. Its answer is read from its file."""
        super().take(record)
        if isinstance(record, Count):
            self.progress.setFormat(f"{record.label}, %v of %m")
        elif not isinstance(record, Output):
            self.log.appendPlainText(record.text)

    def show_failure(self, reason: str) -> None:
        """Point to the log, since a sheet may have many problems."""
        self.show_standing()
        super().show_failure("The validation did not finish; mend what is listed above, and try again.")

    def refresh(self) -> None:
        """Lock the choices while a validation runs."""
        super().refresh()
        for widget in (self.source, self.one_each, self.validate_button):
            widget.setEnabled(not self.is_running)
        self.report_button.setEnabled(self.report_folder is not None)

    def _build(self) -> None:
        self.standing = QPlainTextEdit(readOnly=True)
        self.source = QComboBox()
        self.source.addItems([source.value for source in Source])
        self.one_each = QCheckBox("A slide with no case is its own patient")
        self.log = QPlainTextEdit(readOnly=True, placeholderText="Passed, failed, or how many more patients it takes")
        self.cases = QListWidget(wordWrap=True)
        self.cases.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.validate_button = button(
            "Validate", self.validate, "It takes about 60 patients, if the model is right on all."
        )
        self.report_button = button("Report", self._open_report, "The dated report, in your browser")
        self.share_button = button("Share…", self._share, "Save your lab's validations. They name no patient.")
        self.add_button = button("Add a colleague's…", self._add)
        self.validate_button.setStyleSheet("font-weight: bold; padding: 4px 2px")
        running = row(self.validate_button, self.stop_button)
        sharing = row(self.report_button, self.share_button, self.add_button)
        above = heading("At your lab"), self.standing, self.source, self.one_each, running, self.progress, self.log
        below = plain_label("Discordant cases; click one to open it:"), self.cases, sharing, self.message
        column(self, *above, *below).setContentsMargins(2, 9, 2, 2)

    def _recorded_sheet(self, model: Path, task_name: str) -> Path:
        config = read_config(model)
        task = config.tasks[config.task_index(task_name)]
        reviews = recorded_for(task, current_lab())
        if not reviews:
            raise TrustError(f"No slide has a recorded term of {task.name}; record some in the Worklist.")
        folder = Path(self._scratch.path())
        one_each = self.one_each.isChecked()
        return write_cohort(reviews, task.name, folder, from_regions=False, one_slide_per_patient=one_each)

    def _ask_for_sheet(self) -> Path | None:
        path = QFileDialog.getOpenFileName(self, "Choose a sheet", "", "Sheets (*.csv *.tsv *.xlsx)")[0]
        return Path(path).resolve() if path else None

    def _open_case(self) -> None:
        with self.message.reporting():
            slide = self._discordant[self.cases.currentRow()].slide
            if is_feature_file(slide):
                raise TrustError("A feature file has no picture; click Report for the verdict on it.")
            dock = self.analyze_dock()
            dock.open(slide)
            if dock.result is None:
                dock.analyze()

    def _open_report(self) -> None:
        if self.report_folder:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.report_folder / "report.html")))

    def _share(self) -> None:
        with self.message.reporting():
            if not (validations := kept_at(current_lab())):
                raise TrustError("Your lab has no validation to share yet; click Validate.")
            if path := QFileDialog.getSaveFileName(self, "Share validations", VALIDATION_FILE, VALIDATIONS)[0]:
                write_validations(validations, Path(path))
                self.message.say(f"Saved {Path(path).name}, for colleagues whose lab is named {current_lab()}.")

    def _add(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Add a colleague's validation", "", VALIDATIONS)[0]:
            with self.message.reporting():
                self.log.setPlainText("\n".join(add_validations(Path(path))))
                self._settings.changed.emit()
