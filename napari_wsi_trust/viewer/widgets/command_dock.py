"""What the Worklist and the Train dock share: each runs `wsi-trust` commands, since this process has no torch."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import napari
from qtpy.QtCore import QCoreApplication, QEvent, QFileSystemWatcher, QProcess, QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import reviews_folder
from napari_wsi_trust.training.progress import Count, Failure, Record, from_line
from napari_wsi_trust.viewer.docks import analyze_dock, frame_of, place_beside
from napari_wsi_trust.viewer.widgets.controls import Notice, button

if TYPE_CHECKING:
    from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock

# A note is saved as it is typed, so wait for a pause.
REVIEW_PAUSE_MS = 400


class CommandDock(QWidget):
    """A tab beside the Analyze dock that runs one command at a time, and hears of it as records."""

    came_to_front = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._finish: Callable[[], object] | None = None
        self._failure = ""
        self.message = Notice()
        # Never Qt's busy bar: without a graphics card, its animation takes processor time from the work.
        self.progress = QProgressBar()
        self.stop_button = button("Stop", self.stop)
        self.process = QProcess(self)
        self.process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        self.process.readyReadStandardOutput.connect(self._read_records)
        self.process.stateChanged.connect(self._notice_end)
        QCoreApplication.instance().aboutToQuit.connect(self.shut_down)
        self._ending = QTimer(self, singleShot=True, timeout=self._end)
        pause = QTimer(self, singleShot=True, interval=REVIEW_PAUSE_MS)
        self.reviews_changed = pause.timeout
        with self.message.reporting():
            reviews_folder().mkdir(parents=True, exist_ok=True)
            QFileSystemWatcher([str(reviews_folder())], self).directoryChanged.connect(lambda _: pause.start())
        analyze_dock(viewer)
        # napari frames this widget only once it is made, and at first under the others, for which it would make the
        # window taller than the screen.
        self.setMinimumHeight(1)
        QTimer(self, singleShot=True, timeout=self._place).start()

    @property
    def is_running(self) -> bool:
        """Whether work is under way that Stop would end."""
        return self._finish is not None

    def analyze_dock(self) -> "AnalyzeDock":
        """Return the Analyze dock, which is opened again if it was closed."""
        return analyze_dock(self._viewer)

    def run(self, arguments: Sequence[object], finish: Callable[[], object]) -> None:
        """Start a command. `finish` is called if it ends by itself and without an error."""
        self._finish = finish
        self._failure = ""
        self.show_count(0, 0)
        self.refresh()
        # -P keeps the working folder, which may hold anything, off the import path.
        self.process.start(sys.executable, ["-P", "-m", "napari_wsi_trust.cli.for_docks", *map(str, arguments)])

    def take(self, record: Record) -> None:
        """Show what the command has said."""
        if isinstance(record, Count):
            self.show_count(record.done, record.total)
        elif isinstance(record, Failure):
            self._failure = record.text

    def show_count(self, done: int, total: int) -> None:
        """Fill the progress bar this far."""
        self.progress.setRange(0, total or 1)
        self.progress.setValue(done if total else 0)

    def show_failure(self, reason: str) -> None:
        """Say why the command ended without an answer."""
        self.message.say(reason, is_problem=True)

    def refresh(self) -> None:
        """Enable and show what suits the dock's state."""
        self.stop_button.setEnabled(self.is_running)
        self.progress.setVisible(self.is_running)

    def stop(self) -> None:
        """End the command at once."""
        if self.is_running:
            self._finish = None
            self.process.kill()
            self.process.waitForFinished()
            self.message.say("Stopped. Starting again goes on from what was finished.")
            self.refresh()

    def shut_down(self) -> None:
        """End all work, as the dock closes."""
        self.stop()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
        super().changeEvent(event)

    def _place(self) -> None:
        place_beside(self)
        self.setMinimumHeight(0)
        if frame := frame_of(self):
            frame.visibilityChanged.connect(self._follow_frame)

    def _follow_frame(self, is_in_front: bool) -> None:
        if is_in_front:
            self.came_to_front.emit()

    def _read_records(self) -> None:
        while self.process.canReadLine():
            with self.message.reporting():
                self.take(from_line(self.process.readLine().data()))

    def _notice_end(self, state: QProcess.ProcessState) -> None:
        if state == QProcess.ProcessState.NotRunning and self._finish:
            self._ending.start()  # Qt is still tidying this run, so the next may not start from here.

    def _end(self) -> None:
        finish = self._finish
        self._finish = None
        if finish is None:
            return
        has_exited = self.process.error() == QProcess.ProcessError.UnknownError  # Qt's word for no error.
        with self.message.reporting():
            if self._failure:
                self.show_failure(self._failure)
            elif has_exited and self.process.exitCode() == 0:
                finish()
            else:
                raise TrustError("The process ended unexpectedly, perhaps for lack of memory; start it again.")
        self.refresh()
