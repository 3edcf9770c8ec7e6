"""Recording the pathologist's own term, note and regions."""

import shutil

import numpy as np
import pytest
import shapely
from gestures import LASSO, LEFT, LEFT_HALF, drag, mouse, open_tab
from qtpy.QtCore import QEvent
from slides import SCAN, dermis, extent_of, write_svs
from test_dock import analyze, click, export, named

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import Review, load_review, save_review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.canvas.layers import SUBJECT
from napari_wsi_trust.viewer.canvas.shapes import as_geometry, as_shape

RING = shapely.box(100, 100, 400, 400).difference(shapely.box(200, 200, 300, 300) | shapely.box(120, 120, 150, 150))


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

    monkeypatch.setattr("napari_wsi_trust.viewer.analyze.record.save_review", refuse)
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


def test_too_many_regions_for_shapes_are_a_picture_and_each_can_still_be_edited(qtbot, desk, tmp_path, monkeypatch):
    viewer, dock = desk
    monkeypatch.setattr("napari_wsi_trust.viewer.canvas.sketch.MOST_SHAPES", 2)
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
