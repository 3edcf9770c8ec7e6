"""Inspecting, challenging and recording a verdict, with the mouse and keys."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from slides import MARK, MPP, SCAN, dermis, extent_of, write_svs
from test_dock import PATIENCE_MS, analyze, click, export, named

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.annotations.regions import Region
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import Review, load_review, save_review
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.scope import WHOLE_SLIDE
from napari_wsi_trust.viewer.layers import SUBJECT
from napari_wsi_trust.viewer.shapes import as_geometry, as_shape
from napari_wsi_trust.viewer.view_tools import LabelPopup

LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
LEFT_HALF = Box(MARK.x - 30, MARK.y - 30, MARK.width / 2 + 30, MARK.height + 60)
LASSO = [*LEFT_HALF.corners(), (LEFT_HALF.x, LEFT_HALF.y)]
RING = shapely.box(100, 100, 400, 400).difference(shapely.box(200, 200, 300, 300) | shapely.box(120, 120, 150, 150))


@pytest.fixture
def analysed(qtbot, used_desk, planted_slide):
    """Analysed anew only if the last test left another slide, a scope or a review."""
    viewer, dock = used_desk
    subject, dock.settings.task.value = dock.stage.subject, "colon"
    if not dock.result or (subject.path, subject.scope, subject.review) != (planted_slide, WHOLE_SLIDE, Review()):
        viewer.layers.clear()
        dock.open(planted_slide)
        analyze(qtbot, dock)
    dock.lens.fly_to(MARK)
    return viewer, dock


def canvas_of(dock):
    return dock.window().centralWidget().findChild(QOpenGLWidget)


def press(qtbot, dock, key, modifier=Qt.KeyboardModifier.NoModifier):
    canvas_of(dock).setFocus()
    qtbot.keyClick(canvas_of(dock), key, modifier)


def mouse(qtbot, dock, kind, x, y, button=NO_BUTTON, held=NO_BUTTON):
    """At a point of the slide."""
    canvas, view = canvas_of(dock), dock.lens.in_view()
    at = QPointF((x - view.x) / view.width * canvas.width(), (y - view.y) / view.height * canvas.height())
    QApplication.sendEvent(canvas, QMouseEvent(kind, at, at, button, held, Qt.KeyboardModifier.NoModifier))
    qtbot.wait(20)  # napari drops moves that come faster.


def drag(qtbot, dock, points):
    mouse(qtbot, dock, QEvent.Type.MouseButtonPress, *points[0], LEFT, LEFT)
    for point in points[1:]:
        mouse(qtbot, dock, QEvent.Type.MouseMove, *point, held=LEFT)
    mouse(qtbot, dock, QEvent.Type.MouseButtonRelease, *points[-1], LEFT)


def open_tab(dock, name):
    dock.tabs.setCurrentIndex([dock.tabs.tabText(index) for index in range(dock.tabs.count())].index(name))


def wait_for_verdict(qtbot, dock):
    qtbot.waitUntil(dock.analyze_button.isEnabled, timeout=PATIENCE_MS)


def shown_maps(dock):
    return [name for name, layer in dock.stage.maps().items() if layer.visible]


def centre(box):
    return box.x + box.width / 2, box.y + box.height / 2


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


def test_a_region_or_a_strike_changes_the_verdict_and_the_verdict_says_so(qtbot, analysed, choose, tmp_path):
    viewer, dock = analysed
    whole, challenge = dock.result, dock.challenge
    open_tab(dock, "Challenge")
    click(qtbot, challenge.draw_region)
    drag(qtbot, dock, LASSO)
    wait_for_verdict(qtbot, dock)
    assert dock.verdict.headline.text().endswith("in the chosen region")
    assert dock.result.slide.tissue_mm2 == pytest.approx(whole.slide.tissue_mm2 / 2, rel=0.05)
    assert "% left out" in dock.verdict.measures["Tissue"].text()

    click(qtbot, challenge.draw_strike)
    drag(qtbot, dock, LASSO)
    wait_for_verdict(qtbot, dock)
    assert "is left to analyse" in dock.message.text()
    assert ("not up to date" in dock.verdict.status.text(), dock.export_button.isEnabled()) == (True, False)
    click(qtbot, challenge.undo_strike)
    click(qtbot, challenge.clear_region)
    wait_for_verdict(qtbot, dock)
    assert (dock.result.headline, dock.result.probabilities) == (whole.headline, whole.probabilities)

    press(qtbot, dock, "n")
    press(qtbot, dock, "k")
    wait_for_verdict(qtbot, dock)
    assert "some tissue left out" in dock.verdict.headline.text()
    assert whole.patches[0].box not in [patch.box for patch in dock.result.patches]
    click(qtbot, challenge.clear_strikes)

    in_qupath = shapely.Polygon(np.subtract(LEFT_HALF.corners(), (SCAN.x, SCAN.y)))
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "Feature", "geometry": in_qupath.__geo_interface__}))
    choose(tmp_path / "a.geojson")
    click(qtbot, challenge.import_region)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.left_out_share == pytest.approx(0.5, abs=0.03)

    qtbot.keyClick(challenge.sensitivity, Qt.Key.Key_Home)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.scope.sensitivity < 0.5
    clear_share = (viewer.layers["not analysed"].data[..., 3] == 0).mean()
    assert clear_share * SCAN.width * SCAN.height * MPP**2 / 1e6 == pytest.approx(dock.result.slide.tissue_mm2)
    challenge.show_mask.click()
    assert named(viewer, "not analysed") == []
    click(qtbot, challenge.clear_region)
    click(qtbot, challenge.reset_sensitivity)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.scope == WHOLE_SLIDE


def test_a_review_is_saved_at_each_edit_outlives_an_analysis_and_is_exported(qtbot, analysed, choose, tmp_path):
    viewer, dock = analysed
    record, path = dock.record, dock.stage.subject.path
    open_tab(dock, "Record")
    assert load_review(path) == Review()
    click(qtbot, record.accept)
    assert load_review(path).term == dock.result.term
    record.term.lineEdit().selectAll()
    zoom = viewer.scene.camera.zoom
    for box, text in ((record.term, "hamartoma 2"), (record.note, "<b>Hmm</b> 15")):  # Keys that are also shortcuts.
        box.setFocus()
        qtbot.keyClicks(box, text)
    assert (load_review(path), viewer.scene.camera.zoom) == (Review("hamartoma 2", "<b>Hmm</b> 15"), zoom)

    click(qtbot, record.draw)
    drag(qtbot, dock, LASSO)
    qtbot.keyClicks(record.region_term, "stroma")
    [drawn] = load_review(path).regions
    assert drawn.label == "stroma"
    assert drawn.geometry.hausdorff_distance(shapely.Polygon(LEFT_HALF.corners())) < 5
    click(qtbot, record.reshape)
    corner = (LEFT_HALF.right, LEFT_HALF.bottom)
    drag(qtbot, dock, [corner, (corner[0] + 50, corner[1]), (corner[0] + 200, corner[1])])
    [reshaped] = load_review(path).regions
    assert (reshaped.label, reshaped.geometry.bounds[2]) == ("stroma", pytest.approx(corner[0] + 200, abs=5))
    click(qtbot, record.reshape)

    analyze(qtbot, dock)
    assert (dock.result.term != "hamartoma 2", load_review(path).regions) == (True, (reshaped,))
    choose(tmp_path / "report.html")
    export(dock, "HTML report")
    assert "hamartoma 2" in (tmp_path / "report.html").read_text("utf-8")
    for entry, name in (("QuPath", "a.geojson"), ("ASAP", "a.xml"), ("ImageScope", "b.xml")):
        choose(tmp_path / name)
        export(dock, entry)
        assert any(region.is_suggestion for region in read_regions(tmp_path / name, SCAN))
        record.regions.setCurrentRow(0)
        click(qtbot, record.delete)
        assert load_review(path).regions == ()
        click(qtbot, record.import_button)
        click(qtbot, record.import_button)
        [back] = load_review(path).regions
        assert (back.label, back.geometry.hausdorff_distance(reshaped.geometry) < 1) == ("stroma", True)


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


def test_regions_survive_naparis_own_tools_and_a_failed_save_is_told(qtbot, desk, monkeypatch):
    viewer, dock = desk
    dock.open(SAMPLE_SLIDE)
    regions = (Region(shapely.box(5, 5, 50, 50), "a"), Region(RING, "b"), Region(shapely.Point(0.1, 0.2), None))
    dock.record.sketch.change(regions)
    layer = viewer.layers["my regions"]
    layer.selected_data = {0}
    layer.remove_selected()
    assert load_review(SAMPLE_SLIDE).regions == regions[1:]
    layer.add_ellipses([[[0, 0], [0, 200], [100, 200], [100, 0]]])
    assert load_review(SAMPLE_SLIDE).regions[2].geometry.area == pytest.approx(np.pi * 100 * 50, rel=0.01)
    assert as_geometry(*as_shape(RING)).equals(RING)

    viewer.layers.remove(layer)
    dock.record.note.setPlainText("still there")
    assert len(load_review(SAMPLE_SLIDE).regions) == 3

    def refuse(*_, **__):
        raise TrustError("The disk is full.")

    monkeypatch.setattr("napari_wsi_trust.viewer.record.save_review", refuse)
    dock.record.note.setPlainText("lost?")
    assert dock.message.text() == "Your edit is not saved. The disk is full."
    assert named(viewer, "my regions") == []


def test_no_edit_lands_on_another_slide_or_is_lost_to_a_second_copy(qtbot, desk, tmp_path):
    viewer, dock = desk
    other, region = write_svs(tmp_path / "a.svs", dermis(600, 600)), Region(shapely.box(5, 5, 50, 50), "a")
    dock.open(other)
    first = dock.stage.slide_layer()
    dock.open(other)
    dock.record.sketch.change([region])
    dock.stage.remove_slide()
    qtbot.waitUntil(lambda: dock.stage.subject is first.metadata[SUBJECT])
    dock.record.note.setPlainText("a note")

    dock.open(SAMPLE_SLIDE)
    dock.record.sketch.draw()
    mouse(qtbot, dock, QEvent.Type.MouseButtonPress, 100, 100, LEFT, LEFT)
    mouse(qtbot, dock, QEvent.Type.MouseButtonRelease, 100, 100, LEFT)
    for point in ((500, 100), (500, 400), (100, 400), (100, 200)):
        mouse(qtbot, dock, QEvent.Type.MouseMove, *point)
    assert viewer.layers["my regions"].nshapes == 1
    dock.stage.remove_slide()
    qtbot.waitUntil(lambda: first.visible)
    assert load_review(other) == Review(None, "a note", (region,))


def test_terms_stay_with_their_regions_when_a_shape_goes_or_crosses_itself(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(610, 600)))
    regions = tuple(Region(shapely.box(x, 5, x + 50, 50), term) for x, term in ((5, "a"), (105, "b"), (205, "c")))
    dock.record.sketch.change(regions)
    layer = viewer.layers["my regions"]
    with layer.events.data.blocker(), layer.events.features.blocker():
        layer.selected_data = {0}
        layer.remove_selected()
    layer.events.data(value=layer.data, action="changed", data_indices=(0,), vertex_indices=((0,),))
    assert load_review(path).regions == regions[1:]

    layer.add_polygons([[[200, 0], [300, 100], [200, 100], [300, 0]]])
    viewer.layers.remove(layer)
    dock.record.sketch.draw()
    viewer.layers["my regions"].add_rectangles([[[400, 400], [450, 450]]])
    assert [region.label for region in load_review(path).regions] == ["b", "c", None, None, None]


def test_a_review_keeps_its_scale_and_its_slide_and_is_not_saved_over_another_windows(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(620, 600)))
    dock.record.note.setPlainText("first")
    dock.stage.set_scale(0.3)
    viewer.layers.clear()
    dock.open(path)
    assert dock.stage.subject.mpp == 0.3

    original = shutil.copy(path, tmp_path / "original.svs")
    write_svs(tmp_path / "rescan.svs", dermis(630, 600)).replace(path)
    dock.record.note.setPlainText("second")
    assert (load_review(original).note, load_review(path)) == ("second", Review())

    save_review(original, Review(note="from elsewhere"))
    dock.record.note.setPlainText("third")
    assert "changed in another window" in dock.message.text()
    assert load_review(original).note == "from elsewhere"


def test_showing_another_slide_makes_it_the_current_one(qtbot, desk, tmp_path):
    _, dock = desk
    layers = []
    for path in (SAMPLE_SLIDE, write_svs(tmp_path / "a.svs", dermis(600, 600))):
        dock.open(path)
        layers.append(dock.stage.slide_layer())
    layers[0].visible = True
    qtbot.waitUntil(lambda: dock.stage.subject is layers[0].metadata[SUBJECT])
    assert not layers[1].visible


def test_a_strike_never_switches_the_model_unasked(qtbot, analysed):
    _, dock = analysed
    foreign = dock.stage.subject.result = replace(dock.result, model="another")
    dock.gallery.step(1)
    dock.challenge.strike_patch.click()
    assert (dock.result is foreign, dock.client.is_busy) == (True, False)
    assert "from the model another" in dock.message.text()


def test_too_many_regions_for_shapes_are_a_picture_and_each_can_still_be_edited(qtbot, desk, tmp_path, monkeypatch):
    viewer, dock = desk
    monkeypatch.setattr("napari_wsi_trust.viewer.sketch.MOST_SHAPES", 2)
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(1300, 600)))
    shapes = shapely.box(100, 50, 300, 90), shapely.box(400, 200, 700, 500), shapely.Point(900, 100)
    regions = [Region(shape, term) for shape, term in zip(shapes, "abc", strict=True)]
    record = dock.record
    record.sketch.change(regions)
    layer, picture = viewer.layers["my regions"], viewer.layers["my regions (outlines)"]
    assert layer.nshapes == 0
    for level, step_px in zip(picture.data, (1, 2), strict=True):
        assert np.multiply(extent_of(np.asarray(level)[..., 3]), step_px) == pytest.approx([100, 50, 908, 500], abs=4)
    assert [np.asarray(picture.data[0])[300, x, 3] for x in (400, 550)] == [255, 0]

    open_tab(dock, "Record")
    dock.lens.show_whole_slide()
    record.regions.setCurrentRow(1)
    click(qtbot, record.reshape)
    assert (layer.nshapes, np.asarray(picture.data[0])[300, 400, 3]) == (1, 0)
    drag(qtbot, dock, [(700, 500), (750, 500), (800, 500)])
    first, reshaped, last = load_review(path).regions
    assert (first, reshaped.label, last) == (regions[0], "b", regions[2])
    assert reshaped.geometry.bounds[2] == pytest.approx(800, abs=5)

    layer.add_rectangles([[[400, 1000], [450, 1100]]])
    layer.selected_data = {0}
    layer.remove_selected()
    assert [region.label for region in load_review(path).regions] == ["a", "c", None]
    record.regions.setCurrentRow(0)
    click(qtbot, record.delete)
    assert (layer.nshapes, named(viewer, "outlines")) == (2, [])
