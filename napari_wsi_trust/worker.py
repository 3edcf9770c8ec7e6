"""The process in which the viewer's analyses run. It ends when its input closes.

Importing timm into a process with an open Mesa window crashes it. A process of its own also keeps the window
fluid, and a GPU error costs only the analysis.
"""

import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from napari_wsi_trust.errors import explain
from napari_wsi_trust.messages import LENGTH_BYTES, Devices, Job, Reply, Request, framed
from napari_wsi_trust.result.types import Result, Update

# An analysis from memory reaches a verdict sooner than the window could draw its progress.
QUIET_REPEAT_SECONDS = 2.0


class Worker:
    def __init__(self, send: Callable[[Reply | Devices], None]) -> None:
        from napari_wsi_trust.analysis.memory import SlideMemory

        self._send, self._memory = send, SlideMemory()
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._number = 0
        self._last_slide: Path | None = None

    def listen(self, pipe: BinaryIO) -> None:
        while length := pipe.read(LENGTH_BYTES):
            self._requests.put(pickle.loads(pipe.read(int.from_bytes(length))))
        os._exit(0)  # Also in mid-analysis: nobody is left to read the result.

    def serve(self) -> None:
        while True:
            request = self._requests.get()
            self._number = request.number
            if request.job and self._requests.empty():
                try:
                    self._run(request.job)
                except Exception as error:
                    self._reply(explain(error))

    def _run(self, job: Job) -> None:
        from napari_wsi_trust.analysis.pipeline import Analyzer
        from napari_wsi_trust.nn.model import load_model

        quiet_until = time.monotonic() + QUIET_REPEAT_SECONDS * (job.slide == self._last_slide)
        self._last_slide = job.slide
        analyzer = Analyzer(load_model(job.model), job.device, self._report_download, self._memory)
        with closing(analyzer.stream(job.slide, job.task, job.mpp, job.effort, scope=job.scope)) as stream:
            for update in stream:
                if not self._requests.empty():
                    return
                if isinstance(update.findings, Result) or time.monotonic() >= quiet_until:
                    self._reply(update)

    def _report_download(self, done_bytes: int, total_bytes: int) -> None:
        self._reply(Update("Downloading the encoder, once (MB)", done_bytes // 10**6, total_bytes // 10**6))

    def _reply(self, content: Update | str) -> None:
        self._send(Reply(self._number, content))


def main() -> None:
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints must stay out of the pipe.

    def send(message: Reply | Devices) -> None:
        pipe.write(framed(message))
        pipe.flush()

    # Before listening: on Windows, loading a library can hang while another thread waits on standard input.
    import napari_wsi_trust.analysis.pipeline  # noqa: F401
    from napari_wsi_trust.nn.devices import available_devices

    send(Devices(available_devices()))
    worker = Worker(send)
    threading.Thread(target=worker.listen, args=[sys.stdin.buffer], daemon=True).start()
    worker.serve()


if __name__ == "__main__":
    main()
