"""Recording the pathologist's own term, note and regions."""

import errno
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from gestures import (
    LEFT,
    PATIENCE_MS,
    click,
    drag,
    export,
    mouse,
    named,
    open_tab,
    press,
    wait_for_verdict,
)
from PIL import Image
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QApplication, QMessageBox
from slides import MPP, dermis, extent_of, write_svs

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.maps import class_colour
from napari_wsi_trust.result.review import (
    Review,
    SeenVerdict,
    load_review,
    read_review_file,
    reviewed_mpp,
    reviews_folder,
    save_review,
)
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.canvas.layers import SUBJECT
from napari_wsi_trust.viewer.canvas.shapes import as_geometry, as_shape

RING = shapely.box(100, 100, 400, 400).difference(shapely.box(200, 200, 300, 300) | shapely.box(120, 120, 150, 150))


def choose_row(measure, row):
    measure.list.setCurrentIndex(measure.list.model().index(row))


def test_a_term_is_saved_with_the_verdict_on_screen_and_accept_never_replaces_it_unasked(qtbot, analysed, monkeypatch):
    viewer, dock = analysed
    record = dock.record
    path = dock.stage.subject.path
    open_tab(dock, "Record")
    assert load_review(path) == Review()
    zoom = viewer.scene.camera.zoom
    for box, text in ((record.term, "hamartoma 2"), (record.note, "<b>Hmm</b> 15")):  # Keys that are also shortcuts.
        box.setFocus()
        qtbot.keyClicks(box, text)
    typed = Review("hamartoma 2", "<b>Hmm</b> 15", verdict=SeenVerdict.of(dock.result))
    assert (load_review(path), viewer.scene.camera.zoom) == (typed, zoom)
    assert (typed.verdict.site, typed.verdict.model_digest) == (dock.result.site, model_digest(STARTER_MODEL))

    choice = QMessageBox.StandardButton
    for answer, term in ((choice.No, "hamartoma 2"), (choice.Yes, dock.result.term)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        click(qtbot, record.accept)
        assert load_review(path).term == record.term.currentText() == term
    click(qtbot, dock.undo_button)
    assert (load_review(path), record.term.currentText()) == (typed, "hamartoma 2")


def test_regions_and_rulers_are_drawn_named_undone_and_exported_without_an_analysis(qtbot, desk, choose, tmp_path):
    viewer, dock = desk
    measure = dock.measure
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(700, 600)))
    open_tab(dock, "Measure")
    click(qtbot, measure.draw_button)
    drag(qtbot, dock, [*Box(100, 100, 200, 400).corners(), (100, 100)])
    qtbot.keyClicks(measure.label, "stroma")
    click(qtbot, measure.reshape)
    drag(qtbot, dock, [(300, 500), (350, 500), (400, 500)])
    click(qtbot, measure.reshape)
    click(qtbot, measure.draw_button)
    drag(qtbot, dock, [*Box(450, 100, 200, 400).corners(), (450, 100)])
    for y in (30, 60):
        press(qtbot, dock, "u")
        drag(qtbot, dock, [(100, y), (300, y), (500, y)])
    measure.label.setEditText("depth")
    whole = load_review(path)
    assert [region.label for region in whole.regions + whole.rulers] == ["stroma", "stroma", "Ruler 1", "depth"]
    assert [region.geometry.area for region in whole.regions] == pytest.approx([100_000, 80_000], rel=0.03)
    assert whole.rulers[1].geometry.length == pytest.approx(400, abs=3)
    assert viewer.layers["my regions"].features["caption"][1] == "stroma: 0.020 mm²"
    assert re.fullmatch(r"depth: (199|200|201) µm", viewer.layers["my rulers"].features["caption"][1])
    assert viewer.layers["my regions"].edge_color[1][:3] * 255 == pytest.approx(class_colour("stroma"), abs=1)

    steps = 0
    while dock.undo_button.isEnabled():
        press(qtbot, dock, "z", Qt.KeyboardModifier.ControlModifier)
        steps += 1
    assert (steps, load_review(path), len(viewer.layers)) == (7, Review(), 1)
    for _ in range(steps):
        click(qtbot, dock.redo_button)
    assert (load_review(path), viewer.layers["my rulers"].nshapes) == (whole, 2)

    choose(tmp_path / "a.geojson")
    export(dock, "QuPath")
    exported = read_regions(tmp_path / "a.geojson", dock.stage.subject.bounds)
    assert sorted(region.geometry.geom_type for region in exported) == ["LineString"] * 2 + ["Polygon"] * 2
    choose_row(measure, 2)
    click(qtbot, measure.delete)
    assert load_review(path).regions == whole.regions[1:]
    click(qtbot, measure.import_button)
    imported = load_review(path).regions
    assert any(region.geometry.hausdorff_distance(whole.regions[0].geometry) < 1 for region in imported)
    click(qtbot, measure.import_button)
    assert load_review(path).regions == imported


