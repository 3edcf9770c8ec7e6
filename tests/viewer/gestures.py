"""What a user does with the mouse and keys, and what they then see."""

from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from slides import MARK
from test_dock import PATIENCE_MS

from napari_wsi_trust.slide.geometry import Box

LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
LEFT_HALF = Box(MARK.x - 30, MARK.y - 30, MARK.width / 2 + 30, MARK.height + 60)
LASSO = [*LEFT_HALF.corners(), (LEFT_HALF.x, LEFT_HALF.y)]


def canvas_of(dock):
    return dock.window().centralWidget().findChild(QOpenGLWidget)


def press(qtbot, dock, key, modifier=Qt.KeyboardModifier.NoModifier):
    canvas_of(dock).setFocus()
    qtbot.keyClick(canvas_of(dock), key, modifier)


def mouse(qtbot, dock, kind, x, y, button=NO_BUTTON, held=NO_BUTTON):
    """At a point of the slide."""
    canvas, view = canvas_of(dock), dock.lens.in_view()
    at = QPointF((x - view.x) / view.width * canvas.width(), (y - view.y) / view.height * canvas.height())
    QApplication.sendEvent(canvas, QMouseEvent(kind, at, at, button, held, Qt.KeyboardModifier.NoModifier))
    qtbot.wait(20)  # napari drops moves that come faster.


def drag(qtbot, dock, points):
    mouse(qtbot, dock, QEvent.Type.MouseButtonPress, *points[0], LEFT, LEFT)
    for point in points[1:]:
        mouse(qtbot, dock, QEvent.Type.MouseMove, *point, held=LEFT)
    mouse(qtbot, dock, QEvent.Type.MouseButtonRelease, *points[-1], LEFT)


def open_tab(dock, name):
    dock.tabs.setCurrentIndex([dock.tabs.tabText(index) for index in range(dock.tabs.count())].index(name))


def wait_for_verdict(qtbot, dock):
    qtbot.waitUntil(dock.analyze_button.isEnabled, timeout=PATIENCE_MS)


def shown_maps(dock):
    return [name for name, layer in dock.stage.maps().items() if layer.visible]


def centre(box):
    return box.x + box.width / 2, box.y + box.height / 2
