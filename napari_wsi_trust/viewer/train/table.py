"""The training dock's table of reviewed slides."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import SavedReview, Stamp, read_review_file, review_files, stamp_of
from napari_wsi_trust.viewer.train.sheet import lessons_in
from napari_wsi_trust.viewer.widgets.controls import plain_tooltip

SLIDE, LESSONS, PATIENT = range(3)


class ReviewTable(QTableWidget):
    """It is filled after each edit of any review, so only files and rows that have changed are read and written."""

    def __init__(self) -> None:
        super().__init__(0, 3)
        self._read: dict[tuple[Path, Stamp | None], SavedReview] = {}
        #: Each with what can be learnt from it.
        self._rows: list[tuple[SavedReview, str]] = []
        #: What the user has set, by the slides' fingerprints.
        self.patients: dict[str, str] = {}
        self._is_ticked: dict[str, bool] = {}
        self.setHorizontalHeaderLabels(["Slide", "Your terms", "Patient"])
        self.horizontalHeaderItem(PATIENT).setToolTip("Type one name beside all slides of a patient, for a fair test.")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.setWordWrap(False)
        self.itemChanged.connect(self._note_edit)

    def ticked(self) -> list[SavedReview]:
        return [saved for saved, _ in self._rows if self._is_ticked.get(saved.fingerprint, True)]

    def fill(self, *, from_regions: bool) -> None:
        """Lists all that can be read, and then raises for a review that cannot."""
        earlier = self._read
        self._read = {}
        problems = []
        for path in review_files():
            key = path, stamp_of(path)
            try:
                self._read[key] = earlier.get(key) or read_review_file(path)
            except TrustError as error:
                problems.append(error)
        rows = [(saved, lessons_in(saved.review, from_regions=from_regions)) for saved in self._read.values()]
        shown = self._rows
        self._rows = sorted((row for row in rows if row[1]), key=lambda row: row[0].slide.parts)
        self.setRowCount(len(self._rows))
        for index, (saved, lessons) in enumerate(self._rows):
            if index >= len(shown) or shown[index][0] is not saved or shown[index][1] != lessons:
                self._write_row(index, saved, lessons)
        if problems:
            raise problems[0]

    def _write_row(self, index: int, saved: SavedReview, lessons: str) -> None:
        slide = _fixed_item(saved.slide.name, str(saved.slide))
        is_ticked = self._is_ticked.get(saved.fingerprint, True)
        slide.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.setItem(index, SLIDE, slide)
        self.setItem(index, LESSONS, _fixed_item(lessons, lessons))
        self.setItem(index, PATIENT, QTableWidgetItem(self.patients.get(saved.fingerprint, "")))

    def _note_edit(self, item: QTableWidgetItem) -> None:
        fingerprint = self._rows[item.row()][0].fingerprint
        if item.column() == SLIDE:
            self._is_ticked[fingerprint] = item.checkState() == Qt.CheckState.Checked
        elif item.column() == PATIENT:
            self.patients[fingerprint] = item.text()


def _fixed_item(text: str, tooltip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(plain_tooltip(tooltip))
    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
    return item
