"""Slow work on the window's own thread, without holding the window up."""

from collections.abc import Iterator

from qtpy.QtCore import QObject, QTimer, Signal

REST_MS = 5


class Pacer(QObject):
    """Runs a generator. At each yield the window paints, and then answers the user."""

    finished = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._steps: Iterator[None] | None = None
        self._rest = QTimer(self, singleShot=True, interval=REST_MS, timeout=self._step)
        # Qt paints before it looks at timers, so the rest begins after the paint however long that takes.
        self._after_paint = QTimer(self, singleShot=True, timeout=self._rest.start)

    def start(self, steps: Iterator[None]) -> None:
        """Run these steps, in place of any that are left."""
        self.cancel()
        self._steps = steps
        self._after_paint.start()

    def cancel(self) -> None:
        """Drop the steps that are left."""
        self._steps = None
        self._rest.stop()
        self._after_paint.stop()

    def _step(self) -> None:
        steps = self._steps
        is_done = True
        try:
            is_done = steps is None or next(steps, self) is self
        finally:  # A step that raises is the last.
            if steps is self._steps and is_done:
                self._steps = None
                self.finished.emit()
            elif steps is self._steps:
                self._after_paint.start()