def test_a_note_that_cannot_be_saved_is_kept_shown_and_saved_later(qtbot, desk, choose, tmp_path, monkeypatch):
    _, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(640, 600)))

    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full_disk:
        full_disk.setattr("napari_wsi_trust.viewer.analyze.history.save_review", refuse)
        dock.record.note.setPlainText("lost?")
        dock.open(SAMPLE_SLIDE)
        assert "a.svs is not saved" in dock.trouble.text()
        dock.open(path)
        assert dock.record.note.toPlainText() == "lost?"
        full_disk.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
        closing = QCloseEvent()
        QApplication.sendEvent(dock.window(), closing)
        assert not closing.isAccepted()
        choose(tmp_path / "copies")
        click(qtbot, dock.copy_button)
        assert [read_review_file(copy).review.note for copy in tmp_path.glob("copies/*/*.json")] == ["lost?"]
    qtbot.waitUntil(dock.trouble.isHidden, timeout=PATIENCE_MS)
    assert load_review(path).note == "lost?"


def test_regions_survive_naparis_own_tools(desk):
    viewer, dock = desk
    dock.open(SAMPLE_SLIDE)
    regions = (Region(shapely.box(5, 5, 50, 50), "a"), Region(RING, "b"), Region(shapely.Point(0.1, 0.2), None))
    dock.measure.regions.change(regions)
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


def test_a_shape_that_is_half_drawn_lands_on_no_other_slide(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(SAMPLE_SLIDE)
    dock.measure.regions.draw()
    mouse(qtbot, dock, QEvent.Type.MouseButtonPress, 100, 100, LEFT, LEFT)
    mouse(qtbot, dock, QEvent.Type.MouseButtonRelease, 100, 100, LEFT)
    for point in ((500, 100), (500, 400), (100, 400), (100, 200)):
        mouse(qtbot, dock, QEvent.Type.MouseMove, *point)
    assert viewer.layers["my regions"].nshapes == 1
    dock.open(other := write_svs(tmp_path / "a.svs", dermis(600, 600)))
    assert (load_review(other), len(viewer.layers)) == (Review(), 1)


def test_terms_stay_with_their_regions_when_a_shape_goes_or_crosses_itself(qtbot, desk, tmp_path):
    viewer, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(610, 600)))
    regions = tuple(Region(shapely.box(x, 5, x + 50, 50), term) for x, term in ((5, "a"), (105, "b"), (205, "c")))
    dock.measure.regions.change(regions)
    layer = viewer.layers["my regions"]
    with layer.events.data.blocker(), layer.events.features.blocker():
        layer.selected_data = {0}
        layer.remove_selected()
    layer.events.data(value=layer.data, action="changed", data_indices=(0,), vertex_indices=((0,),))
    assert load_review(path).regions == regions[1:]

    layer.add_polygons([[[200, 0], [300, 100], [200, 100], [300, 0]]])
    viewer.layers.remove(layer)
    dock.measure.regions.draw()
    viewer.layers["my regions"].add_rectangles([[[400, 400], [450, 450]]])
    assert [region.label for region in load_review(path).regions] == ["b", "c", None, None, None]


def test_an_overridden_scale_stays_is_shown_outranks_an_older_result_and_can_be_taken_back(qtbot, analysed):
    _, dock = analysed
    result = dock.result
    assert not dock.verdict.scale.isVisible()
    dock.foci.step(1)
    dock.foci.confirm.click()
    open_tab(dock, "Settings")
    dock.settings.scale.native.selectAll()
    qtbot.keyClicks(dock.settings.scale.native, "0.3\r")
    dock.open(result.slide.path, result)
    assert (dock.stage.subject.mpp, dock.verdict.status.text()) == (0.3, "Earlier verdict, not up to date")
    assert dock.verdict.scale.isVisible()
    assert dock.edits.review.foci[0].length_mm == pytest.approx(result.foci[0].length_mm * 0.3 / MPP)
    assert re.search(r"0\.3 µm/px.*file states 0\.5", dock.verdict.scale.text())
    click(qtbot, dock.verdict.restore_scale)
    assert (reviewed_mpp(result.slide.fingerprint), dock.verdict.scale.isVisible()) == (result.slide.mpp, False)
    assert dock.verdict.status.text().startswith("Clear")


