"""The window's end of the pipes to a worker process."""

import os
import pickle
import sys
from contextlib import suppress

from qtpy.QtCore import QCoreApplication, QObject, QProcess, Signal

from napari_wsi_trust.pipes import LENGTH_BYTES, framed

REST_OF_MESSAGE_MS = 50
# The window and the worker share the cores, and it is the window that the user waits for.
NICENESS = 10


class WorkerProcess(QProcess):
    """Runs a module of this package, and exchanges messages with it."""

    received = Signal(object)
    #: By itself, and not by `shut_down`.
    died = Signal()

    def __init__(self, module: str, parent: QObject) -> None:
        super().__init__(parent)
        self._module = module
        self._is_wanted = False
        self._is_draining = False
        self._bytes = bytearray()
        self.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        self.readyReadStandardOutput.connect(self._receive)
        self.stateChanged.connect(self._notice_end)
        QCoreApplication.instance().aboutToQuit.connect(self.shut_down)

    @property
    def is_running(self) -> bool:
        """Whether it has been started, and has not ended."""
        return bool(self.state() != QProcess.ProcessState.NotRunning)

    def launch(self) -> None:
        """Start the process, unless it is running."""
        if not self.is_running:
            self._is_wanted = True
            self._bytes.clear()
            # -P keeps the working folder, which may hold anything, off the import path.
            self.start(sys.executable, ["-P", "-m", self._module])
            if sys.platform != "win32" and (worker_id := self.processId()):
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, worker_id, NICENESS)

    def send(self, message: object) -> None:
        """Send a message, if the process is running."""
        if self.is_running:
            self.write(framed(message))
            self.waitForBytesWritten(0)  # Now, and not once the window has nothing else to do.

    def shut_down(self) -> None:
        """End the process at once."""
        self._is_wanted = False
        self.kill()
        self.waitForFinished()

    def _receive(self) -> None:
        self._bytes += self.readAllStandardOutput().data()
        if self._is_draining:
            return
        # A pipe holds little, and a turn of the event loop for each pipeful would make a result take seconds.
        self._is_draining = True
        while self._is_cut_short() and self.waitForReadyRead(REST_OF_MESSAGE_MS):
            pass
        self._is_draining = False
        while len(self._bytes) >= (end := self._end_of_message(0)):
            message = pickle.loads(self._bytes[LENGTH_BYTES:end])
            del self._bytes[:end]
            self.received.emit(message)

    def _end_of_message(self, start: int) -> int:
        return start + LENGTH_BYTES + int.from_bytes(self._bytes[start : start + LENGTH_BYTES])

    def _is_cut_short(self) -> bool:
        end = 0
        while end < len(self._bytes):
            end = self._end_of_message(end)
        return end > len(self._bytes)

    def _notice_end(self, _state: QProcess.ProcessState) -> None:
        if self._is_wanted and not self.is_running:
            self.died.emit()
