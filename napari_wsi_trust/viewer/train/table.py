"""The Train dock's two lists: the reviewed slides, and their terms."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QListWidget, QListWidgetItem, QTableWidget, QTableWidgetItem

from napari_wsi_trust.batch.cases import assign_cases
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import SavedReview, Stamp, read_review_file, review_files, stamp_of
from napari_wsi_trust.training.cohort.negatives import NO_NEGATIVE, is_negative, unclear_terms
from napari_wsi_trust.viewer.train.sheet import patients_of, terms_in
from napari_wsi_trust.viewer.widgets.controls import Notice, plain_tooltip
from napari_wsi_trust.wording import either

SLIDE_COLUMN = 0
TERMS_COLUMN = 1
CASE_COLUMN = 2
OTHERS_ARE_FINDINGS = "All unticked terms are findings"


@dataclass(frozen=True, eq=False)
class _Row:
    saved: SavedReview
    terms: Counter[str]


class ReviewTable(QTableWidget):
    """The slides to learn from. It is filled after each edit of any review, so only changed files are read."""

    #: A slide was ticked or unticked.
    ticks_changed = Signal()

    def __init__(self, notice: Notice) -> None:
        super().__init__(0, 3)
        self._notice = notice
        self._read: dict[tuple[Path, Stamp | None, bool], _Row] = {}
        self._rows: list[_Row] = []
        #: The fingerprints of those slides.
        self._unticked = set[str]()
        self.setHorizontalHeaderLabels(["Slide", "Your terms", "Case"])
        self.horizontalHeaderItem(CASE_COLUMN).setToolTip("The slides of one case count as one patient's.")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.itemChanged.connect(self._note_edit)

    def ticked(self) -> list[SavedReview]:
        """Return the reviews to learn from."""
        return [row.saved for row in self._rows if row.saved.fingerprint not in self._unticked]

    def terms(self) -> list[str]:
        """Return the terms on the ticked slides."""
        return sorted({term for row in self._rows if row.saved.fingerprint not in self._unticked for term in row.terms})

    def fill(self, *, from_regions: bool) -> None:
        """List all that can be read, and then raise for a review that cannot."""
        earlier = self._read
        self._read = {}
        problems = []
        for path in review_files():
            key = path, stamp_of(path), from_regions
            try:
                self._read[key] = earlier.get(key) or _row_of(read_review_file(path), from_regions=from_regions)
            except TrustError as error:
                problems.append(error)
        shown = self._rows
        self._rows = sorted((row for row in self._read.values() if row.terms), key=lambda row: row.saved.slide.parts)
        with QSignalBlocker(self):
            self.setRowCount(len(self._rows))
            changed = [index for index, row in enumerate(self._rows) if shown[index : index + 1] != [row]]
            for index in changed:
                self._write_row(index, self._rows[index], from_regions=from_regions)
        self.show_cases(changed)
        if problems:
            raise problems[0]

    def show_cases(self, indices: Iterable[int] | None = None) -> None:
        """Show the case of these rows, or of all, as it is stored now."""
        indices = range(len(self._rows)) if indices is None else list(indices)
        with QSignalBlocker(self), self._notice.reporting():
            for index, name in zip(indices, patients_of([self._rows[each].saved for each in indices]), strict=True):
                self.item(index, CASE_COLUMN).setText(name)

    def _write_row(self, index: int, row: _Row, *, from_regions: bool) -> None:
        slide = _fixed_item(row.saved.slide.name, str(row.saved.slide))
        slide.setCheckState(_tick(row.saved.fingerprint not in self._unticked))
        terms = ", ".join(f"{count} {term}" if from_regions else term for term, count in row.terms.items())
        self.setItem(index, SLIDE_COLUMN, slide)
        self.setItem(index, TERMS_COLUMN, _fixed_item(terms, terms))
        self.setItem(index, CASE_COLUMN, QTableWidgetItem())

    def _note_edit(self, item: QTableWidgetItem) -> None:
        saved = self._rows[item.row()].saved
        if item.column() == CASE_COLUMN:
            with self._notice.reporting():
                assign_cases({saved.slide: item.text()}, saved.slide.parent)
            return
        if item.checkState() == Qt.CheckState.Checked:
            self._unticked.discard(saved.fingerprint)
        else:
            self._unticked.add(saved.fingerprint)
        self.ticks_changed.emit()


class NegativeTicks(QListWidget):
    """The terms, with a tick for each that states an absence. Only those that plainly do are ticked for the user."""

    def __init__(self) -> None:
        super().__init__(toolTip="A negative, such as benign, is held to stricter rules than a finding.")
        self._terms: list[str] = []

    def offer(self, terms: list[str]) -> None:
        """List these terms. Those that stay keep their ticks, but a new term has yet to be judged."""
        if terms == self._terms:
            return
        ticked = self.negatives()
        self._terms = terms
        self.clear()
        for term in terms:
            item = QListWidgetItem(term, self)
            item.setCheckState(_tick(is_negative(term, ticked)))
            if is_negative(term, []):
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)
        if terms:
            QListWidgetItem(OTHERS_ARE_FINDINGS, self).setCheckState(_tick(False))

    def negatives(self) -> list[str]:
        """Return what the user has ticked, as values for `--negative`."""
        answers = zip([*self._terms, NO_NEGATIVE], map(self.item, range(self.count())), strict=False)
        ticked = [(term, item) for term, item in answers if item.checkState() == Qt.CheckState.Checked]
        return [term for term, item in ticked if item.flags() & Qt.ItemFlag.ItemIsUserCheckable]

    def require_answer(self) -> None:
        """Raise an error that asks about the terms which are neither plain nor answered."""
        if unclear := unclear_terms(self._terms, self.negatives()):
            named = either([repr(term) for term in unclear])
            raise TrustError(f"Does {named} mean that nothing was found? Tick each that does, or the list's last line.")


def _row_of(saved: SavedReview, *, from_regions: bool) -> _Row:
    return _Row(saved, terms_in(saved.review, from_regions=from_regions))


def _tick(is_ticked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked


def _fixed_item(text: str, tooltip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(plain_tooltip(tooltip))
    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
    return item
