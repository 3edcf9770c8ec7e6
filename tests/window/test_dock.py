import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QProcess, Qt
from shapely import box, geometry
from slides import MARK, MARK_IN_SCAN, MPP, dermis, extent_of, write_tiff

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.viewer.reader import PLUGIN

# The first analysis may download the encoder.
PATIENCE_MS = 300_000
MARK_EDGES = [MARK.x, MARK.y, MARK.right, MARK.bottom]


def click(qtbot, button):
    assert button.isVisible()
    assert button.isEnabled()
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


def analyze(qtbot, dock):
    click(qtbot, dock.analyze_button)
    qtbot.waitUntil(dock.analyze_button.isEnabled, timeout=PATIENCE_MS)
    assert dock.verdict.isVisible(), dock.message.text()


def named(viewer, word):
    return [layer for layer in viewer.layers if word in layer.name]


def on_screen(qtbot, viewer, layer):
    """What the canvas draws of this layer alone."""
    for each in viewer.layers:
        each.visible = each is layer
    viewer.canvas.overlays.scale_bar.visible = False
    qtbot.wait(100)
    return viewer.screenshot(flash=False)[..., :3].astype(int)


def test_open_analyze_and_export_put_a_planted_mark_in_its_place(qtbot, window, choose, planted_slide, tmp_path):
    viewer, dock = window
    choose(planted_slide)
    click(qtbot, dock.open_button)
    [slide] = viewer.layers
    assert slide.multiscale
    assert (str(slide.units[0]), slide.scale[0], viewer.canvas.overlays.scale_bar.visible) == ("micrometer", MPP, True)
    dock.settings.task.value = "colon"
    analyze(qtbot, dock)

    result = dock.result
    assert result.headline in dock.verdict.headline.text()
    assert result.status in dock.verdict.status.text().lower()
    assert result.device in dock.verdict.footer.text()
    assert [row.label for row in dock.verdict.probabilities.rows] == ["adenocarcinoma", "benign"]
    assert [row.label for row in dock.verdict.beliefs.rows] == ["2.5x (4 µm/px)", "10x (1 µm/px)", "fused"]
    assert len(dock.verdict.router.rows) == 4
    assert [len(named(viewer, word)) for word in ("attention", "uncertainty", "patches")] == [2, 2, 1]

    for layer in named(viewer, "attention") + named(viewer, "uncertainty"):
        left, top, right, bottom = extent_of(layer.data[..., 3])
        corners = [
            slide.world_to_data(layer.data_to_world((y - 0.5, x - 0.5))) for x, y in ((left, top), (right, bottom))
        ]
        assert np.ravel(np.array(corners)[:, ::-1]) + 0.5 == pytest.approx(MARK_EDGES, abs=12)
    [patches] = named(viewer, "patches")
    assert [tuple(shape.min(0) + 0.5) for shape in patches.data] == [(patch.y, patch.x) for patch in result.patches]
    assert list(patches.features["rank"]) == list(range(1, len(result.patches) + 1))

    choose(tmp_path)
    click(qtbot, dock.export_button)
    features = json.loads((tmp_path / "planted é.geojson").read_bytes())["features"]
    mark = box(MARK_IN_SCAN.x, MARK_IN_SCAN.y, MARK_IN_SCAN.right, MARK_IN_SCAN.bottom)
    assert all(geometry.shape(feature["geometry"]).intersection(mark).area > 0 for feature in features)

    names = [layer.name for layer in viewer.layers]
    dock.settings.task.value = "lung"
    analyze(qtbot, dock)
    assert list(named(viewer, "patches")[0].features["term"]) == [patch.term for patch in dock.result.patches]
    assert dock.result.task == "lung"
    assert [layer.name for layer in viewer.layers] == names

    # On the canvas itself, at zooms that use different levels of the pyramid.
    attention = named(viewer, "attention")[0]
    for zoom in (0.12, 0.4, 1.1):
        viewer.scene.camera.center = ((MARK.y + MARK.height / 2) * MPP, (MARK.x + MARK.width / 2) * MPP)
        viewer.scene.camera.zoom = zoom
        red, green, _ = np.moveaxis(on_screen(qtbot, viewer, slide), -1, 0)
        drawn = on_screen(qtbot, viewer, attention).sum(-1) > 30
        assert extent_of(drawn) == pytest.approx(extent_of(red - green > 12), abs=1.5 + 12 * MPP * zoom)


