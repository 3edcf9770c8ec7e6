"""The process in which the viewer's analyses run. It ends when its input closes.

Importing timm into a process with an open Mesa window crashes it. A process of its own also keeps the window
fluid, and a GPU error costs only the analysis.
"""

import gc
import queue
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import explain
from napari_wsi_trust.messages import Analysis, Answer, Devices, Order, Preload, Reply
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.pipes import listen, take_output
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.slide.slide import Slide

if TYPE_CHECKING:
    from napari_wsi_trust.analysis.pipeline import Analyzer

# An analysis from memory reaches a verdict sooner than the window could draw its progress.
QUIET_REPEAT_SECONDS = 1.0
# Without a graphics card, every change to the progress bar costs a repaint of the whole window.
PROGRESS_SECONDS = 0.5


class Worker:
    """Does the latest order that the viewer has sent."""

    def __init__(self, send: Callable[[Answer], None]) -> None:
        self._send = send
        self.orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self._number = 0
        self._last_slide: Path | None = None

    def serve(self) -> None:
        """Answer each order that no later one has replaced."""
        while True:
            request = self.orders.get()
            self._number = request.number
            if request.job and self.orders.empty():
                self.answer(request.job)

    def answer(self, job: Analysis | Preload) -> None:
        """Do one job, and send its findings or the reason for its failure."""
        if isinstance(job, Preload):
            with suppress(Exception):  # The analysis will meet the same error, and report it.
                self._preload(job)
            self._send(job)
            return
        try:
            self._run(job)
        except Exception as error:
            self._reply(explain(error))

    def _analyzer(self, model: Path, device: str) -> "Analyzer":
        from napari_wsi_trust.analysis.pipeline import Analyzer
        from napari_wsi_trust.model.folder import load_model

        return Analyzer(load_model(model), device, self._report_download)

    def _preload(self, job: Preload) -> None:
        """The encoder stays loaded for the next analysis. Only a click on Analyze may download it."""
        from napari_wsi_trust.encoder.download import on_disk
        from napari_wsi_trust.features.store import SlideStore

        spec = read_config(job.model).trained_on
        if isinstance(spec, EncoderSpec) and on_disk(spec.source, spec.weights_file, spec.revision):
            self._analyzer(job.model, job.device)
        if job.slide and self.orders.empty():
            path, mpp = job.slide
            with Slide(path) as slide:
                SlideStore(slide).tissue(mpp)

    def _run(self, job: Analysis) -> None:
        quiet_until = time.monotonic() + QUIET_REPEAT_SECONDS * (job.slide == self._last_slide)
        self._last_slide = job.slide
        stage = ""
        sent_at = 0.0
        with closing(
            self._analyzer(job.request.model_folder, job.request.device).stream(job.slide, job.request)
        ) as stream:
            for update in stream:
                if not self.orders.empty():
                    return
                now = time.monotonic()
                is_news = update.findings or update.stage != stage or now >= sent_at + PROGRESS_SECONDS
                if isinstance(update.findings, Result) or (is_news and now >= quiet_until):
                    self._reply(update)
                    stage = update.stage
                    sent_at = now

    def _report_download(self, done_bytes: int, total_bytes: int) -> None:
        self._reply(Update("Downloading the encoder, once (MB)", done_bytes // 10**6, total_bytes // 10**6))

    def _reply(self, content: Update | str) -> None:
        self._send(Reply(self._number, content))


def main() -> None:
    """Answer the orders on standard input, on standard output."""
    send = take_output()
    # Searching the objects that the imports make for garbage would add a third to their time.
    gc.disable()
    import napari_wsi_trust.analysis.pipeline  # noqa: F401
    from napari_wsi_trust.encoder.devices import find_devices

    gc.freeze()
    gc.enable()

    send(Devices(*find_devices()))
    worker = Worker(send)
    listen(worker.orders)
    worker.serve()


if __name__ == "__main__":
    main()
