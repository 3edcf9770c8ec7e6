"""The Worklist and the Train dock, in a real window."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely
from cohorts import epidermis, write_sheet
from outlined import two_layers
from qtpy.QtCore import QProcess, Qt
from qtpy.QtWidgets import QInputDialog
from slides import dermis, write_tiff

from napari_wsi_trust.batch.cases import case_of
from napari_wsi_trust.batch.results import kept_results
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.teaching.folders import classifiers_folder
from napari_wsi_trust.viewer.docks import PLUGIN, frame_of
from napari_wsi_trust.viewer.train.dock import Source
from napari_wsi_trust.viewer.train.table import CASE_COLUMN, TERMS_COLUMN
from napari_wsi_trust.wording import percent

# The first analysis may download the encoder.
PATIENCE_MS = 300_000
LEFT = Qt.MouseButton.LeftButton


def opened(qtbot, window, name):
    viewer, analyze = window
    analyze.client.shut_down()  # These docks have no use for its worker.
    qtbot.wait(50)
    size = analyze.window().size()
    dock = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
    qtbot.wait(50)
    assert analyze.window().size() == size
    return dock


def click(qtbot, button):
    assert button.isVisible()
    assert button.isEnabled()
    qtbot.mouseClick(button, LEFT)


def pick(button, start):
    next(action for action in button.menu().actions() if action.text().startswith(start)).trigger()


def finish(qtbot, dock):
    qtbot.waitUntil(lambda: not dock.is_running and getattr(dock, "is_up_to_date", True), timeout=PATIENCE_MS)


def column(table, number):
    return [table.model().index(row, number).data() for row in range(table.model().rowCount())]


def cells(dock):
    return {cell.name: cell for cell in map(dock.table.cell, range(len(dock.table.rows)))}


def click_row(qtbot, dock, path, modifier=Qt.KeyboardModifier.NoModifier):
    box = dock.table.visualRect(dock.table.model().index(dock.table.rows.index(path), 0))
    qtbot.mouseClick(dock.table.viewport(), LEFT, modifier, box.center())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slides" / "more").mkdir(parents=True)
    write_tiff(tmp_path / "slides" / "S24-100-A1.tiff", dermis(400, 300))
    write_tiff(tmp_path / "slides" / "more" / "S24-100-A2.tiff", epidermis(400, 300))
    write_tiff(tmp_path / "slides" / "b.tiff", dermis(420, 300))
    (tmp_path / "slides" / "=broken.svs").write_text("not a slide")
    return tmp_path / "slides"


def test_a_folder_of_cases_is_analysed_stepped_through_and_reported(qtbot, window, choose, folder, monkeypatch):
    viewer, analyze = window
    dock = opened(qtbot, window, "Worklist")
    first, second, alone = folder / "S24-100-A1.tiff", folder / "more" / "S24-100-A2.tiff", folder / "b.tiff"
    save_review(alone, Review(), mpp=1.0)
    choose(folder)
    click(qtbot, dock.folder_button)
    click(qtbot, dock.analyze_button)
    assert "Choose the organ" in dock.message.text()
    analyze.settings.task.value = "colon"
    finish(qtbot, dock)
    assert list(cells(dock))[:3] == ["=broken.svs", "b.tiff", "S24-100 (2 slides)"]
    canvas = dock.window().centralWidget()
    assert dock.width() <= analyze.width() and canvas.width() * canvas.height() > 0.6 * 1366 * 700

    # A worker that dies costs one slide, and Stop costs none.
    click(qtbot, dock.analyze_button)
    qtbot.waitUntil(lambda: dock.analyses.client is not None)
    dock.analyses.client.process.waitForStarted()
    dock.analyses.client.process.kill()
    qtbot.waitUntil(lambda: "ended unexpectedly" in cells(dock)["=broken.svs"].headline)
    click(qtbot, dock.stop_button)
    assert dock.analyses.client.process.state() == QProcess.ProcessState.NotRunning
    click(qtbot, dock.analyze_button)
    finish(qtbot, dock)
    assert dock.counts.text().startswith("3 of 4 analysed, 1 failed.") and not dock.message.text()
    assert "not in a supported format" in cells(dock)["=broken.svs"].headline
    assert cells(dock)["b.tiff"].headline.startswith("At 1 µm/px")
    assert [result.slide.mpp for result in kept_results(alone)] == [1.0]

    # The lit row is the slide on screen, however that was opened, with the same verdict.
    click_row(qtbot, dock, first)
    assert (dock.table.current, analyze.tray.slides) == (first, [first, second])
    listed = dock.listing.slides[first].result
    assert (analyze.result.status, percent(analyze.result.confidence)) == (listed.status, percent(listed.confidence))
    dock.window().activateWindow()
    qtbot.waitUntil(dock.isActiveWindow, timeout=PATIENCE_MS)
    for key, path in ((Qt.Key.Key_PageDown, second), (Qt.Key.Key_PageUp, first)):
        qtbot.keyClick(dock, key)
        assert (dock.table.current, analyze.result.slide.path) == (path, path)
    analyze.open(alone)
    assert dock.table.current == alone
    analyze.open(shutil.copy(alone, folder.parent / "elsewhere.tiff"))
    assert dock.table.current is None

    save_review(first, Review("naevus", "=a note"))
    qtbot.waitUntil(lambda: "1 with your term" in dock.counts.text(), timeout=PATIENCE_MS)
    dock.filter.setCurrentText("Without my term")
    assert first not in dock.table.rows
    dock.filter.setCurrentText("All slides")

    click_row(qtbot, dock, first)
    click_row(qtbot, dock, alone, Qt.KeyboardModifier.ControlModifier)
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, text: ("S24-100", True))
    pick(dock.cases_button, "Put the selected")
    assert dock.table.current == first
    assert set(analyze.tray.slides) == set(case_of(alone).slides) == {first, second, alone}

    teaching = [sys.executable, "-m", "napari_wsi_trust", "teach", two_layers(folder.parent), "--out"]
    subprocess.run([*teaching, classifiers_folder() / "layers"], check=True)
    dock.search.setText("S24-100-A")
    dock.areas.aboutToShow.emit()
    pick(dock.areas_button, "Measure with layers")
    finish(qtbot, dock)
    dock.search.clear()
    assert cells(dock)[first.name].areas.startswith("Area: dermis")

    choose(folder.parent / "case.html")
    pick(dock.export_button, "HTML report")
    page = (folder.parent / "case.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<h1>S24-100</h1>", "these 3 slides", "=a note", "set to 1 µm/px"))
    assert page.count("Areas by the classifier layers") == 2
    choose(folder.parent / "table.csv")
    pick(dock.export_button, "Table")
    rows = list(csv.DictReader((folder.parent / "table.csv").read_text(encoding="utf-8").splitlines()))
    by_name = {row["slide"]: row for row in rows}
    assert [by_name[first.name][key] for key in ("case", "pathologist_note")] == ["S24-100", "'=a note"]
    assert float(by_name[first.name]["mm2_dermis"]) > float(by_name[first.name]["mm2_epidermis"])
    assert by_name["'=broken.svs"]["status"] == "failed"

    # Under another organ nothing is analysed, and the next slide gets ready once this one has a verdict.
    analyze.settings.task.value = "lung"
    finish(qtbot, dock)
    assert dock.counts.text().startswith("0 of 4 analysed")
    click_row(qtbot, dock, first)
    following = dock.table.slides()[dock.table.slides().index(first) + 1]
    assert dock.analyses.queue == [following]
    viewer.window.remove_dock_widget(frame_of(dock))
    assert dock.analyses.queue == []


def test_regions_train_a_model_that_the_analyze_dock_takes_up(qtbot, window, choose, tmp_path, monkeypatch):
    _, analyze = window
    dock = opened(qtbot, window, "Train")
    commands = []
    run = dock.run

    def run_briefly(arguments, finish):
        commands.append(arguments)
        run([*arguments, "--mosaics=4", "--steps=10", "--ladder=1"], finish)

    monkeypatch.setattr(dock, "run", run_briefly)
    click(qtbot, dock.train_button)
    assert "nothing to learn from" in dock.message.text()

    write_tiff(tmp_path / "S24-100.tiff", np.hstack([dermis(400, 300), epidermis(400, 300)]), mpp=None)
    regions = Region(shapely.box(0, 0, 390, 300), "Dermis"), Region(shapely.box(410, 0, 800, 300), "+<b>epidermis")
    save_review(tmp_path / "S24-100.tiff", Review(regions=regions), mpp=0.7)
    qtbot.waitUntil(lambda: column(dock.table, TERMS_COLUMN) == ["1 dermis, 1 +<b>epidermis"], timeout=PATIENCE_MS)
    assert column(dock.table, CASE_COLUMN) == ["S24-100"]
    click(qtbot, dock.train_button)
    assert "no name" in dock.message.text()
    qtbot.keyClicks(dock.task, "Skin")
    click(qtbot, dock.train_button)
    assert "mean that nothing was found?" in dock.message.text()
    for row, negatives in ((2, ["none"]), (1, ["dermis", "none"])):
        dock.negatives.item(row).setCheckState(Qt.CheckState.Checked)
        assert dock.negatives.negatives() == negatives
    click(qtbot, dock.train_button)
    assert "--negative=dermis" in commands[0]
    assert next(csv.DictReader(commands[0][1].read_text().splitlines()))["patient"] == "S24-100"
    click(qtbot, dock.stop_button)
    assert (dock.process.state(), dock.models.count()) == (QProcess.ProcessState.NotRunning, 0)
    click(qtbot, dock.train_button)
    finish(qtbot, dock)
    assert "Saved the model" in dock.log.toPlainText()
    assert (analyze.settings.model.value.name, analyze.settings.task.value) == ("Skin-1", "skin")
    click(qtbot, dock.card_button)
    assert dock.card.isVisible()
    assert "+<b>epidermis" in dock.card.toPlainText()
    dock.card.close()

    dock.source.setCurrentText(Source.SHEET.value)
    choose(write_sheet(tmp_path / "cohort.csv", [["slide", "term"], ["missing.svs", "Benign"]]))
    click(qtbot, dock.sheet_button)
    assert (dock.negatives.item(0).text(), dock.negatives.item(0).checkState()) == ("benign", Qt.CheckState.Checked)
    click(qtbot, dock.train_button)
    finish(qtbot, dock)
    assert "Nothing was made" in dock.message.text()
    assert "row 2: missing.svs does not exist" in dock.log.toPlainText()

    for term, layer in (("dermis", dermis), ("epidermis", epidermis)):
        save_review(write_tiff(tmp_path / f"{term}.tiff", layer(1100, 200), mpp=1), Review(term))
    dock.source.setCurrentText(Source.SLIDES.value)
    dock.table.item(0, CASE_COLUMN).setText("One")
    assert case_of(tmp_path / "dermis.tiff").name == "One"
    click(qtbot, dock.train_button)
    assert "1 slide(s) have no case" in dock.message.text()
    dock.one_each.setChecked(True)
    dock.negatives.item(0).setCheckState(Qt.CheckState.Checked)
    click(qtbot, dock.train_button)
    assert "--one-slide-per-patient" in commands[-1]
    rows = csv.DictReader(commands[-1][1].read_text().splitlines())
    assert [(row["term"], row["patient"]) for row in rows] == [("dermis", "One"), ("epidermis", "")]
    click(qtbot, dock.stop_button)
