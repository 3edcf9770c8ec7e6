"""The training dock's table of reviewed slides."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import SavedReview, read_review_file, review_files
from napari_wsi_trust.viewer.training_sheet import lessons_in
from napari_wsi_trust.viewer.widgets import plain_tooltip

SLIDE, LESSONS, PATIENT = range(3)


class ReviewTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, 3)
        self._reviews: list[SavedReview] = []
        #: What the user has set, by the slides' fingerprints.
        self.patients: dict[str, str] = {}
        self._is_ticked: dict[str, bool] = {}
        self.setHorizontalHeaderLabels(["Slide", "Your terms", "Patient"])
        self.horizontalHeaderItem(PATIENT).setToolTip("Type one name beside all slides of a patient, for a fair test.")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(PATIENT, QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.setWordWrap(False)
        self.itemChanged.connect(self._note_edit)

    def ticked(self) -> list[SavedReview]:
        return [saved for saved in self._reviews if self._is_ticked.get(saved.fingerprint, True)]

    def fill(self, *, from_regions: bool) -> None:
        """Lists all that can be read, and then raises for a review that cannot."""
        reviews, problems = [], []
        for path in review_files():
            try:
                reviews.append(read_review_file(path))
            except TrustError as error:
                problems.append(error)
        useful = (saved for saved in reviews if lessons_in(saved.review, from_regions=from_regions))
        self._reviews = sorted(useful, key=lambda saved: saved.slide)
        self.setRowCount(len(self._reviews))
        for row, saved in enumerate(self._reviews):
            lessons = lessons_in(saved.review, from_regions=from_regions)
            slide = _fixed_item(saved.slide.name, str(saved.slide))
            is_ticked = self._is_ticked.get(saved.fingerprint, True)
            slide.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
            self.setItem(row, SLIDE, slide)
            self.setItem(row, LESSONS, _fixed_item(lessons, lessons))
            self.setItem(row, PATIENT, QTableWidgetItem(self.patients.get(saved.fingerprint, "")))
        if problems:
            raise problems[0]

    def _note_edit(self, item: QTableWidgetItem) -> None:
        fingerprint = self._reviews[item.row()].fingerprint
        if item.column() == SLIDE:
            self._is_ticked[fingerprint] = item.checkState() == Qt.CheckState.Checked
        elif item.column() == PATIENT:
            self.patients[fingerprint] = item.text()


def _fixed_item(text: str, tooltip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(plain_tooltip(tooltip))
    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
    return item
