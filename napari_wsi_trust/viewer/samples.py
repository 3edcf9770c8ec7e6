"""The samples in the window, for `wsi-trust demo` and napari's File > Open Sample."""

from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from napari_wsi_trust import colon_sample
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.canvas.layers import LayerData
from napari_wsi_trust.viewer.docks import analyze_dock
from napari_wsi_trust.viewer.reader import read
from napari_wsi_trust.viewer.teach.dock import teach_dock
from napari_wsi_trust.viewer.widgets.background import waited_for


def read_colon_sample() -> list[LayerData]:
    """Download the colon sample if need be, return its layer, and analyse it once napari has added that."""
    dock = analyze_dock(napari.current_viewer())
    path: Path = waited_for(colon_sample.fetch_colon_sample, "Downloading the colon sample (5 MB)", dock.window())
    QTimer(dock, singleShot=True, timeout=lambda: analyze_colon_sample(dock)).start()
    return read(path)


def analyze_colon_sample(dock: AnalyzeDock) -> None:
    """Analyse the colon sample, which is the current slide, with the starter."""
    dock.stage.follow_viewer()
    dock.settings.model.value = STARTER_MODEL
    dock.settings.choose_task(colon_sample.TASK)
    dock.show_credit(colon_sample.CREDIT)
    dock.analyze()


def show_skin_sample(dock: AnalyzeDock) -> None:
    """Map the skin sample, which is the current slide, from a few strokes. The starter has no task for skin."""
    teach_dock(dock.stage.viewer).show_sample()
