import csv
from pathlib import Path

import numpy as np
import pytest
import shapely
from cohorts import epidermis, write_sheet
from qtpy.QtCore import QPoint, QProcess, Qt
from slides import dermis, write_tiff

from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.reader import PLUGIN
from napari_wsi_trust.viewer.train.dock import SHEET
from napari_wsi_trust.viewer.widgets.command_dock import frame_of

# The first analysis may download the encoder.
PATIENCE_MS = 300_000


def opened(qtbot, window, name):
    viewer, analyze = window
    analyze.client.shut_down()  # These docks have no use for its worker.
    dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
    qtbot.wait(50)
    return dock


def click(qtbot, button):
    assert button.isVisible()
    assert button.isEnabled()
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


def finish(qtbot, dock):
    qtbot.waitUntil(lambda: not dock.is_running, timeout=PATIENCE_MS)


def column(table, number):
    return [table.model().index(row, number).data() for row in range(table.model().rowCount())]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slides" / "more").mkdir(parents=True)
    write_tiff(tmp_path / "slides" / "a.tiff", dermis(400, 300))
    write_tiff(tmp_path / "slides" / "more" / "a.tiff", epidermis(400, 300))
    (tmp_path / "slides" / "=broken.svs").write_text("not a slide")
    return tmp_path / "slides"


def test_a_folder_is_analysed_stepped_through_and_exported(qtbot, window, choose, folder, monkeypatch):
    viewer, analyze = window
    dock = opened(qtbot, window, "Worklist")
    analyze.settings.task.value = "colon"
    monkeypatch.setattr("napari_wsi_trust.viewer.worklist.dock.SLIDES_A_COMMAND", 2)
    choose(folder)
    click(qtbot, dock.folder_button)
    assert column(dock.table, 2) == ["not analysed"] * 3
    header = dock.table.horizontalHeader()
    for _ in range(2):
        qtbot.mouseClick(header.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(header.sectionPosition(1) + 20, 5))
    assert [Path(name) for name in column(dock.table, 1)] == [Path("more/a.tiff"), Path("a.tiff"), Path("=broken.svs")]
    header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)

    click(qtbot, dock.analyze_button)
    click(qtbot, dock.stop_button)
    assert (dock.process.state(), dock.message.text()[:7]) == (QProcess.ProcessState.NotRunning, "Stopped")
    click(qtbot, dock.analyze_button)
    dock.process.waitForStarted()
    dock.process.kill()
    finish(qtbot, dock)
    assert "process ended" in dock.message.text()
    click(qtbot, dock.analyze_button)
    finish(qtbot, dock)
    assert "2 of 3 analysed, 1 failed. Model starter, task colon" in dock.message.text()
    assert column(dock.table, 1)[-1] == "=broken.svs"
    assert "not in a supported format" in column(dock.table, 3)[-1]

    first, second, _ = dock.table.cases()
    frame_of(dock).parentWidget().activateWindow()
    qtbot.waitUntil(dock.isActiveWindow, timeout=PATIENCE_MS)
    for key, case in ((Qt.Key.Key_PageDown, first), (Qt.Key.Key_PageDown, second), (Qt.Key.Key_PageUp, first)):
        qtbot.keyClick(analyze, key)
        assert (analyze.result.slide.path, analyze.result.status) == (case.path, case.status)
    assert sum("a.tiff" in layer.name for layer in viewer.layers) == 1
    save_review(first.path, Review("naevus", "=a note"))
    qtbot.waitUntil(lambda: "naevus" in column(dock.table, 4), timeout=PATIENCE_MS)
    assert column(dock.table, 4) == ["naevus", "", ""]

    choose(folder.parent / "table.csv")
    click(qtbot, dock.export_button)
    rows = list(csv.DictReader((folder.parent / "table.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["status"] for row in rows] == column(dock.table, 2)
    assert (rows[0]["term"], rows[0]["pathologist_term"]) == (first.summary["term"], "naevus")
    assert (rows[0]["pathologist_note"], rows[2]["slide"]) == ("'=a note", "'=broken.svs")

    choose(folder)
    click(qtbot, dock.folder_button)
    assert "2 of 3 analysed" in dock.message.text()
    click(qtbot, dock.analyze_button)
    viewer.window.remove_dock_widget(frame_of(dock))
    assert dock.process.state() == QProcess.ProcessState.NotRunning


def test_regions_train_a_model_that_the_analyze_dock_takes_up(qtbot, window, choose, tmp_path, monkeypatch):
    _, analyze = window
    dock = opened(qtbot, window, "Train")
    run = dock.run
    monkeypatch.setattr(dock, "run", lambda arguments: run([*arguments, "--mosaics=4", "--steps=10", "--ladder=1"]))
    click(qtbot, dock.train_button)
    assert "nothing to learn from" in dock.message.text()

    write_tiff(tmp_path / "a.tiff", np.hstack([dermis(400, 300), epidermis(400, 300)]), mpp=None)
    regions = Region(shapely.box(0, 0, 390, 300), "Dermis"), Region(shapely.box(410, 0, 800, 300), "+<b>epidermis")
    save_review(tmp_path / "a.tiff", Review(regions=regions), mpp=0.7)
    qtbot.waitUntil(lambda: column(dock.table, 1) == ["1 dermis, 1 +<b>epidermis"], timeout=PATIENCE_MS)
    click(qtbot, dock.train_button)
    assert "no name" in dock.message.text()
    qtbot.keyClicks(dock.task, "Skin")
    click(qtbot, dock.train_button)
    click(qtbot, dock.stop_button)
    assert (dock.process.state(), dock.models.count()) == (QProcess.ProcessState.NotRunning, 0)
    click(qtbot, dock.train_button)
    finish(qtbot, dock)
    assert "never supported" in dock.log.toPlainText()
    assert (analyze.settings.model.value.name, analyze.settings.task.value) == ("Skin-1", "skin")
    click(qtbot, dock.card_button)
    assert dock.card.isVisible()
    assert "+<b>epidermis" in dock.card.toPlainText()
    dock.card.close()

    dock.source.setCurrentIndex(SHEET)
    choose(write_sheet(tmp_path / "cohort.csv", [["slide", "term"], ["missing.svs", "dermis"]]))
    click(qtbot, dock.sheet_button)
    click(qtbot, dock.train_button)
    finish(qtbot, dock)
    assert "No model was trained" in dock.message.text()
    assert "row 2: missing.svs does not exist" in dock.log.toPlainText()

    for term, layer in (("dermis", dermis), ("epidermis", epidermis)):
        save_review(write_tiff(tmp_path / f"{term}.tiff", layer(1100, 200), mpp=1), Review(term))
    write_sheet(tmp_path / "cohort.csv", [["slide", "term"], ["dermis", "dermis"], ["epidermis", "epidermis"]])
    for source, model in ((SHEET, "Skin-2"), (SHEET - 1, "Skin-3")):
        dock.source.setCurrentIndex(source)
        qtbot.waitUntil(lambda: dock.table.isHidden() or {"dermis", "epidermis"} == set(column(dock.table, 1)))
        click(qtbot, dock.train_button)
        finish(qtbot, dock)
        assert analyze.settings.model.value.name == model
