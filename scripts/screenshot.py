"""Make the README's and the guide's pictures: xvfb-run -s "-screen 0 1600x1000x24" python scripts/screenshot.py"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import shapely
from qtpy.QtCore import QRect
from qtpy.QtWidgets import QApplication, QDialog

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.app import open_window

DOCS = Path(__file__).parents[1] / "docs" / "pictures"
EPIDERMIS = [(20, 420), (300, 290), (620, 200), (900, 190), (900, 330), (620, 340), (330, 420), (150, 540), (20, 520)]


def settle(dock: AnalyzeDock) -> None:
    rounds_left = 25
    while rounds_left:
        rounds_left -= dock.analyze_button.isEnabled()
        QApplication.processEvents()
        time.sleep(0.02)
    for notice in dock.window().findChildren(QDialog):
        notice.hide()


def picture(dock: AnalyzeDock, tab: int, name: str) -> None:
    """Of the canvas and the dock."""
    dock.tabs.setCurrentIndex(tab)
    settle(dock)
    canvas, window = dock.window().centralWidget().geometry(), dock.window()
    part = QRect(canvas.x(), canvas.y(), window.width() - canvas.x(), canvas.height())
    window.grab(part).save(str(DOCS / f"{name}.jpg"), quality=80)


def main() -> None:
    (DOCS).mkdir(exist_ok=True)
    viewer, dock = open_window(SAMPLE_SLIDE)
    viewer.theme = "dark"
    viewer.window.resize(1366, 700)
    dock.analyze()
    settle(dock)
    dock.lens.show_whole_slide()
    settle(dock)
    dock.window().grab().save(str(DOCS / "screenshot.png"))

    dock.map_chooser.kinds["uncertainty"].click()
    dock.gallery.step(1)
    viewer.cursor.position = viewer.scene.camera.center[-2:]
    picture(dock, 0, "inspect")

    viewer.cursor.position = (-1, -1)
    dock.map_chooser.kinds["local term"].click()
    dock.challenge.strike_patch.click()
    dock.lens.show_whole_slide()
    picture(dock, 1, "challenge")

    viewer.theme = "light"
    dock.challenge.clear_strikes.click()
    settle(dock)
    dock.map_chooser.kinds["local term"].click()
    viewer.layers["patches"].visible = False
    dock.record.term.setEditText("skin")
    dock.record.note.setPlainText("The model has no task for skin.")
    dock.record.sketch.change([Region(shapely.Polygon(EPIDERMIS), "epidermis")])
    picture(dock, 2, "record")
    dock.client.shut_down()


if __name__ == "__main__":
    # The pictures' review must neither show nor replace the user's own.
    with tempfile.TemporaryDirectory() as folder, mock.patch("platformdirs.user_data_path", lambda _name: Path(folder)):
        main()
