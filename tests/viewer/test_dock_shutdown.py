"""This closes the shared dock, so it is named to run after the tests that would wait for a new worker."""

import shutil

from qtpy.QtCore import QProcess
from shapely import box
from slides import dermis, write_tiff
from test_dock import analyze, click, export, named

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.canvas.navigator import Navigator
from napari_wsi_trust.viewer.reader import PLUGIN


def test_closing_the_dock_ends_its_worker_and_a_result_reopens_on_its_own_slide_only(qtbot, desk, choose, tmp_path):
    viewer, dock = desk
    slide = write_tiff(tmp_path / "a.tiff", dermis(900, 500))
    dock.open(slide)
    analyze(qtbot, dock)
    assert "guessed" in dock.verdict.reasons.text()
    choose(tmp_path)
    export(dock, "Result file")
    names, summary = [*(layer.name for layer in viewer.layers), "my regions"], dock.result.summary()
    dock.record.sketch.change([Region(box(0, 0, 50, 50), "mine")])
    click(qtbot, dock.analyze_button)
    worker, window = dock.client.process, dock.window()
    viewer.window.remove_dock_widget(dock)
    assert worker.state() == QProcess.ProcessState.NotRunning
    assert (named(viewer, "my regions"), window.findChildren(Navigator)) == ([], [])
    viewer.layers.clear()

    viewer.open(tmp_path / "a.trust.h5", plugin=PLUGIN)
    [dock] = viewer.window.dock_widgets.values()
    dock.client.shut_down()
    qtbot.waitUntil(dock.verdict.isVisible)
    assert ([layer.name for layer in viewer.layers], dock.result.summary()) == (names, summary)
    assert dock.record.sketch.regions == [Region(box(0, 0, 50, 50), "mine")]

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
    assert [layer.name for layer in viewer.layers] == ["b.tiff", *names[1:]]
    assert dock.analyze_button.isEnabled()
    viewer.layers.clear()
