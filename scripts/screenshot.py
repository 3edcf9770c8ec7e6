"""Make the manual's pictures of the window: xvfb-run -s "-screen 0 1366x700x24" python scripts/screenshot.py"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import shapely
from qtpy.QtWidgets import QApplication

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.lab import name_lab
from napari_wsi_trust.result.maps import MapKind
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.teach.dock import teach_dock

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
EPIDERMIS = [(20, 420), (300, 290), (620, 200), (900, 190), (900, 330), (620, 340), (330, 420), (150, 540), (20, 520)]
THICKNESS = [(700, 200), (705, 335)]
QUIET_ROUNDS = 40


def save(dock: AnalyzeDock, name: str) -> None:
    """Wait until the analysis and the drawing have ended, and picture the window."""
    rounds_left = QUIET_ROUNDS
    while rounds_left:
        if not dock.run.is_running:
            rounds_left -= 1
        QApplication.processEvents()
        time.sleep(0.02)
    dock.window().grab().save(str(PICTURES / name), quality=-1 if name.endswith(".png") else 80)


def main() -> None:
    name_lab("my lab")
    viewer, dock = open_window(SAMPLE_SLIDE)
    viewer.theme = "dark"
    dock.settings.choose_task("lung")
    dock.analyze()
    save(dock, "screenshot.png")

    dock.maps.show_kind(None)
    viewer.layers["patches"].visible = False
    dock.measure.regions.change([Region(shapely.Polygon(EPIDERMIS), "epidermis")])
    dock.measure.rulers.change([Region(shapely.LineString(THICKNESS), "thickness")])
    dock.show_tab(dock.measure)
    save(dock, "measure.jpg")

    dock.maps.show_kind(MapKind.ATTENTION)
    dock.show_tab(dock.record)
    dock.record.term.setEditText("skin")
    dock.tools.second_view.show_same_slide()
    dock.tools.second_view.pane.screen_mpp = 0.35
    dock.tools.second_view.pane.zoomed.emit()
    save(dock, "side-by-side.jpg")
    dock.client.shut_down()

    dock.tools.second_view.dismiss()
    dock.maps.show_kind(None)
    dock.edits.change(Review())
    teach = teach_dock(viewer)
    teach.show_sample()
    while not (teach.areas and teach.live.done_share == 1 and teach.map_layer.layer is not None):
        QApplication.processEvents()
        time.sleep(0.02)
    save(dock, "teach.jpg")
    viewer.window.remove_dock_widget(teach)


if __name__ == "__main__":
    # The pictures' review must neither show nor replace the user's own.
    with tempfile.TemporaryDirectory() as folder, mock.patch("platformdirs.user_data_path", lambda _name: Path(folder)):
        main()
