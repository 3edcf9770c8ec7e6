"""Analysing the Worklist's slides one after another, in a worker of its own."""

from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QProcess, Qt, Signal

from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.batch.results import keep_result
from napari_wsi_trust.errors import explain
from napari_wsi_trust.messages import Analysis
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.viewer.client import WorkerClient
from napari_wsi_trust.viewer.widgets.background import Errands
from napari_wsi_trust.viewer.worklist.slides import Question


class Analyses(QObject):
    """A queue of slides. Each result goes among the user's own, and a slide that has one there is passed over."""

    #: A slide, and why it has no result if it has none.
    finished = Signal(object, str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._errands = Errands(self)
        self._question = Question(None)
        #: The first is under way.
        self.queue: list[Path] = []
        #: The key of the analysis that the worker is on, if it is on any.
        self._key: str | None = None
        self._errand: Future[Any] | None = None
        #: Made when it is first needed, since it loads torch.
        self.client: WorkerClient | None = None

    def add(self, slides: Iterable[Path], question: Question, *, first: bool = False) -> None:
        """Queue slides: last, or next after the one that is under way."""
        self._question = question
        under_way = self.queue[:1]
        waiting = [*slides, *self.queue[1:]] if first else [*self.queue[1:], *slides]
        self.queue = list(dict.fromkeys([*under_way, *waiting]))
        if not under_way:
            self._begin()

    def stop(self) -> None:
        """Empty the queue, and end the worker."""
        self.queue = []
        self._key = None
        self._errand = None
        if self.client:
            self.client.shut_down()

    def _begin(self) -> None:
        if self.queue:
            self._errand = self._errands.start(partial(_job, self.queue[0], self._question), self._send)

    def _send(self, prepared: Future[Any]) -> None:
        if prepared is not self._errand:
            return
        if prepared.exception() or prepared.result() is None:
            self._end_errand(prepared)
            return
        job, self._key = prepared.result()
        if self.client is None:
            self.client = WorkerClient(self)
            self.client.updated.connect(self._take)
            self.client.failed.connect(self._fail)
            self.client.ended.connect(self._follow_worker_end, Qt.ConnectionType.QueuedConnection)
        self.client.run(job)

    def _take(self, update: Update) -> None:
        result = update.findings
        if self._key and isinstance(result, Result) and not result.provisional:
            self._errand = self._errands.start(partial(keep_result, result, self._key), self._end_errand)
            self._key = None

    def _follow_worker_end(self) -> None:
        if self.client and self.client.process.state() == QProcess.ProcessState.NotRunning:
            self._fail("The analysis ended unexpectedly, perhaps for lack of memory; click Analyze all to try again.")

    def _fail(self, reason: str) -> None:
        if self._key:
            self._key = None
            self._end(reason)

    def _end_errand(self, errand: Future[Any]) -> None:
        if errand is self._errand:
            error = errand.exception()
            self._end(explain(error) if isinstance(error, Exception) else "")

    def _end(self, failure: str) -> None:
        slide = self.queue.pop(0)
        self._begin()
        self.finished.emit(slide, failure)


def _job(slide: Path, question: Question) -> tuple[Analysis, str] | None:
    if question.result_for(slide):
        return None
    request = question.request_for(slide)
    return Analysis(slide, request), analysis_key(slide, request)
