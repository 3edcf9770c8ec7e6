"""Make the README's picture: xvfb-run -s "-screen 0 1600x1000x24" python scripts/screenshot.py"""

import time
from pathlib import Path

from qtpy.QtWidgets import QApplication, QDialog

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.viewer.app import open_window

viewer, dock = open_window(SAMPLE_SLIDE)
viewer.window.resize(1600, 950)
dock.analyze()
while dock.client.is_busy:
    QApplication.processEvents()
    time.sleep(0.02)
for notice in dock.window().findChildren(QDialog):
    notice.hide()
viewer.reset_view()
QApplication.processEvents()
viewer.screenshot(Path(__file__).parents[1] / "docs" / "screenshot.png", canvas_only=False, flash=False)
dock.client.shut_down()
