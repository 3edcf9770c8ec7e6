import json
import time
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from gestures import PATIENCE_MS, analyze, click, export, named, show_result
from PIL import Image
from qtpy.QtCore import QCoreApplication, QEvent, Qt, QTimer
from qtpy.QtWidgets import QApplication, QInputDialog, QPushButton
from shapely import box, geometry
from slides import MARK, MARK_IN_SCAN, MPP, dermis, extent_of, write_tiff

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.result.maps import verdict_look
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.reader import PLUGIN
from napari_wsi_trust.viewer.widgets.background import Stopped, waited_for

MARK_EDGES = [MARK.x, MARK.y, MARK.right, MARK.bottom]


def on_screen(qtbot, viewer, layer):
    """What the canvas draws of this layer alone."""
    for each in viewer.layers:
        each.visible = False
    layer.visible = True
    viewer.canvas.overlays.scale_bar.visible = False
    qtbot.wait(100)
    return viewer.screenshot(flash=False)[..., :3].astype(int)


def test_open_analyze_and_export_put_a_planted_mark_in_its_place(qtbot, desk, choose, planted_slide, tmp_path):
    viewer, dock = desk
    choose(planted_slide)
    click(qtbot, dock.open_button)
    [slide] = viewer.layers
    assert slide.multiscale
    assert (str(slide.units[0]), slide.scale[0], viewer.canvas.overlays.scale_bar.visible) == ("micrometer", MPP, True)
    dock.settings.task.value = "colon"
    analyze(qtbot, dock)

    result = dock.result
    assert result.headline in dock.verdict.headline.text()
    assert dock.verdict.status.text() == verdict_look(result)[0]
    assert result.device in dock.details.footer.text()
    assert [row.label for row in dock.details.probabilities.rows] == list(result.probabilities)
    assert [row.label for row in dock.details.beliefs.rows] == ["2.5x (4 µm/px)", "10x (1 µm/px)", "together"]
    assert len(dock.details.router.rows) == 4
    assert [len(named(viewer, word)) for word in ("attention", "uncertainty", "patches")] == [2, 2, 1]

    everywhere = [replace(each, attention_map=each.attention_map * 0 + 9) for each in result.magnifications]
    dock.overlays.draw(replace(result, magnifications=tuple(everywhere)))
    for layer in named(viewer, "attention"):
        left, top, right, bottom = extent_of(layer.data[..., 3])
        corners = [
            slide.world_to_data(layer.data_to_world((y - 0.5, x - 0.5))) for x, y in ((left, top), (right, bottom))
        ]
        assert np.ravel(np.array(corners)[:, ::-1]) + 0.5 == pytest.approx(MARK_EDGES, abs=12)
    [patches] = named(viewer, "patches")
    assert [tuple(shape.min(0) + 0.5) for shape in patches.data] == [(patch.y, patch.x) for patch in result.patches]
    assert list(patches.features["rank"]) == list(range(1, len(result.patches) + 1))

    choose(tmp_path)
    export(dock, "Result file")
    features = json.loads((tmp_path / "planted é.geojson").read_bytes())["features"]
    mark = box(MARK_IN_SCAN.x, MARK_IN_SCAN.y, MARK_IN_SCAN.right, MARK_IN_SCAN.bottom)
    assert all(geometry.shape(feature["geometry"]).intersection(mark).area > 0 for feature in features)

    # On the canvas itself, at zooms that use different levels of the pyramid.
    dock.maps.power.activated.emit(1)
    attention = named(viewer, "attention")[0]
    for zoom in (0.12, 0.4):
        viewer.scene.camera.center = ((MARK.y + MARK.height / 2) * MPP, (MARK.x + MARK.width / 2) * MPP)
        viewer.scene.camera.zoom = zoom
        qtbot.wait(100)
        red, green, _ = np.moveaxis(on_screen(qtbot, viewer, slide), -1, 0)
        drawn = on_screen(qtbot, viewer, attention).sum(-1) > 30
        assert extent_of(drawn) == pytest.approx(extent_of(red - green > 12), abs=1.5 + 12 * MPP * zoom)


