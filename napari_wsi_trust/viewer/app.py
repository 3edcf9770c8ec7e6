"""A napari window that is given over to the slide."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QDockWidget, QMainWindow

from napari_wsi_trust.viewer.analyze.dock import WIDTH_PX, AnalyzeDock
from napari_wsi_trust.viewer.docks import analyze_dock, frame_of
from napari_wsi_trust.viewer.reader import read


def open_window(path: Path | None) -> tuple[napari.Viewer, AnalyzeDock]:
    """Open a maximised window with the Analyze dock, and the slide or result if one is given."""
    layers = read(path) if path else []  # A bad file is reported before a window opens.
    viewer = napari.Viewer(title="WSI Trust")
    dock = analyze_dock(viewer)
    _clear_for_slide(dock)
    dock.stage.add(layers)
    return viewer, dock


def run(path: Path | None, begin: Callable[[AnalyzeDock], object] | None = None) -> None:
    """Open the window, let `begin` start something in it, and return when the user closes it."""
    _viewer, dock = open_window(path)
    if begin:
        begin(dock)
    napari.run()


def _clear_for_slide(dock: AnalyzeDock) -> None:
    """Fold napari's own panels away. Its Window menu brings them back."""
    frame = frame_of(dock)
    window: QMainWindow = dock.window()
    for panel in window.findChildren(QDockWidget):
        if window.dockWidgetArea(panel) == Qt.DockWidgetArea.LeftDockWidgetArea:
            panel.hide()
    # On Qt 5 napari greets every start with a notice about Qt 5, on top of the tissue.
    for notice in window.findChildren(QDialog):
        if "PyQt5" in getattr(getattr(notice, "message", None), "text", str)():
            notice.hide()
    window.statusBar().hide()
    window.resizeDocks([frame], [WIDTH_PX], Qt.Orientation.Horizontal)
    window.setGeometry(window.screen().availableGeometry())
    window.showMaximized()
