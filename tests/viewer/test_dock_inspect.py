"""Inspecting a verdict, with the mouse and keys."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from gestures import (
    LEFT,
    canvas_of,
    centre,
    click,
    mouse,
    named,
    open_tab,
    press,
    show_result,
    shown_maps,
    wait_for_verdict,
)
from PIL import Image
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import QApplication, QInputDialog
from slides import MARK, SCAN, dermis, extent_of, write_svs
from verdicts import FOCUS, FOCUS_OUTLINE, verdict

from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.result.maps import ATTENTION, FOCUS_COLOURS
from napari_wsi_trust.result.review import load_review
from napari_wsi_trust.viewer.analyze.settings import UNCHOSEN, Settings
from napari_wsi_trust.viewer.canvas.tools.label import LabelPopup
from napari_wsi_trust.wording import percent


def attending(result, share_of_columns):
    """With high attention in the left part of each map's examined squares, and low in the rest."""
    magnifications = []
    for each in result.magnifications:
        is_left = (
            each.grid.x + (np.arange(each.grid.cols) + 0.5) * each.grid.step_px < MARK.x + MARK.width * share_of_columns
        )
        magnifications.append(replace(each, attention_map=each.attention_map * 0 + np.where(is_left, 8, 0.1)))
    return replace(result, magnifications=tuple(magnifications))


def test_maps_follow_the_zoom_fade_to_outlines_hide_and_are_read_under_the_pointer(qtbot, analysed):
    viewer, dock = analysed
    show_result(dock, attending(dock.result, 0.5))
    low, high = (f"attention {each.label}" for each in dock.result.magnifications)
    for key in "41":
        press(qtbot, dock, key)
    dock.maps.opacity.setValue(40)
    assert (shown_maps(dock), viewer.layers[low].opacity, dock.maps.outlines.layer.visible) == ([low], 0.4, False)
    for key, caption in zip("2345", ("4x (2.5", "10x (1 ", "20x (0.5", "40x (0.25"), strict=True):
        press(qtbot, dock, key)
        assert dock.tools.navigator.caption.startswith(caption)
    assert (shown_maps(dock), viewer.layers[high].opacity, viewer.layers[0].mode) == ([high], 0, "pan_zoom")
    assert viewer.layers["map outlines"].data[:, 0, 1].max() == pytest.approx(MARK.x + MARK.width / 2, abs=120)

    finest = dock.result.magnifications[-1]
    x, y = MARK.x + 400, MARK.y + 260
    mouse(qtbot, dock, QEvent.Type.MouseMove, x, y)
    square = int((y - finest.grid.y) / finest.grid.step_px), int((x - finest.grid.x) / finest.grid.step_px)
    assert f"uncertainty {percent(finest.uncertainty_map[square])}" in dock.tools.readout.text()
    QApplication.sendEvent(canvas_of(dock), QEvent(QEvent.Type.Leave))
    assert dock.tools.readout.text() == ATTENTION.meaning

    dock.maps.power.activated.emit(1)
    seen = [layer.visible for layer in viewer.layers]
    assert shown_maps(dock) == [low]
    qtbot.keyPress(canvas_of(dock), "v")
    assert [layer for layer in viewer.layers if layer.visible] == [dock.stage.slide_layer()]
    qtbot.keyRelease(canvas_of(dock), "v")
    assert [layer.visible for layer in viewer.layers] == seen
    press(qtbot, dock, "m")
    assert shown_maps(dock) == [low.replace("attention", "term")]
    assert [text for text, _ in dock.tools.colour_key.entries][:2] == list(finest.belief)
    viewer.layers[high].visible = True
    assert (shown_maps(dock), dock.maps.kinds["attention"].isChecked()) == ([high], True)


