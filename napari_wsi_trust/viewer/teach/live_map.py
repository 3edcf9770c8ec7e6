"""The dock's copy of the map, which the worker process keeps up to date with the lesson."""

from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching import messages
from napari_wsi_trust.teaching.lesson import TaughtSlide
from napari_wsi_trust.teaching.tissue_map import TissueMap
from napari_wsi_trust.viewer.teach.notebook import Notebook
from napari_wsi_trust.viewer.worker_process import WorkerProcess

VIEW_REST_MS = 60
DIED = "The teaching process ended, perhaps for lack of memory. Your strokes are saved; paint another to go on."


class LiveMap(QObject):
    """Sends the worker what the user has done, and passes on only what still holds of its answers."""

    #: With whether these are the first changes for the lesson or the view.
    mapped = Signal(bool)
    #: With any content but the map's.
    answered = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.map: TissueMap | None = None
        #: How much of the map is the present lesson's.
        self.done_share = 0.0
        self._number = 0
        self._visit = 0
        self._visited: object = None
        self._is_awaited = False
        self._view: Box | None = None
        self._outlines = messages.Outlines(())
        self._after_move = QTimer(self, singleShot=True, interval=VIEW_REST_MS, timeout=self._send_view)
        self.process = WorkerProcess("napari_wsi_trust.teaching.worker", self)
        self.process.received.connect(self._take)
        self.process.died.connect(lambda: self.answered.emit(messages.Said(DIED, is_problem=True)))

    def teach(self, notebook: Notebook, slide: TaughtSlide | None, device: str, view: Box) -> None:
        """Have the worker learn the lesson and map the slide, from this view outwards."""
        lesson = notebook.lesson.with_slide(slide) if slide else notebook.lesson
        visited = slide and (slide.path, slide.fingerprint, slide.mpp), notebook.folder, lesson.encoder, lesson.tile_mpp
        if visited != self._visited:
            self._visited = visited
            self._visit += 1
            self.map = None
        self._number += 1
        self.done_share = 0.0
        self._view = view
        self._is_awaited = True
        if not self.process.is_running:
            self.process.launch()
            self.process.send(self._outlines)
        counts = {"number": self._number, "visit": self._visit}
        self.process.send(
            messages.Teach(**counts, folder=notebook.folder, lesson=lesson, slide=slide, device=device, view=view)
        )

    def look(self, view: Box) -> None:
        """Have this view mapped next, once it has stopped moving."""
        self._view = view
        self._after_move.start()

    def pause(self) -> None:
        """Leave the processor free until the next lesson or view."""
        self._view = None
        self._send_view()

    def measure_in(self, outlines: messages.Outlines) -> None:
        """Ask for the areas inside these outlines too."""
        self._outlines = outlines
        self.process.send(outlines)

    def ask(self, question: messages.Question) -> None:
        """Put a question to the worker."""
        if self.process.is_running:
            self.process.send(question)
        else:
            self.answered.emit(messages.Said(DIED, is_problem=True))

    def _send_view(self) -> None:
        self._after_move.stop()
        self._is_awaited = True
        self.process.send(messages.Look(self._view))

    def _take(self, answer: messages.Answer) -> None:
        content = answer.content
        is_current = answer.number == self._number
        if isinstance(content, messages.Said):
            self.answered.emit(content)
        elif answer.visit != self._visit:
            return
        elif isinstance(content, messages.NewMap):
            self.map = content.unpacked()
        elif isinstance(content, messages.Mapped):
            for window, support in content.supports:
                assert self.map
                self.map.support[:, *window] = support
            if is_current:
                self.done_share = content.done_share
                self.mapped.emit(self._is_awaited or content.done_share == 1)
                self._is_awaited = False
        elif is_current or not isinstance(content, messages.Learnt | messages.Areas):
            self.answered.emit(content)