def test_a_file_that_is_replaced_while_open_gets_no_other_slides_verdict_or_review(qtbot, desk, tmp_path, monkeypatch):
    _, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(620, 600)))
    original = shutil.copy(path, tmp_path / "original.svs")
    rescan = write_svs(tmp_path / "rescan.svs", dermis(630, 600))
    rescan.replace(path)
    click(qtbot, dock.analyze_button)
    assert ("was replaced" in dock.message.text(), dock.run.is_running) == (True, False)

    # As if it were replaced between the click and the worker's opening it.
    dock.message.say("")
    with monkeypatch.context() as unseen:
        unseen.setattr("napari_wsi_trust.viewer.canvas.layers.fingerprint", lambda _: dock.stage.subject.fingerprint)
        click(qtbot, dock.analyze_button)
    wait_for_verdict(qtbot, dock)
    assert ("was replaced" in dock.message.text(), dock.result, dock.overlays.findings) == (True, None, None)
    dock.record.note.setPlainText("of the old one")
    assert (load_review(original).note, load_review(path)) == ("of the old one", Review())


def test_two_windows_on_one_slide_lose_none_of_each_others_work(desk, tmp_path):
    _, dock = desk
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(650, 600)))
    dock.record.term.setEditText("polyp")
    theirs = Review("adenoma", "from elsewhere", (Region(RING, "a"),))
    save_review(path, theirs)
    dock.record.note.setPlainText("mine")
    joined = load_review(path)
    assert (joined.term, joined.regions) == (theirs.term, theirs.regions)
    assert joined.note == dock.record.note.toPlainText() == "mine\nFrom another window: from elsewhere"


def test_a_slide_of_another_readers_is_hidden_and_is_current_again_when_shown(qtbot, desk, tmp_path):
    viewer, dock = desk
    Image.fromarray(dermis(300, 300)).save(tmp_path / "a.png")
    [foreign] = viewer.open(tmp_path / "a.png", plugin="napari")
    dock.open(SAMPLE_SLIDE)
    assert (foreign in viewer.layers, foreign.visible) == (True, False)
    foreign.visible = True
    qtbot.waitUntil(lambda: dock.stage.subject is foreign.metadata[SUBJECT])


def test_too_many_regions_for_shapes_are_a_picture_and_each_can_still_be_edited(qtbot, desk, tmp_path, monkeypatch):
    viewer, dock = desk
    monkeypatch.setattr("napari_wsi_trust.viewer.canvas.sketch.MOST_SHAPES", 2)
    dock.open(path := write_svs(tmp_path / "a.svs", dermis(1300, 600)))
    shapes = shapely.box(100, 50, 300, 90), shapely.box(400, 200, 700, 500), shapely.Point(900, 100)
    regions = [Region(shape, term) for shape, term in zip(shapes, "abc", strict=True)]
    measure = dock.measure
    measure.regions.change(regions)
    [picture] = named(viewer, "my regions")
    for level, step_px in zip(picture.data, (1, 2), strict=True):
        assert np.multiply(extent_of(np.asarray(level)[..., 3]), step_px) == pytest.approx([100, 50, 908, 500], abs=4)
    assert [np.asarray(picture.data[0])[300, x, 3] for x in (400, 550)] == [255, 0]

    open_tab(dock, "Measure")
    dock.lens.show_whole_slide()
    choose_row(measure, 1)
    click(qtbot, measure.reshape)
    layer = viewer.layers["my regions"]
    assert (layer.nshapes, np.asarray(picture.data[0])[300, 400, 3]) == (1, 0)
    drag(qtbot, dock, [(700, 500), (750, 500), (800, 500)])
    first, reshaped, last = load_review(path).regions
    assert (first, reshaped.label, last) == (regions[0], "b", regions[2])
    assert reshaped.geometry.bounds[2] == pytest.approx(800, abs=5)

    layer.add_rectangles([[[400, 1000], [450, 1100]]])
    layer.selected_data = {0}
    layer.remove_selected()
    assert [region.label for region in load_review(path).regions] == ["a", "c", None]
    choose_row(measure, 0)
    click(qtbot, measure.delete)
    assert (layer.nshapes, named(viewer, "(outlines)")) == (2, [])


def test_a_result_and_a_review_of_format_version_1_open_whole_in_the_window(desk):
    _, dock = desk
    formats = Path(__file__).parents[1] / "formats"
    result = load_result(formats / "version-1.trust.h5")
    reviews_folder().mkdir(parents=True, exist_ok=True)
    shutil.copy(formats / "version-1.review.json", reviews_folder() / f"{result.slide.fingerprint}.json")
    dock.open(SAMPLE_SLIDE, result)
    assert (dock.verdict.headline.text(), dock.stage.subject.scope) == (result.headline, result.slide.scope)
    assert (dock.record.term.currentText(), dock.record.note.toPlainText()) == ("naevus", "A made-up note, in µm.")
    assert [region.label for region in dock.measure.regions.regions] == ["naevus", None]
    assert (len(dock.challenge.region.regions), dock.run.is_running) == (1, False)