def test_one_key_goes_to_a_focus_at_high_power_and_the_verdict_follows_each_decision(qtbot, analysed):
    viewer, dock = analysed
    path = dock.stage.subject.path
    assert dock.foci.list.item(0).text() == "1. 168 µm long, 0.022 mm²"
    assert "Confidence 90%" in dock.verdict.measures.text()
    assert [row.label for row in dock.verdict.uncertainty.rows] == ["2.5x", "10x", "together"]
    assert {row.label for row in dock.verdict.router.rows} == set(dock.result.router_weights)
    press(qtbot, dock, "n")
    assert (centre(dock.lens.in_view()), dock.lens.screen_mpp) == (pytest.approx(centre(FOCUS.box)), pytest.approx(0.5))
    press(qtbot, dock, "y")
    assert (load_review(path).decision_on(FOCUS), dock.run.is_running) == (True, False)
    assert "You confirmed 1 focus" in dock.verdict.decisions.text()
    assert viewer.layers["foci"].edge_color[0][:3] * 255 == pytest.approx(FOCUS_COLOURS[True], abs=1)

    press(qtbot, dock, "x")
    wait_for_verdict(qtbot, dock)
    assert shapely.from_wkt(dock.result.slide.scope.struck_out_wkt).equals(shapely.from_wkt(FOCUS.outline_wkt))
    assert "left out" in dock.verdict.headline.text()
    assert dock.foci.list.item(dock.foci.list.count() - 1).text().endswith("rejected")
    click(qtbot, dock.undo_button)
    wait_for_verdict(qtbot, dock)
    assert (load_review(path).decision_on(FOCUS), dock.result.slide.left_out_share) == (True, 0)


def test_the_next_slide_lies_under_its_own_foci_and_maps_at_once(analysed):
    viewer, dock = analysed
    show_result(dock, attending(dock.result, 9))
    dock.open(dock.result.slide.path, replace(attending(dock.result, -9), patches=()))
    [shown] = shown_maps(dock)
    assert (viewer.layers[shown].data[..., 3].max(), named(viewer, "patches")) == (0, [])
    assert (viewer.layers[0], len(named(viewer, "foci"))) == (dock.stage.slide_layer(), 1)


def test_unfamiliar_tissue_gets_no_term_or_focus_and_ink_is_outlined(analysed):
    viewer, dock = analysed
    inked = replace(dock.result, slide=replace(dock.result.slide, under_ink_wkt=FOCUS_OUTLINE.wkt))
    show_result(dock, verdict(inked, "unfamiliar", finding=True))
    panel = dock.verdict
    assert panel.headline.text().startswith("No diagnosis")
    said = " ".join([*(label.text() for label in (panel.reasons, panel.measures)), dock.gallery.item(0).toolTip()])
    assert dock.result.term not in said
    assert "Confidence" not in said
    assert (named(viewer, "term"), named(viewer, "foci"), dock.record.accept.isEnabled()) == ([], [], False)
    assert dock.result.term in dock.details.guess.text()
    assert viewer.layers["tissue under ink"].data[:, 0, 1].max() == pytest.approx(FOCUS_OUTLINE.bounds[2], abs=1)


