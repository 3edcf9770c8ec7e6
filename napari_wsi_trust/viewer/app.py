"""A napari window with the dock open."""

from pathlib import Path

import napari

from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.reader import DOCK, PLUGIN, read


def open_window(path: Path | None) -> tuple[napari.Viewer, AnalyzeDock]:
    layers = read(path) if path else []  # A bad file is reported before a window opens.
    viewer = napari.Viewer(title="WSI Trust")
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, DOCK)
    dock.stage.add(layers)
    return viewer, dock


def run(path: Path | None, *, analyze: bool) -> None:
    _viewer, dock = open_window(path)
    if analyze:
        dock.analyze()
    napari.run()
