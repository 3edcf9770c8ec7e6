"""What the benchmarks of the window share."""

import time
from collections.abc import Callable

from qtpy.QtCore import QCoreApplication
from qtpy.QtWidgets import QOpenGLWidget, QWidget

WINDOW_PX = 1600, 1000
QUIET_TURNS = 3


def canvas_of(window: QWidget) -> QOpenGLWidget:
    return window.centralWidget().findChild(QOpenGLWidget)


def seconds_of(act: Callable[[], object]) -> float:
    started = time.perf_counter()
    act()
    return time.perf_counter() - started


def seconds_until_drawn(window: QWidget, act: Callable[[], object]) -> float:
    """To the end of the last frame that `act` causes. napari may draw, then read the slide, and then draw again."""
    canvas, frames = canvas_of(window), []
    connection = canvas.frameSwapped.connect(lambda: frames.append(None))
    seconds, quiet_turns = seconds_of(act), 0
    while quiet_turns < QUIET_TURNS:
        frames.clear()
        seconds += seconds_of(QCoreApplication.processEvents)
        quiet_turns = 0 if frames else quiet_turns + 1
    canvas.frameSwapped.disconnect(connection)
    return seconds


def wait(until: Callable[[], object]) -> list[float]:
    """Keep the window running. Returns the seconds of each turn of its event loop, in which it could not answer."""
    turns = []
    while not until():
        turns.append(seconds_of(QCoreApplication.processEvents))
        time.sleep(0.002)
    return turns


def idle(seconds: float) -> list[float]:
    end = time.perf_counter() + seconds
    return wait(lambda: time.perf_counter() > end)
