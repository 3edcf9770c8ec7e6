"""Working through a case, two slides side by side, and work that outlasts the window."""

import subprocess
import sys

import numpy as np
import pytest
import shapely
from gestures import LEFT, PATIENCE_MS, centre, click, open_tab, press
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QInputDialog
from slides import MPP, dermis, write_svs

from napari_wsi_trust.result.review import load_review

KILLED_WHILE_WORKING = """
import os, sys, shapely
from pathlib import Path
from qtpy.QtWidgets import QApplication
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.app import open_window

_, dock = open_window(Path(sys.argv[1]))
dock.challenge.region.change([Region(shapely.box(0, 0, 500, 500), None)])
dock.challenge.struck_out.change([Region(shapely.box(0, 0, 100, 100), None)])
dock.measure.rulers.change([Region(shapely.LineString([(0, 0), (300, 400)]), "depth")])
dock.record.term.setEditText("polyp")
dock.settings.task.value = "colon"
dock.run.finished.connect(lambda _: os._exit(9))
dock.run.failed.connect(sys.exit)
dock.analyze()
QApplication.exec()
"""


@pytest.fixture
def case(tmp_path):
    """Three slides of one accession number, beside one of another."""
    names = "S27-0101-A1", "S27-0101-A2", "S27-0101-B1", "S27-0102-A1"
    return [write_svs(tmp_path / f"{name}.svs", dermis(600 + size, 600)) for size, name in enumerate(names)][:3]


def test_the_tray_steps_through_a_case_and_one_report_holds_all_of_it(qtbot, desk, case, choose, tmp_path, monkeypatch):
    viewer, dock = desk
    tray = dock.tray
    dock.open(case[1])
    assert (tray.isVisible(), tray.slides, tray.currentRow()) == (True, case, 1)
    qtbot.waitUntil(lambda: not tray.item(2).icon().isNull())
    dock.record.term.setEditText("the second's term")
    press(qtbot, dock, "s")
    assert ([layer.name for layer in viewer.layers], tray.currentRow()) == ([case[2].name], 2)
    qtbot.mouseClick(tray.viewport(), LEFT, pos=tray.visualItemRect(tray.item(0)).center())
    assert dock.verdict.name.text() == case[0].name

    open_tab(dock, "Record")
    choose(tmp_path / "case.html")
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("The author", True))
    click(qtbot, dock.record.report_button)
    page = (tmp_path / "case.html").read_text("utf-8")
    assert all(words in page for words in ("s term", "The author", *(slide.name for slide in case)))
    assert "S27-0102" not in page

    case[1].write_bytes(b"damaged")
    qtbot.mouseClick(tray.viewport(), LEFT, pos=tray.visualItemRect(tray.item(1)).center())
    assert (dock.stage.subject.path, tray.currentRow()) == (case[0], 0)
    dock.open(tmp_path / "S27-0102-A1.svs")
    assert not tray.isVisible()


def test_two_views_pan_together_until_they_are_unlinked(qtbot, desk, case):
    _, dock = desk
    second = dock.tools.second_view
    pane = second.pane

    def drag_pane(by_px):
        for kind, x in ((QEvent.Type.MouseButtonPress, 200), (QEvent.Type.MouseMove, 200 + by_px)):
            at = QPointF(x, 200)
            QApplication.sendEvent(pane, QMouseEvent(kind, at, at, LEFT, LEFT, Qt.KeyboardModifier.NoModifier))

    def centres():
        return np.array([centre(dock.lens.in_view()), centre(pane.in_view())])

    dock.open(case[0])
    dock.lens.magnify(20)
    second.show_same_slide()
    assert pane.screen_mpp == pytest.approx(4 * dock.lens.screen_mpp)
    second.show_slide(case[1])
    qtbot.wait(100)
    assert (second.name.text(), pane.grab().toImage().pixelColor(pane.rect().center()).red() > 50) == (
        case[1].name,
        True,
    )
    before = centres()
    drag_pane(-50)
    assert centres() - before == pytest.approx(np.array([(50 * pane.screen_mpp / MPP, 0)] * 2))

    second.link.click()
    before = centres()
    drag_pane(-50)
    dock.lens.centre_on(before[0][0], before[0][1] + 30)
    assert centres() - before == pytest.approx(np.array([(0, 30), (50 * pane.screen_mpp / MPP, 0)]))
    second.link.click()
    dock.open(case[2])
    assert not second.isVisible()


def test_the_verdict_the_region_and_all_own_work_come_back_after_a_kill(qtbot, desk, case):
    viewer, dock = desk
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WORKING, case[0]], timeout=PATIENCE_MS / 1000)
    assert killed.returncode == 9
    dock.open(case[0])
    assert (dock.run.is_running, dock.stage.subject.is_result_current) == (False, True)
    assert "in the chosen region" in dock.verdict.headline.text()
    assert shapely.from_wkt(load_review(case[0]).scope.struck_out_wkt).area == 100 * 100
    assert [viewer.layers[name].nshapes for name in ("analyse only", "struck out")] == [1, 1]
    assert (dock.record.term.currentText(), list(viewer.layers["my rulers"].features["caption"])) == (
        "polyp",
        ["depth: 250 µm"],
    )
