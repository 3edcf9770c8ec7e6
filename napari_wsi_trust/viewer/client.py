"""The dock's end of the worker process."""

import os
import pickle
import sys
from contextlib import suppress

from qtpy.QtCore import QCoreApplication, QObject, QProcess, Signal

from napari_wsi_trust.messages import LENGTH_BYTES, Analysis, Devices, Order, Preload, framed

REST_OF_MESSAGE_MS = 50
# The window and the worker share the cores, and it is the window that the user waits for.
NICENESS = 10


class WorkerClient(QObject):
    """Runs one job at a time, and passes on only the current job's replies."""

    devices_found = Signal(object)
    preloaded = Signal()
    updated = Signal(object)
    failed = Signal(str)
    #: The process has ended. The next job starts another.
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._number = 0
        self._is_draining = False
        self._received = bytearray()
        self.process = QProcess(self)
        self.process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        self.process.readyReadStandardOutput.connect(self._receive)
        self.process.stateChanged.connect(self._notice_end)
        QCoreApplication.instance().aboutToQuit.connect(self.shut_down)
        self._start()

    def _start(self) -> None:
        if self.process.state() == QProcess.ProcessState.NotRunning:
            self._received.clear()
            # -P keeps the working folder, which may hold anything, off the import path.
            self.process.start(sys.executable, ["-P", "-m", "napari_wsi_trust.worker"])
            if sys.platform != "win32" and (worker_id := self.process.processId()):
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, worker_id, NICENESS)

    def preload(self, wanted: Preload) -> None:
        """Load a model ahead of the click, in place of any job. Only a click brings back a worker that has ended."""
        if self.process.state() != QProcess.ProcessState.NotRunning:
            self._send(wanted)

    def run(self, job: Analysis) -> None:
        """Start the job in place of any other."""
        self._start()
        self._send(job)

    def stop(self) -> None:
        """End the job, and pass on no more of its replies."""
        if self.process.state() != QProcess.ProcessState.NotRunning:
            self._send(None)

    def shut_down(self) -> None:
        """End the process."""
        self.process.kill()
        self.process.waitForFinished()

    def _send(self, job: Analysis | Preload | None) -> None:
        self._number += 1
        self.process.write(framed(Order(self._number, job)))
        self.process.waitForBytesWritten(0)  # Now, and not once the window has nothing else to do.

    def _receive(self) -> None:
        self._received += self.process.readAllStandardOutput().data()
        if self._is_draining:
            return
        # A pipe holds little, and a turn of the event loop for each pipeful would make a result take seconds.
        self._is_draining = True
        while self._is_cut_short() and self.process.waitForReadyRead(REST_OF_MESSAGE_MS):
            pass
        self._is_draining = False
        while len(self._received) >= (end := self._end_of_message(0)):
            message = pickle.loads(self._received[LENGTH_BYTES:end])
            del self._received[:end]
            if isinstance(message, Devices):
                self.devices_found.emit(message)
            elif isinstance(message, Preload):
                self.preloaded.emit()
            elif message.number != self._number:
                continue
            elif isinstance(message.content, str):
                self.failed.emit(message.content)
            else:
                self.updated.emit(message.content)

    def _end_of_message(self, start: int) -> int:
        return start + LENGTH_BYTES + int.from_bytes(self._received[start : start + LENGTH_BYTES])

    def _is_cut_short(self) -> bool:
        end = 0
        while end < len(self._received):
            end = self._end_of_message(end)
        return end > len(self._received)

    def _notice_end(self, state: QProcess.ProcessState) -> None:
        if state == QProcess.ProcessState.NotRunning:
            self.ended.emit()
