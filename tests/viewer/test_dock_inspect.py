"""Inspecting a verdict, with the mouse and keys."""

import numpy as np
import pytest
import tifffile
from gestures import LEFT, centre, drag, mouse, open_tab, press, shown_maps
from qtpy.QtCore import QEvent, QPoint, Qt
from slides import MARK, MPP, SCAN, dermis, write_svs
from test_dock import click

from napari_wsi_trust.viewer.canvas.view_tools import LabelPopup


def test_maps_follow_the_zoom_can_be_pinned_or_hidden_and_are_read_under_the_pointer(qtbot, analysed):
    viewer, dock = analysed
    press(qtbot, dock, "1")
    assert (shown_maps(dock), dock.tools.navigator.caption) == (["attention 2.5x (4 µm/px)"], "2x (5 µm/px)")
    press(qtbot, dock, "m")
    assert [text for text, _ in dock.map_chooser.legend.entries][:3] == ["adenocarcinoma", "benign", "unclear"]
    click(qtbot, dock.map_chooser.kinds["uncertainty"])
    for key, caption in zip("2345", ("4x (2.5", "10x (1 ", "20x (0.5", "40x (0.25"), strict=True):
        press(qtbot, dock, key)
        assert dock.tools.navigator.caption.startswith(caption)
    assert (shown_maps(dock), viewer.layers[0].mode) == (["uncertainty 10x (1 µm/px)"], "pan_zoom")

    finest, (x, y) = dock.result.magnifications[-1], (MARK.x + 400, MARK.y + 260)
    mouse(qtbot, dock, QEvent.Type.MouseMove, x, y)
    cell = int((y - finest.grid.y) / finest.grid.step_px), int((x - finest.grid.x) / finest.grid.step_px)
    assert f"Uncertainty: {finest.uncertainty_map[cell]:.0%}" in viewer.canvas.overlays.text.text

    dock.map_chooser.power.activated.emit(1)
    press(qtbot, dock, "4")
    assert shown_maps(dock) == ["uncertainty 2.5x (4 µm/px)"]
    press(qtbot, dock, "h")
    assert [layer.visible for layer in viewer.layers] == [True] + [False] * 7
    assert not viewer.canvas.overlays.text.visible
    press(qtbot, dock, "h")
    assert (shown_maps(dock), viewer.layers["patches"].visible) == (["uncertainty 2.5x (4 µm/px)"], True)
    viewer.layers["attention 10x (1 µm/px)"].visible = True
    assert (shown_maps(dock), dock.map_chooser.kinds["attention"].isChecked()) == (["attention 10x (1 µm/px)"], True)
    dock.map_chooser.power.activated.emit(0)


def test_the_gallery_and_the_overview_move_the_view_and_the_ruler_measures(qtbot, analysed):
    viewer, dock = analysed
    gallery, patches = dock.gallery, dock.result.patches
    assert gallery.count() == len(patches) > 1
    assert gallery.item(1).text() == f"2. {patches[1].term}\n{patches[1].uncertainty:.0%} uncertain"
    qtbot.mouseClick(gallery.viewport(), LEFT, pos=gallery.visualItemRect(gallery.item(1)).center())
    assert centre(dock.lens.in_view()) == pytest.approx(centre(patches[1].box.clipped(SCAN)))
    press(qtbot, dock, "n", Qt.KeyboardModifier.ShiftModifier)
    assert centre(dock.lens.in_view()) == pytest.approx(centre(patches[0].box.clipped(SCAN)))
    press(qtbot, dock, "n")
    assert gallery.chosen == patches[1]

    qtbot.mouseClick(dock.tools.navigator, LEFT, pos=QPoint(75, 0))
    assert centre(dock.lens.in_view()) == pytest.approx((SCAN.x + SCAN.width / 2, SCAN.y))
    dock.lens.fly_to(MARK)
    press(qtbot, dock, "u")
    drag(qtbot, dock, [(MARK.x + step, MARK.bottom) for step in (0, 300, MARK.width)])
    [length] = viewer.layers["ruler"].text.values
    assert float(length.removesuffix(" µm")) == pytest.approx(MARK.width * MPP, abs=3)
    assert viewer.layers["ruler"].mode == "pan_zoom"


def test_the_dock_fits_a_small_screen_in_both_themes(qtbot, analysed):
    viewer, dock = analysed
    for theme in ("light", "dark"):
        viewer.theme = theme
        for name in ("Inspect", "Challenge", "Record", "Settings"):
            open_tab(dock, name)
            qtbot.wait(30)
            for area in (dock.body, dock.tabs.currentWidget()):
                assert area.widget().size() == area.viewport().size(), name
        assert (dock.window().width(), dock.window().height()) == (1366, 700)
        assert dock.width() < 420


def test_the_label_shows_only_on_request_and_in_no_layer(qtbot, desk, tmp_path):
    viewer, dock = desk
    path = write_svs(tmp_path / "a.svs", dermis(600, 600))
    dock.open(path)
    click(qtbot, dock.tools.label_button)
    assert "no picture of its label" in dock.message.text()
    for kind in (0, 1):
        label = np.full((30, 40, 3), (250, 0, 0), np.uint8)
        tifffile.imwrite(path, label, append=True, description="Aperio\nlabel 40x30", subfiletype=kind, metadata=None)
    click(qtbot, dock.tools.label_button)
    popup = dock.tools.findChild(LabelPopup)
    assert (popup.pixmap().toImage().pixelColor(9, 9).red(), len(viewer.layers)) == (250, 1)
    qtbot.mouseClick(popup, LEFT)
    assert popup.height() > popup.width()
    qtbot.keyClick(popup, Qt.Key.Key_Escape)
    assert not popup.isVisible()
