"""Every edit of the pathologist's goes through here, to be saved at once and undone on request."""

from dataclasses import replace
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.result.review import Review, save_copy
from napari_wsi_trust.slide.scope import WHOLE_SLIDE
from napari_wsi_trust.viewer.analyze.history import History
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.stage import Stage

RETRY_MS = 3000

# By the slide's fingerprint. They outlive the dock, so that closing it drops no edit that is still to be saved.
_histories: dict[str, History] = {}


class Edits(QObject):
    """An edit that cannot be saved stays in memory, whichever slide is opened next, and is tried again until it is."""

    #: `problem` has changed.
    troubled = Signal()

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._stage = stage
        self._unreadable = ""
        self._unsaved = ""
        #: The current slide's, unless there is no slide or its review cannot be read.
        self.history: History | None = None
        self._retry = QTimer(self, singleShot=True, interval=RETRY_MS, timeout=self.save)
        stage.subject_changed.connect(self._follow_subject)
        stage.rescaled.connect(self._follow_scale)
        if self.unsaved():
            self._retry.start()

    @property
    def review(self) -> Review:
        """The current slide's review, or an empty one."""
        return self.history.review if self.history else Review()

    @property
    def problem(self) -> str:
        """What is not saved or cannot be read, and why. Empty if all is well."""
        return self._unsaved or self._unreadable

    def unsaved(self) -> list[History]:
        """Return the reviews that hold edits which are not on disk."""
        return [history for history in _histories.values() if not history.is_saved]

    def change(self, review: Review, typing_in: object = None) -> None:
        """Make this the current slide's review. Keystrokes with the same `typing_in` are undone together."""
        if self.history and review != self.history.review:
            self.history.change(review, typing_in)
            self.save()

    def undo(self) -> None:
        """Take back the last edit of the current slide."""
        if self.history:
            self.history.undo()
            self.save()

    def redo(self) -> None:
        """Make the edit that was last taken back again."""
        if self.history:
            self.history.redo()
            self.save()

    def save(self) -> None:
        """Store every review that has changed."""
        self._unsaved = ""
        for history in self.unsaved():
            try:
                history.save()
            except (TrustError, OSError) as error:
                self._unsaved = f"Your work on {history.slide.name} is not saved yet. {explain(error)}"
                self._retry.start()
        subject = self._stage.subject
        if subject and self.history and subject.review is not self.history.review:
            subject.review = self.history.review
            self._stage.review_changed.emit()
        self.troubled.emit()

    def save_copies(self, owner: QWidget) -> bool:
        """Ask for a folder, write there what could not be saved, and return whether that was done."""
        folder = QFileDialog.getExistingDirectory(owner, "Choose a folder for the unsaved reviews")
        try:
            for history in self.unsaved() if folder else []:
                # Under the name that it needs in the reviews' folder, to be found again.
                save_copy(history.as_saved(), Path(folder, stem_of(history.slide), f"{history.fingerprint}.json"))
        except OSError as error:
            QMessageBox.warning(owner, "Not saved", explain(error))
            return False
        return bool(folder)

    def eventFilter(self, window: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and not self._may_close(window):
            event.ignore()
            return True
        return False

    def _may_close(self, window: QWidget) -> bool:
        if self.unsaved():
            self.save()
        if not self.unsaved():
            return True
        choice = QMessageBox.StandardButton
        question = "Some of your work could not be saved. Save a copy of it in another folder?"
        answer = QMessageBox.question(window, "Not saved", question, choice.Save | choice.Discard | choice.Cancel)
        return bool(answer == choice.Discard or (answer == choice.Save and self.save_copies(window)))

    def _follow_subject(self) -> None:
        subject = self._stage.subject
        self.history = None
        self._unreadable = ""
        if subject and not subject.missing:
            try:
                self.history = _history_of(subject)
            except (TrustError, OSError) as error:
                self._unreadable = explain(error)
        if subject:
            subject.review = self.history.review if self.history else None
        self.troubled.emit()

    def _follow_scale(self) -> None:
        if self.history and self._stage.subject:
            self.history.rescale(self._stage.subject.mpp)
            self.save()


def _history_of(subject: Subject) -> History:
    history = _histories.get(subject.fingerprint)
    if history is None or (history.is_saved and (history.is_overtaken or history.slide != subject.path)):
        history = History(subject.path, subject.fingerprint)
        _histories[subject.fingerprint] = history
    history.mpp = subject.mpp
    if subject.result and history.review.scope == WHOLE_SLIDE != subject.result.slide.scope:
        # A result file brings its region and strike-outs along.
        history.review = replace(history.review, chosen_scope=subject.result.slide.scope)
    return history
