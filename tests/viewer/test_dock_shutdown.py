"""This closes the shared dock, so it is named to run after the tests that would wait for a new worker."""

import shutil

from gestures import analyze, click, export, named
from qtpy.QtCore import QProcess
from shapely import box
from slides import dermis, write_tiff

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.settings import GUESS
from napari_wsi_trust.viewer.canvas.tools.navigator import Navigator
from napari_wsi_trust.viewer.docks import analyze_dock
from napari_wsi_trust.viewer.reader import PLUGIN


def test_closing_the_dock_ends_its_worker_and_a_result_reopens_on_its_own_slide_only(qtbot, desk, choose, tmp_path):
    viewer, dock = desk
    slide = write_tiff(tmp_path / "a.tiff", dermis(900, 500))
    dock.open(slide)
    dock.settings.task.value = GUESS
    analyze(qtbot, dock)
    assert dock.result.task_was_guessed
    choose(tmp_path)
    export(dock, "Result file")
    names = {*(layer.name for layer in viewer.layers), "my regions"}
    summary = dock.result.summary()
    dock.measure.regions.change([Region(box(0, 0, 50, 50), "mine")])
    click(qtbot, dock.analyze_button)
    worker, window = dock.client.process, dock.window()
    viewer.window.remove_dock_widget(dock)
    assert worker.state() == QProcess.ProcessState.NotRunning
    assert (named(viewer, "my regions"), window.findChildren(Navigator)) == ([], [])
    viewer.layers.clear()

    viewer.open(tmp_path / "a.trust.h5", plugin=PLUGIN)
    dock = analyze_dock(viewer)
    dock.client.shut_down()
    qtbot.waitUntil(lambda: {layer.name for layer in viewer.layers} == names)
    assert dock.result.summary() == summary
    qtbot.waitUntil(lambda: dock.tools.width() > 0.95 * window.centralWidget().width())
    assert dock.measure.regions.regions == [Region(box(0, 0, 50, 50), "mine")]

    viewer.layers.clear()
    moved = shutil.move(slide, tmp_path / "b.tiff")
    dock.open(tmp_path / "a.trust.h5")
    assert "no longer where" in dock.message.text()
    assert viewer.layers[0].name == "a.tiff (thumbnail)"
    assert dock.gallery.count() == len(summary["patches"])
    choose(SAMPLE_SLIDE)
    click(qtbot, dock.locate_button)
    assert "not the slide" in dock.message.text()
    choose(moved)
    click(qtbot, dock.locate_button)
    qtbot.waitUntil(lambda: {layer.name for layer in viewer.layers} == names - {"a.tiff"} | {"b.tiff"})
    assert dock.analyze_button.isEnabled()
    viewer.layers.clear()
