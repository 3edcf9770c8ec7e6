"""The lesson in hand: saved at every change, with undo and redo."""

import shutil
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_wsi_trust.errors import explain
from napari_wsi_trust.result.review import Stamp, stamp_of
from napari_wsi_trust.teaching.folders import EXAMPLES_FILE, LESSON_FILE, new_lesson_folder, read_lesson, write_lesson
from napari_wsi_trust.teaching.lesson import Lesson

FIRST_LESSON = Lesson().with_class("tumour").with_class("other tissue")


class Notebook(QObject):
    """Holds one lesson. A new one reaches the disk with its first change."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.lesson = FIRST_LESSON
        self.folder = new_lesson_folder()
        #: Why the last change could not be saved, or "".
        self.trouble = ""
        self.undone: list[Lesson] = []
        self.earlier: list[Lesson] = []
        self._stamp: Stamp | None = None

    def start(self, lesson: Lesson = FIRST_LESSON) -> None:
        """Begin a new lesson. The one before stays on disk."""
        self._hold(lesson, new_lesson_folder())

    def open(self, folder: Path) -> None:
        """Go on with a lesson."""
        self._hold(read_lesson(folder / LESSON_FILE), folder)

    def change(self, lesson: Lesson, *, is_undoable: bool = True) -> None:
        """Take a changed lesson."""
        if lesson != self.lesson:
            if is_undoable:
                self.earlier.append(self.lesson)
                self.undone.clear()
            self._save(lesson)

    def undo(self) -> None:
        """Take back the last change."""
        if self.earlier:
            self.undone.append(self.lesson)
            self._save(self.earlier.pop())

    def redo(self) -> None:
        """Make the change again that was last taken back."""
        if self.undone:
            self.earlier.append(self.lesson)
            self._save(self.undone.pop())

    def _hold(self, lesson: Lesson, folder: Path) -> None:
        self.lesson = lesson
        self.folder = folder
        self.trouble = ""
        self._stamp = stamp_of(folder / LESSON_FILE)
        self.earlier.clear()
        self.undone.clear()
        self.changed.emit()

    def _save(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.trouble = ""
        try:
            if stamp_of(self.folder / LESSON_FILE) != self._stamp:
                self._branch_off()
            write_lesson(self.folder / LESSON_FILE, lesson)
            self._stamp = stamp_of(self.folder / LESSON_FILE)
        except OSError as error:
            self.trouble = f"Your strokes are not saved. {explain(error)} Your next change tries again."
        self.changed.emit()

    def _branch_off(self) -> None:
        """Another window has changed this lesson. From here on each has its own, so neither loses a stroke."""
        shared = self.folder
        self.folder = new_lesson_folder()
        self._stamp = None
        self.folder.mkdir(parents=True)
        with suppress(FileNotFoundError):
            shutil.copy(shared / EXAMPLES_FILE, self.folder)
