"""How the plugin's docks find the Analyze dock, and share its side of the window."""

from typing import TYPE_CHECKING

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from napari_wsi_trust.viewer.canvas.napari_tuning import unwrapped

if TYPE_CHECKING:
    from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock

PLUGIN = "napari-wsi-trust"
ANALYZE = "Analyze"


def analyze_dock(viewer: napari.Viewer) -> "AnalyzeDock":
    """Return the viewer's Analyze dock, which is opened if need be."""
    dock: AnalyzeDock = unwrapped(viewer).window.add_plugin_dock_widget(PLUGIN, ANALYZE)[1]
    return dock


def frame_of(widget: QWidget) -> QDockWidget | None:
    """Return the frame that napari has put around a dock, if it has yet."""
    while widget is not None and not isinstance(widget, QDockWidget):
        widget = widget.parentWidget()
    return widget


def place_beside(dock: QWidget) -> None:
    """Make the dock a tab beside the Analyze dock. A laptop's screen has no other room that spares the slide."""
    frame = frame_of(dock)
    if frame is None or not isinstance(window := frame.parentWidget(), QMainWindow):
        return
    for other in window.findChildren(QDockWidget):
        if other is not frame and other.windowTitle().startswith(ANALYZE):
            window.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
            window.tabifyDockWidget(other, frame)
            frame.show()
            frame.raise_()
    for each in (frame, *window.tabifiedDockWidgets(frame)):
        each.setWindowTitle(each.windowTitle().partition(" (")[0])  # The plugin's name would crowd out the tabs.
