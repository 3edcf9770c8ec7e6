"""What a user does with the mouse and keys, and what they then see."""

from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from slides import MARK

from napari_wsi_trust.slide.geometry import Box

# The first analysis may download the encoder.
PATIENCE_MS = 300_000
LEFT = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton
LEFT_HALF = Box(MARK.x - 30, MARK.y - 30, MARK.width / 2 + 30, MARK.height + 60)
LASSO = [*LEFT_HALF.corners(), (LEFT_HALF.x, LEFT_HALF.y)]


def click(qtbot, button):
    assert button.isVisible()
    assert button.isEnabled()
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


def analyze(qtbot, dock):
    click(qtbot, dock.analyze_button)
    qtbot.waitUntil(dock.analyze_button.isEnabled, timeout=PATIENCE_MS)
    assert dock.verdict.headline.isVisible(), dock.message.text()


def export(dock, entry):
    assert dock.export_button.isEnabled()
    [action] = [each for each in dock.export_button.menu().actions() if each.text().startswith(entry)]
    assert action.isEnabled()
    action.trigger()


def named(viewer, word):
    return [layer for layer in viewer.layers if word in layer.name]


def show_result(dock, result):
    """As if the analysis had said this."""
    dock.stage.subject.result = result
    dock.overlays.draw(result)
    dock.run.changed.emit()


def canvas_of(dock):
    return dock.window().centralWidget().findChild(QOpenGLWidget)


def press(qtbot, dock, key, modifier=Qt.KeyboardModifier.NoModifier):
    dock.window().activateWindow()
    qtbot.waitUntil(dock.window().isActiveWindow)
    canvas_of(dock).setFocus()
    qtbot.keyClick(canvas_of(dock), key, modifier)
    qtbot.wait(100)  # Maps follow a zoom once it rests.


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
    return [name for name, layer in dock.overlays.map_layers().items() if layer.visible]


def centre(box):
    return box.x + box.width / 2, box.y + box.height / 2
