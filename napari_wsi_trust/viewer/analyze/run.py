"""The analysis that is under way, from the click to its last overlay."""

import gc
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_wsi_trust.batch.results import keep_result
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.messages import Analysis, Preload
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.slide.scope import Scope
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.client import WorkerClient
from napari_wsi_trust.viewer.widgets.background import Errands


class Phase(Enum):
    """How far a run has come."""

    IDLE = auto()
    #: There is no verdict of this run yet.
    LOOKING = auto()
    PROVISIONAL = auto()
    #: The last verdict is in, and its maps are being drawn.
    DRAWING = auto()


class Run(QObject):
    """Analyses the current slide, and gives it each verdict as it comes. Leaving the slide stops the run."""

    #: The phase or the slide's result has changed.
    changed = Signal()
    progressed = Signal(object)
    failed = Signal(str)
    #: This Result is now among the user's results.
    finished = Signal(object)

    def __init__(self, stage: Stage, overlays: Overlays) -> None:
        super().__init__(stage)
        self._stage = stage
        self._overlays = overlays
        self._subject: Subject | None = None
        #: A change from this, and no other edit, starts an analysis.
        self._last_scope: Scope | None = None
        self._errands = Errands(self)
        self.phase = Phase.IDLE
        #: Of the run that is under way, or of the last one.
        self.request: AnalysisRequest | None = None
        self.client = WorkerClient(self)
        self.client.updated.connect(self._take)
        self.client.failed.connect(self._fail)
        self.client.ended.connect(self._follow_worker_end)
        overlays.pacer.finished.connect(self._end_if_drawn)
        stage.subject_changed.connect(self._follow_subject)

    @property
    def is_running(self) -> bool:
        """Whether a run is under way."""
        return self.phase is not Phase.IDLE

    def preload(self, wanted: Preload) -> None:
        """Let the worker get ready, unless it has better to do."""
        if not self.is_running:
            self.client.preload(wanted)

    def start(self, subject: Subject, request: AnalysisRequest) -> None:
        """Begin at the slide's scale and on its chosen tissue, in place of any run that is under way."""
        subject.require_unchanged()
        # A request names a scale only where it overrides the file's, as the Worklist's do.
        mpp = None if subject.mpp == subject.stated_mpp else subject.mpp
        request = replace(request, mpp=mpp, scope=subject.scope, region=None)
        self.client.run(Analysis(subject.path, request))
        self._subject = subject
        self.request = request
        self.phase = Phase.LOOKING
        self._overlays.pacer.cancel()
        gc.freeze()  # Searching all of napari's objects for garbage takes a fifth of a second.
        self.changed.emit()
        self.progressed.emit(Update("Analysing again" if subject.result else "Loading the model"))

    def follow_scope(self, chosen_model: Path, device: str) -> None:
        """Analyse again if the user has changed which tissue the verdict is about."""
        subject = self._stage.subject
        if subject is None or subject.scope == self._last_scope:
            return
        self._last_scope = subject.scope
        if self.is_running and self.request:
            self.start(subject, self.request)
        elif subject.result and subject.result.slide.scope != subject.scope:
            self.start(subject, replace(_request_behind(subject.result, chosen_model), device=device))

    def stop(self) -> None:
        """End the run, and keep the last verdict that was reached with the overlays that belong to it."""
        subject = self._subject
        if subject is None:
            return
        if self.phase is not Phase.DRAWING:
            self.client.stop()
        gc.unfreeze()
        self._subject = None
        self.phase = Phase.IDLE
        if subject.result:
            subject.result = subject.result.stopped()
        if subject is self._stage.subject:
            self._overlays.draw(subject.result)
        self.changed.emit()

    def _follow_subject(self) -> None:
        self.stop()
        self._last_scope = self._stage.subject.scope if self._stage.subject else None

    def _take(self, update: Update) -> None:
        self._stage.follow_viewer()
        subject = self._subject
        findings = update.findings
        if subject is None:
            return
        try:
            if findings:
                subject.require_unchanged(findings.slide.fingerprint)
        except TrustError as error:
            self._fail(str(error))
            return
        if isinstance(findings, Result):
            subject.result = findings
            self.phase = Phase.PROVISIONAL if findings.provisional else Phase.DRAWING
            self._overlays.draw_gradually(findings, is_final=not findings.provisional)
            if not findings.provisional:
                self._errands.start(partial(_kept, findings), lambda kept: self._announce(findings, kept.result()))
            self.changed.emit()
        elif findings and subject.result is None:  # Once there is a verdict, the maps are the ones behind it.
            self._overlays.draw_gradually(findings, is_final=False)
        self.progressed.emit(Update("Drawing the maps") if self.phase is Phase.DRAWING else update)

    def _announce(self, result: Result, problem: str) -> None:
        if problem:
            self.failed.emit(f"This verdict will not come back when you open the slide again. {problem}")
        else:
            self.finished.emit(result)

    def _end_if_drawn(self) -> None:
        if self.phase is Phase.DRAWING:
            self.stop()
            self.progressed.emit(Update(""))

    def _follow_worker_end(self) -> None:
        if self.phase in (Phase.LOOKING, Phase.PROVISIONAL):
            self._fail("The analysis ended unexpectedly, perhaps for lack of memory; click Analyze to try again.")

    def _fail(self, reason: str) -> None:
        self.stop()
        self.failed.emit(reason)


def _request_behind(result: Result, chosen_model: Path) -> AnalysisRequest:
    """A challenge is put to the very model that gave the verdict: where it was then, or as it is chosen now."""
    request = result.request or AnalysisRequest(task=result.task)
    for candidate in (request, replace(request, model=chosen_model)):
        with suppress(OSError):
            if model_digest(candidate.model_folder) == result.model_digest:
                return candidate
    raise TrustError(f"This verdict is from another model called {result.model}; click Analyze for a new one.")


def _kept(result: Result) -> str:
    """Return why the result could not be kept, if it could not."""
    try:
        keep_result(result)
    except (TrustError, OSError) as error:
        return explain(error)
    return ""