def test_a_result_reopens_without_inference_and_insists_on_its_own_slide(qtbot, window, choose, tmp_path):
    viewer, dock = window
    slide = write_tiff(tmp_path / "a.tiff", dermis(900, 500))
    dock.open(slide)
    analyze(qtbot, dock)
    assert "guessed" in dock.verdict.reasons.text()
    choose(tmp_path)
    click(qtbot, dock.export_button)
    names, summary = [layer.name for layer in viewer.layers], dock.result.summary()
    viewer.layers.clear()
    worker = dock.client.process
    viewer.window.remove_dock_widget(dock)
    assert worker.state() == QProcess.ProcessState.NotRunning

    viewer.open(tmp_path / "a.trust.h5", plugin=PLUGIN)
    [dock] = viewer.window.dock_widgets.values()
    dock.client.shut_down()
    qtbot.waitUntil(dock.verdict.isVisible)
    assert ([layer.name for layer in viewer.layers], dock.result.summary()) == (names, summary)

    viewer.layers.clear()
    moved = shutil.move(slide, tmp_path / "b.tiff")
    dock.open(tmp_path / "a.trust.h5")
    assert "no longer where" in dock.message.text()
    assert viewer.layers[0].name == "a.tiff (thumbnail)"
    choose(SAMPLE_SLIDE)
    click(qtbot, dock.locate_button)
    assert "not the slide" in dock.message.text()
    choose(moved)
    click(qtbot, dock.locate_button)
    assert [layer.name for layer in viewer.layers] == ["b.tiff", *names[1:]]
    assert dock.analyze_button.isEnabled()


def test_stop_keeps_the_last_verdict_and_a_killed_worker_is_replaced(qtbot, window, tmp_path):
    viewer, dock = window
    dock.open(write_tiff(tmp_path / "a.tiff", dermis(2688, 2688), mpp=1))
    dock.settings.effort.value = "thorough"
    click(qtbot, dock.analyze_button)
    qtbot.waitUntil(dock.verdict.isVisible, timeout=PATIENCE_MS)
    assert "provisional" in dock.verdict.status.text()
    assert named(viewer, "attention")
    assert not dock.export_button.isEnabled()
    click(qtbot, dock.stop_button)
    assert "stopped" in dock.verdict.reasons.text()
    assert dock.export_button.isEnabled()

    stopped = dock.result
    click(qtbot, dock.analyze_button)
    dock.client.process.kill()
    qtbot.waitUntil(lambda: "ended unexpectedly" in dock.message.text())
    assert dock.result is stopped
    dock.settings.effort.value = "quick"
    analyze(qtbot, dock)
    assert "stopped" not in dock.verdict.reasons.text()


def test_a_missing_scale_is_asked_for_and_failures_are_sentences(qtbot, window, tmp_path):
    viewer, dock = window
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
    dock.settings.scale.value = "0,5"
    click(qtbot, dock.analyze_button)
    assert (viewer.layers[0].scale[0], str(viewer.layers[0].units[0])) == (0.5, "micrometer")
    qtbot.waitUntil(lambda: "No tissue" in dock.message.text(), timeout=PATIENCE_MS)


def test_each_of_two_slides_keeps_its_own_result(qtbot, window, tmp_path):
    viewer, dock = window
    viewer.open_sample(PLUGIN, "skin")
    [sample] = viewer.layers
    analyze(qtbot, dock)
    dock.map_chooser.choice.activated.emit(3)
    assert [layer.name for layer in dock.stage.maps().values() if layer.visible] == ["uncertainty 10x (1 µm/px)"]
    assert "evidence" in dock.map_chooser.meaning.text()
    dock.open(write_tiff(tmp_path / "a.tiff", dermis(500, 500)))
    assert (dock.result, sample.visible, len(viewer.layers)) == (None, False, 2)
    viewer.layers.selection.active = sample
    qtbot.waitUntil(lambda: len(viewer.layers) == 7)
    assert dock.result.slide.path == SAMPLE_SLIDE.resolve()


def test_the_viewers_process_never_imports_torch():
    demo = """
import sys
from qtpy.QtWidgets import QApplication
from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.viewer.app import open_window
viewer, dock = open_window(SAMPLE_SLIDE)
dock.analyze()
while dock.client.is_busy:
    dock.client.process.waitForReadyRead(100)
    QApplication.processEvents()
print(len(dock.result.magnifications), {"torch", "timm"} & set(sys.modules))
dock.client.shut_down()
viewer.close()
"""
    run = subprocess.run([sys.executable, "-c", demo], capture_output=True, text=True, timeout=PATIENCE_MS / 1000)
    assert run.stdout.endswith("2 set()\n"), run.stderr