def test_stop_keeps_the_last_verdict_and_a_killed_worker_is_replaced(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(write_tiff(tmp_path / "a.tiff", dermis(2688, 2688), mpp=1))
    dock.settings.effort.value = "thorough"
    click(qtbot, dock.analyze_button)
    qtbot.waitUntil(dock.verdict.headline.isVisible, timeout=PATIENCE_MS)
    assert "provisional" in dock.verdict.status.text()
    assert not dock.export_button.isEnabled()
    click(qtbot, dock.stop_button)
    assert "stopped" in dock.verdict.reasons.text()
    assert dock.export_button.isEnabled()
    assert named(viewer, "attention")

    stopped = dock.result
    click(qtbot, dock.analyze_button)
    dock.client.process.kill()
    qtbot.waitUntil(lambda: "ended unexpectedly" in dock.message.text())
    assert dock.result is stopped
    dock.settings.effort.value = "quick"
    analyze(qtbot, dock)
    assert "stopped" not in dock.verdict.reasons.text()


def test_a_missing_scale_is_asked_for_and_failures_are_sentences(qtbot, desk, tmp_path):
    viewer, dock = desk
    click(qtbot, dock.analyze_button)
    assert "no slide" in dock.message.text()
    dock.open(tmp_path / "gone.svs")
    assert "does not exist" in dock.message.text()
    Image.new("RGB", (400, 300), "white").save(tmp_path / "glass.png")
    viewer.open(tmp_path / "glass.png", plugin="napari")  # Another reader's layer is adopted.
    for typed, words in (("", "does not state its scale"), ("large", "not a scale"), ("300", "implausible")):
        dock.stage.follow_viewer()
        dock.settings.scale.value = typed
        click(qtbot, dock.analyze_button)
        assert words in dock.message.text()
        assert dock.settings.scale.native.isVisible()
    dock.settings.scale.value = "0,5"
    click(qtbot, dock.analyze_button)
    assert (viewer.layers[0].scale[0], str(viewer.layers[0].units[0])) == (0.5, "micrometer")
    qtbot.waitUntil(lambda: "No tissue" in dock.message.text(), timeout=PATIENCE_MS)


def test_only_the_current_slide_is_listed_and_named_and_each_keeps_its_own_work(qtbot, desk, tmp_path):
    viewer, dock = desk
    viewer.open_sample(PLUGIN, "skin")
    with qtbot.waitSignal(dock.run.finished, timeout=PATIENCE_MS):
        analyze(qtbot, dock)
    summary = dock.result.summary()
    dock.record.note.setPlainText("Of the sample")
    dock.measure.regions.change([Region(box(0, 0, 50, 50), "mine")])
    dock.open(write_tiff(tmp_path / "<b>a.tiff", dermis(500, 500)))
    assert (dock.result, [layer.name for layer in viewer.layers]) == (None, ["<b>a.tiff"])
    assert (dock.record.note.toPlainText(), dock.gallery.count(), dock.measure.regions.regions) == ("", 0, [])
    assert dock.verdict.name.text() == dock.record.name.text() == "<b>a.tiff"
    assert dock.window().windowTitle().startswith("<b>a.tiff")
    view = dock.lens.in_view()
    assert min(view.width, view.height) == pytest.approx(500, rel=0.05)

    click(qtbot, dock.analyze_button)
    viewer.open_sample(PLUGIN, "skin")
    qtbot.waitUntil(lambda: dock.verdict.name.text() == SAMPLE_SLIDE.name)
    assert (dock.run.is_running, named(viewer, "a.tiff")) == (False, [])
    assert (dock.record.note.toPlainText(), dock.result.summary()) == ("Of the sample", summary)


def test_a_second_click_on_analyze_does_nothing_and_closing_the_slide_ends_the_analysis(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(write_tiff(tmp_path / "a.tiff", dermis(1792, 1792), mpp=1))
    stages = []
    dock.client.updated.connect(lambda update: stages.append(update.stage))
    for _ in range(2):
        qtbot.mouseClick(dock.analyze_button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: bool(named(viewer, "attention")), timeout=PATIENCE_MS)
    assert (stages.count("Finding tissue"), dock.run.is_running) == (1, True)
    viewer.layers.remove("a.tiff")
    qtbot.waitUntil(lambda: not viewer.layers)
    assert (dock.run.is_running, dock.result, dock.tools.navigator.isVisible()) == (False, None, False)
    assert dock.analyze_button.isEnabled()


def test_a_models_limits_are_in_sight_and_its_experimental_tasks_are_marked(analysed):
    _, dock = analysed
    show_result(dock, replace(dock.result, caveats=("It misses this.",)))
    assert (dock.verdict.caveat.isVisible(), dock.verdict.caveat.text()) == (True, "It misses this.")
    box = dock.settings.task.native
    marked = {box.itemData(index) for index in range(box.count()) if "experimental" in box.itemText(index)}
    assert marked == {task.name for task in read_config(STARTER_MODEL).tasks if task.is_experimental}
    assert marked


def test_our_slide_is_read_before_the_frame_and_other_layers_are_left_to_napari(qtbot, desk, planted_slide):
    viewer, dock = desk
    dock.open(planted_slide)
    ours = dock.stage.slide_layer()
    pixels = [np.zeros(level.shape[:2], np.uint8) for level in ours.data]
    other = viewer.add_image(pixels, scale=ours.scale, units=ours.units, opacity=0)
    dock.lens.centre_on(MARK.x, MARK.y)
    viewer.scene.camera.zoom = 0.1 / MPP
    qtbot.wait(100)
    viewer.scene.camera.zoom = 0.52 / MPP  # The second level is a little coarser than the screen.
    QCoreApplication.sendPostedEvents(None, QEvent.Type.MetaCall)
    assert (ours.data_level, other.data_level > 1) == (1, True)
    qtbot.waitUntil(lambda: other.data_level == 0)
    assert ours.data_level == 1


def test_a_file_of_several_scans_asks_which_one(desk, tmp_path, monkeypatch):
    _, dock = desk
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as tiff:
        for width in (600, 700):
            tiff.write(dermis(width, 500), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    monkeypatch.setattr(QInputDialog, "getItem", lambda *asked: (asked[3][1], True))
    dock.open(tmp_path / "a.ome.tif")
    assert (dock.stage.subject.bounds.width, dock.verdict.name.text()) == (700, "a (scene 2).ome.tif")


def test_slow_work_leaves_the_window_running_and_can_be_stopped(desk):
    _, dock = desk
    reports = []

    def endless(report):
        while True:
            reports.append(report(1, 2))
            time.sleep(0.01)

    def click_stop():
        if dialog := QApplication.activeModalWidget():
            dialog.findChild(QPushButton).click()

    watcher = QTimer(interval=20, timeout=click_stop)
    watcher.start()
    with pytest.raises(Stopped):
        waited_for(endless, "Waiting", dock.window())
    watcher.stop()
    assert reports
    assert QApplication.activeModalWidget() is None


def test_open_sample_fetches_the_colon_and_analyses_it_as_colon_with_its_credit(qtbot, desk, tmp_path, monkeypatch):
    viewer, dock = desk
    slide = write_tiff(tmp_path / "colon.tiff", dermis(500, 500))
    monkeypatch.setattr("napari_wsi_trust.colon_sample.fetch_colon_sample", lambda _report: slide)
    dock.settings.task.value = "lung"
    with qtbot.waitSignal(dock.run.finished, timeout=PATIENCE_MS):
        viewer.open_sample(PLUGIN, "colon")
    assert (dock.result.slide.path, dock.result.task, "CC BY 4.0" in dock.credit.text()) == (slide, "colon", True)
