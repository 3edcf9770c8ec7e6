"""The pathologist's own term and note."""

from collections.abc import Callable
from dataclasses import replace

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel, QMessageBox, QPlainTextEdit, QSizePolicy, QWidget

from napari_wsi_trust.result.maps import offers_terms
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.viewer.analyze.edits import Edits
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import (
    OneLine,
    button,
    column,
    fill_term_box,
    plain_tooltip,
    row,
    term_box,
)

LEAST_NOTE_PX = 40


class Record(QWidget):
    """No term is ever filled in or replaced unasked."""

    def __init__(self, stage: Stage, edits: Edits, write_report: Callable[[], object]) -> None:
        super().__init__()
        self._stage = stage
        self._edits = edits
        #: The verdict that is on screen, if it is up to date and final.
        self._result: Result | None = None
        self.name = OneLine("font-weight: bold")
        self.term = term_box()
        self.accept = button("Accept model's", self._accept)
        self.note = QPlainTextEdit(placeholderText="Note. It goes into the report.", tabChangesFocus=True)
        self.note.setMinimumHeight(LEAST_NOTE_PX)
        self.note.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.note.setStyleSheet("QPlainTextEdit { border: 1px solid grey }")
        self.saved = OneLine("font-size: 8pt")
        self.report_button = button("Report the case…", write_report, "One page for all slides of this case")
        last = row(self.saved, self.report_button)
        last.setStretch(0, 1)
        parts = self.name, row(QLabel("Your term"), self.term, self.accept), self.note, last
        column(self, *parts).setStretchFactor(self.note, 1)
        self.term.editTextChanged.connect(self._take_term)
        self.note.textChanged.connect(self._take_note)
        for signal in (stage.subject_changed, stage.review_changed, edits.troubled):
            signal.connect(self._show)
        self._show()

    def offer(self, result: Result | None) -> None:
        """Offer the terms of the verdict on screen."""
        self._result = None if result and result.provisional else result
        self._show()

    @property
    def _offered(self) -> str | None:
        result = self._result
        return result.term if result and offers_terms(result) else None

    def _show(self) -> None:
        subject = self._stage.subject
        history = self._edits.history
        review = self._edits.review
        offered = self._offered
        self.setEnabled(history is not None)
        self.name.setText(subject.path.name if subject else "")
        self.saved.setText("Not saved yet" if history and not history.is_saved else "Saved as you type")
        self.accept.setEnabled(offered is not None)
        self.accept.setToolTip(plain_tooltip(f"Record {offered} as your own term.") if offered else "")
        terms = list(self._result.probabilities) if self._result and offers_terms(self._result) else []
        fill_term_box(self.term, terms, review.term or "")
        if self.note.toPlainText() != review.note:
            with QSignalBlocker(self.note):
                self.note.setPlainText(review.note)

    def _take_term(self, text: str) -> None:
        term = text.strip() or None
        if term != self._edits.review.term:
            self._edits.change(self._edits.review.with_term(term, self._result), typing_in="term")

    def _take_note(self) -> None:
        self._edits.change(replace(self._edits.review, note=self.note.toPlainText()), typing_in="note")

    def _accept(self) -> None:
        offered = self._offered
        own = self._edits.review.term
        if own not in (None, offered):
            question = plain_tooltip(f"Replace your term “{own}” with “{offered}”?")
            choice = QMessageBox.StandardButton
            if QMessageBox.question(self, "Accept model's", question, choice.Yes | choice.No, choice.No) != choice.Yes:
                return
        self._edits.change(self._edits.review.with_term(offered, self._result))
