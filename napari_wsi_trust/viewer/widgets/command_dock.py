"""What the worklist and the training dock share: each runs a `wsi-trust` command, since this process has no torch."""

import sys
from collections.abc import Sequence
from typing import Any

import napari
from qtpy.QtCore import QCoreApplication, QEvent, QFileSystemWatcher, QProcess, QTimer
from qtpy.QtWidgets import QDockWidget, QMainWindow, QProgressBar, QWidget

from napari_wsi_trust.result.review import reviews_folder
from napari_wsi_trust.viewer.reader import DOCK, PLUGIN
from napari_wsi_trust.viewer.widgets.controls import Notice, button

# A note is saved as it is typed, so wait for a pause.
REVIEW_PAUSE_MS = 400


class CommandDock(QWidget):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.is_running = False
        self.message = Notice()
        self.progress = QProgressBar()
        self.stop_button = button("Stop", self.stop)
        self.process = QProcess(self)
        self.process.readyReadStandardOutput.connect(self._read_lines)
        self.process.readyReadStandardError.connect(self._read_lines)
        self.process.stateChanged.connect(self._notice_end)
        QCoreApplication.instance().aboutToQuit.connect(self.stop)
        self._ending = QTimer(self, singleShot=True, timeout=self._end)
        pause = QTimer(self, singleShot=True, interval=REVIEW_PAUSE_MS)
        self.reviews_changed = pause.timeout
        with self.message.reporting():
            reviews_folder().mkdir(parents=True, exist_ok=True)
            QFileSystemWatcher([str(reviews_folder())], self).directoryChanged.connect(lambda _: pause.start())
        self.analyze_dock()
        self._placing = QTimer(self, singleShot=True, timeout=self._place_frame)
        self._placing.start()  # napari frames this widget only once it is made.

    def place(self, window: QMainWindow, frame: QDockWidget) -> None:
        """Move the frame from where napari put it: a small screen has no room below the Analyze dock."""
        raise NotImplementedError

    def take_line(self, line: str, *, is_output: bool) -> None:
        """From the command's standard output, or else its standard error."""
        raise NotImplementedError

    def take_end(self, exit_code: int | None) -> None:
        """None if the command was killed by something other than Stop."""
        raise NotImplementedError

    def refresh(self) -> None:
        self.stop_button.setEnabled(self.is_running)
        self.progress.setVisible(self.is_running)

    def analyze_dock(self) -> Any:
        """Opened again if it was closed."""
        return self._viewer.window.add_plugin_dock_widget(PLUGIN, DOCK)[1]

    def run(self, arguments: Sequence[object]) -> None:
        self.is_running = True
        self.refresh()
        # -P keeps the working folder, which may hold anything, off the import path.
        self.process.start(sys.executable, ["-P", "-X", "utf8", "-m", "napari_wsi_trust", *map(str, arguments)])

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            self.process.kill()
            self.process.waitForFinished()
            self.message.say("Stopped. Starting again goes on from what was finished.")
            self.refresh()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.stop()
        super().changeEvent(event)

    def _place_frame(self) -> None:
        if (frame := frame_of(self)) and isinstance(window := frame.parentWidget(), QMainWindow):
            self.place(window, frame)

    def _read_lines(self) -> None:
        for channel in (QProcess.ProcessChannel.StandardError, QProcess.ProcessChannel.StandardOutput):
            self.process.setReadChannel(channel)
            while self.process.canReadLine():
                line = self.process.readLine().data().decode(errors="replace").rstrip()
                with self.message.reporting():
                    self.take_line(line, is_output=channel == QProcess.ProcessChannel.StandardOutput)

    def _notice_end(self, state: QProcess.ProcessState) -> None:
        if state == QProcess.ProcessState.NotRunning and self.is_running:
            self._ending.start()  # Qt is still tidying this run, so the next may not start from here.

    def _end(self) -> None:
        if self.is_running:
            self.is_running = False
            has_exited = self.process.error() == QProcess.ProcessError.UnknownError  # Qt's word for no error.
            with self.message.reporting():
                self.take_end(self.process.exitCode() if has_exited else None)
            self.refresh()


def frame_of(widget: QWidget) -> QDockWidget | None:
    while widget is not None and not isinstance(widget, QDockWidget):
        widget = widget.parentWidget()
    return widget
