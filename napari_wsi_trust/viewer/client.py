"""The dock's end of the worker process."""

from qtpy.QtCore import QObject, Signal

from napari_wsi_trust.messages import Analysis, Answer, Devices, Order, Preload
from napari_wsi_trust.viewer.worker_process import WorkerProcess


class WorkerClient(QObject):
    """Runs one job at a time, and passes on only the current job's replies."""

    devices_found = Signal(object)
    preloaded = Signal()
    updated = Signal(object)
    failed = Signal(str)
    #: The process has ended by itself. The next job starts another.
    ended = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._number = 0
        self.process = WorkerProcess("napari_wsi_trust.worker", self)
        self.process.received.connect(self._take)
        self.process.died.connect(self.ended)
        self.process.launch()

    def preload(self, wanted: Preload) -> None:
        """Load a model ahead of the click, in place of any job. Only a click brings back a worker that has ended."""
        self._send(wanted)

    def run(self, job: Analysis) -> None:
        """Start the job in place of any other."""
        self.process.launch()
        self._send(job)

    def stop(self) -> None:
        """End the job, and pass on no more of its replies."""
        self._send(None)

    def shut_down(self) -> None:
        """End the process."""
        self.process.shut_down()

    def _send(self, job: Analysis | Preload | None) -> None:
        self._number += 1
        self.process.send(Order(self._number, job))

    def _take(self, message: Answer) -> None:
        if isinstance(message, Devices):
            self.devices_found.emit(message)
        elif isinstance(message, Preload):
            self.preloaded.emit()
        elif message.number == self._number:
            (self.failed if isinstance(message.content, str) else self.updated).emit(message.content)
