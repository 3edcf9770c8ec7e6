"""Slow work that needs no widget, on another thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from qtpy.QtCore import QEventLoop, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QDialog, QLabel, QProgressBar, QPushButton, QVBoxLayout, QWidget

from napari_wsi_trust.errors import TrustError

Answer = TypeVar("Answer")
#: Is told how much is done, and of how much. It raises once the user has clicked Stop.
Report = Callable[[int, int], None]

DIALOG_DELAY_MS = 700
BAR_PX = 260


class Stopped(TrustError):
    """The user clicked Stop."""


class Errands(QObject):
    """Runs functions one after another, and hands each one's outcome to the window's thread."""

    _finished = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, "errands")
        self._finished.connect(self._hand_over, Qt.ConnectionType.QueuedConnection)

    def start(self, work: Callable[[], Answer], take: Callable[[Future[Answer]], object]) -> Future[Answer]:
        """Queue the work. `take` is not called if the returned future is cancelled."""
        future = self._thread.submit(work)
        future.add_done_callback(lambda _: self._announce(take, future))
        return future

    def _announce(self, take: Callable[[Future[Any]], object], future: Future[Any]) -> None:
        with suppress(RuntimeError):  # The window has closed meanwhile.
            self._finished.emit(take, future)

    def _hand_over(self, take: Callable[[Future[Any]], object], future: Future[Any]) -> None:
        if not future.cancelled():
            take(future)


class _Waiting(QDialog):
    """Not Qt's progress dialog, which shows itself when it sees fit and runs the event loop from its setter."""

    _progressed = Signal(int, int)

    def __init__(self, doing: str, window: QWidget | None) -> None:
        super().__init__(window, windowTitle="WSI Trust", modal=True)
        self.is_stopped = False
        self._bar = QProgressBar(maximum=0, minimumWidth=BAR_PX)
        layout = QVBoxLayout(self)
        for part in (QLabel(doing), self._bar, QPushButton("Stop", clicked=self.reject)):
            layout.addWidget(part)
        self._progressed.connect(self._show_progress)

    def report(self, done: int, total: int) -> None:
        if self.is_stopped:
            raise Stopped("Stopped.")
        self._progressed.emit(done, total)

    def reject(self) -> None:
        self.is_stopped = True
        super().reject()

    def _show_progress(self, done: int, total: int) -> None:
        self._bar.setMaximum(total)
        self._bar.setValue(done)


def waited_for(work: Callable[[Report], Answer], doing: str, window: QWidget | None) -> Answer:
    """Return what the work returns. Meanwhile the window is drawn, and shows progress and a Stop button."""
    dialog = _Waiting(doing, window)
    loop = QEventLoop()
    dialog.rejected.connect(loop.quit)
    future = Errands(dialog).start(lambda: work(dialog.report), lambda _: loop.quit())
    # Quick work needs no dialog. Until there is one, clicks wait, so that none changes the slide under the work.
    delay = QTimer(dialog, singleShot=True, interval=DIALOG_DELAY_MS, timeout=loop.quit)
    delay.start()
    loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    delay.stop()
    if not future.done():
        dialog.show()
        loop.exec()
        had_focus = dialog.isActiveWindow()
        dialog.hide()
        if window and had_focus:
            window.activateWindow()
    dialog.deleteLater()
    if dialog.is_stopped:
        raise Stopped("Stopped.")
    return future.result()