def test_the_gallery_and_the_overview_move_the_view_and_patch_numbers_keep_apart(qtbot, analysed):
    _, dock = analysed
    gallery = dock.gallery
    patches = tuple(replace(dock.result.patches[0], x=MARK.x + x, y=MARK.y, size=400) for x in (0, 450))
    show_result(dock, replace(dock.result, patches=patches))
    assert gallery.count() == 2
    qtbot.mouseClick(gallery.viewport(), LEFT, pos=gallery.visualItemRect(gallery.item(1)).center())
    assert centre(dock.lens.in_view()) == pytest.approx(centre(patches[1].box.clipped(SCAN)))
    press(qtbot, dock, "p", Qt.KeyboardModifier.ShiftModifier)
    assert centre(dock.lens.in_view()) == pytest.approx(centre(patches[0].box.clipped(SCAN)))
    captions = dock.tools.captions
    dock.lens.fly_to(MARK, 0.7)
    qtbot.waitUntil(lambda: sorted(captions.written) == ["1", "patch 1", "patch 2"])
    dock.lens.magnify(40)
    qtbot.mouseClick(dock.tools.navigator, LEFT, pos=QPoint(dock.tools.navigator.width() // 2, 0))
    assert centre(dock.lens.in_view()) == pytest.approx((SCAN.x + SCAN.width / 2, SCAN.y))
    dock.lens.fly_to(MARK, 0.005)
    qtbot.waitUntil(lambda: captions.written == ["1"])


def test_on_a_small_screen_the_slide_has_most_of_the_window_and_no_control_moves(qtbot, analysed, tmp_path):
    viewer, dock = analysed
    window = dock.window()
    dock.tray.show_case("a case", [dock.stage.subject.path, tmp_path / "b.svs"])
    controls = dock.analyze_button, dock.tabs, dock.foci.confirm
    qtbot.wait(50)
    places = [control.mapTo(window, QPoint()).y() for control in controls]
    show_result(dock, replace(dock.result, reasons=("A long reason. " * 9,) * 5))
    dock.message.say("A long message. " * 6)
    qtbot.wait(50)
    assert [control.mapTo(window, QPoint()).y() for control in controls] == places
    dock.message.say("")
    for theme in ("light", "dark"):
        viewer.theme = theme
        for name in ("Evidence", "Record", "Measure", "Challenge", "Settings"):
            open_tab(dock, name)
            qtbot.wait(30)
            assert dock.tabs.currentWidget().widget().size() == dock.tabs.currentWidget().viewport().size(), name
    assert dock.tabs.tabBar().tabRect(dock.tabs.count() - 1).right() <= dock.tabs.width()
    assert (window.width(), window.height(), dock.tray.isVisible()) == (1366, 700, True)
    assert canvas_of(dock).width() * canvas_of(dock).height() >= 0.6 * 1366 * 700


def test_the_organ_is_asked_for_and_remembered_and_the_lab_can_be_named(qtbot, analysed):
    _, dock = analysed
    settings = dock.settings
    assert Settings(dock.message).task.value == UNCHOSEN
    settings.task.value = UNCHOSEN
    click(qtbot, dock.analyze_button)
    assert ("Choose the organ" in dock.message.text(), dock.run.is_running) == (True, False)
    qtbot.keyClicks(settings.task.native, "lung")
    assert Settings(dock.message).request().task == "lung"

    open_tab(dock, "Settings")
    settings.lab.native.selectAll()
    qtbot.keyClicks(settings.lab.native, "St Luke\r")
    assert current_lab() == settings.request().site == "st luke"
    assert f"Lab: {dock.result.site}" in dock.verdict.origin.text()


def test_a_saved_picture_has_the_view_at_the_chosen_width_with_a_scale_bar(
    qtbot, analysed, choose, tmp_path, monkeypatch
):
    viewer, dock = analysed
    dock.maps.show_kind(None)
    viewer.layers["patches"].visible = False
    view = dock.lens.in_view().clipped(SCAN)
    monkeypatch.setattr(QInputDialog, "getInt", lambda *_: (1800, True))
    choose(tmp_path / "figure.png")
    click(qtbot, dock.tools.picture_button)
    pixels = np.asarray(Image.open(tmp_path / "figure.png").convert("RGB")).astype(int)
    zoom = 1800 / view.width
    picture, legend = np.split(pixels, [round(view.height * zoom)])

    def on_slide(is_drawn):
        return np.divide(extent_of(is_drawn), zoom) + (view.x, view.y) * 2

    assert pixels.shape[1] == 1800
    assert on_slide(picture[..., 0] - picture[..., 1] > 25) == pytest.approx(
        [MARK.x, MARK.y, MARK.right, MARK.bottom], abs=4
    )
    assert on_slide((picture == FOCUS_COLOURS[None]).all(-1)) == pytest.approx(FOCUS_OUTLINE.bounds, abs=3)
    assert (picture.sum(-1) == 0).sum(1).max() / zoom * dock.stage.subject.mpp == pytest.approx(100, abs=1)
    assert (legend == FOCUS_COLOURS[None]).all(-1).any()


def test_the_label_shows_only_on_request_and_in_no_layer(qtbot, desk, tmp_path):
    viewer, dock = desk
    path = write_svs(tmp_path / "a.svs", dermis(600, 600))
    dock.open(path)
    click(qtbot, dock.tools.label_button)
    assert "no picture of its label" in dock.message.text()
    for kind in (0, 1):
        label = np.full((30, 40, 3), (250, 0, 0), np.uint8)
        tifffile.imwrite(path, label, append=True, description="Aperio\nlabel 40x30", subfiletype=kind, metadata=None)
    dock.open(path)
    click(qtbot, dock.tools.label_button)
    popup = dock.tools.findChild(LabelPopup)
    assert (popup.pixmap().toImage().pixelColor(9, 9).red(), len(viewer.layers)) == (250, 1)
    qtbot.mouseClick(popup, LEFT)
    assert popup.height() > popup.width()
    qtbot.keyClick(popup, Qt.Key.Key_Escape)
    assert not popup.isVisible()
