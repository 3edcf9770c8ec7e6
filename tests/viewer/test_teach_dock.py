"""Teaching with the mouse, in the real window and with the real worker."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import shapely
from gestures import PATIENCE_MS, click, drag, named, press
from PIL import Image
from qtpy.QtCore import Qt
from two_tissues import PATHS, PLANTED_MM2, STROKES, two_tissues, write_classed, write_two_tissues

from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.files import SAMPLE_SLIDE
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.teaching.folders import LESSON_FILE, lesson_folders, read_lesson
from napari_wsi_trust.teaching.lesson import Lesson
from napari_wsi_trust.viewer.docks import frame_of
from napari_wsi_trust.viewer.teach.dock import teach_dock
from napari_wsi_trust.viewer.teach.notebook import Notebook

LESSON = Lesson().with_class("epidermis").with_class("dermis")
CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_two_tissues(tmp_path_factory.mktemp("teach") / "two.tiff")


@pytest.fixture(scope="module")
def viewer(shared_window):
    """The tests share one Teach dock, since its worker takes seconds to start."""
    viewer, dock = shared_window
    yield viewer
    viewer.window.remove_dock_widget(frame_of(teach_dock(viewer)))
    viewer.layers.clear()
    dock.stage.follow_viewer()


@pytest.fixture
def teach(qtbot, viewer, desk, slide):
    opened = teach_dock(viewer)
    opened.analyze.open(slide)
    opened.notebook.start(LESSON)
    qtbot.waitUntil(lambda: opened.brush is not None)
    frame_of(opened).raise_()
    hear(qtbot, opened, "paint a few strokes")
    return opened


def hear(qtbot, dock, words):
    def is_said():
        assert words in dock.message.text()

    qtbot.waitUntil(is_said, timeout=PATIENCE_MS)


def paint(qtbot, dock, key, path):
    press(qtbot, dock.analyze, key)
    drag(qtbot, dock.analyze, path)


def finish(qtbot, dock):
    qtbot.waitUntil(lambda: dock.areas is not None and dock.live.done_share == 1, timeout=PATIENCE_MS)


def see(qtbot, dock, x, y, colour):
    """Wait until the layer has this colour at a point of the slide. None is clear."""

    def is_seen():
        layer = dock.map_layer.layer
        assert layer is not None
        *rgb, alpha = layer.data[tuple(np.round(layer.world_to_data((y, x))).astype(int))].tolist()
        assert (tuple(rgb) if alpha else None) == colour

    qtbot.waitUntil(is_seen, timeout=PATIENCE_MS)


def choose_entry(menu, start):
    next(action for action in menu.actions() if action.text().startswith(start)).trigger()


def test_painting_maps_undo_takes_it_back_and_the_planted_areas_export(qtbot, teach, choose, tmp_path):
    green, yellow = (each.colour for each in LESSON.classes)
    paint(qtbot, teach, Qt.Key.Key_1, PATHS["epidermis"])
    hear(qtbot, teach, "Only epidermis has strokes")
    see(qtbot, teach, 900, 500, None)
    paint(qtbot, teach, Qt.Key.Key_2, PATHS["dermis"])
    see(qtbot, teach, 900, 500, yellow)
    see(qtbot, teach, 60, 500, green)
    see(qtbot, teach, 500, 20, None)
    assert read_lesson(lesson_folders()[0] / LESSON_FILE) == teach.notebook.lesson

    press(qtbot, teach.analyze, Qt.Key.Key_Z, CONTROL)
    see(qtbot, teach, 900, 500, None)
    assert teach.classes.item(0, 1).text() == ""
    click(qtbot, teach.redo_button)
    finish(qtbot, teach)
    assert float(teach.classes.item(1, 2).text()) == pytest.approx(60, abs=1)

    choose(tmp_path / "areas.csv")
    choose_entry(teach.menus.exporting, "Table")
    [row] = csv.DictReader((tmp_path / "areas.csv").read_text().splitlines())
    assert {name: float(row[f"mm2_{name}"]) for name in PLANTED_MM2} == pytest.approx(PLANTED_MM2, rel=0.02)
    choose(tmp_path / "areas.geojson")
    choose_entry(teach.menus.exporting, "QuPath")
    hear(qtbot, teach, "areas.geojson")
    regions = read_regions(tmp_path / "areas.geojson", teach.stage.subject.bounds)
    outlined = {each.label.removeprefix("Model suggests "): each.geometry.area / 1e6 for each in regions}
    assert {name: outlined[name] for name in PLANTED_MM2} == pytest.approx(PLANTED_MM2, rel=0.02)


def test_glass_no_strokes_and_a_missing_scale_each_get_a_sentence(qtbot, teach, tmp_path):
    choose_entry(teach.menus.exporting, "Table")
    hear(qtbot, teach, "no areas to export")
    click(qtbot, teach.next_button)
    hear(qtbot, teach, "at least two classes on tissue")
    paint(qtbot, teach, Qt.Key.Key_1, [(300, 10), (400, 10)])
    hear(qtbot, teach, "on glass")
    paint(qtbot, teach, Qt.Key.Key_E, [(280, 10), (420, 10)])
    assert teach.notebook.lesson.slides == ()
    Image.fromarray(two_tissues()).save(tmp_path / "photo.png")
    teach.analyze.open(tmp_path / "photo.png")
    hear(qtbot, teach, "photo.png has no scale")
    assert teach.brush.tool is None
    teach.stage.set_scale(1.0)
    paint(qtbot, teach, Qt.Key.Key_2, PATHS["dermis"])
    hear(qtbot, teach, "Only dermis has strokes")


def test_imported_strokes_outlines_similar_places_and_a_saved_classifier(qtbot, teach, choose, tmp_path):
    choose(write_classed(tmp_path / "strokes.geojson", STROKES))
    choose_entry(teach.menus.importing, "Annotations")
    finish(qtbot, teach)
    review = teach.stage.subject.review
    teach.analyze.edits.change(replace(review, regions=(Region(shapely.box(300, 100, 700, 350), "dissect"),)))
    qtbot.waitUntil(lambda: teach.outlines.rowCount() == 1)
    assert teach.areas.in_outlines[0] == pytest.approx({"epidermis": 0.025, "dermis": 0.075, "unclear": 0}, abs=0.003)
    paint(qtbot, teach, Qt.Key.Key_F, [(200, 300)])
    qtbot.waitUntil(lambda: teach.similar.count() > 2, timeout=PATIENCE_MS)
    assert teach.similar.places[0].x < 400

    teach.classes.item(0, 0).setText("squamous")
    qtbot.waitUntil(lambda: teach.notebook.lesson.names == ["squamous", "dermis"])
    choose(tmp_path / "skin")
    choose_entry(teach.menus.classifier, "Save")
    hear(qtbot, teach, "Saved the classifier")
    choose_entry(teach.menus.classifier, "New")
    teach.analyze.open(SAMPLE_SLIDE)
    choose_entry(teach.menus.classifier, "Open")
    finish(qtbot, teach)
    assert list(teach.areas.on_slide) == ["squamous", "dermis", "unclear"]


def test_the_demo_maps_the_skin_and_leaves_the_mouse_to_analyze_when_behind(qtbot, teach):
    teach.analyze.open(SAMPLE_SLIDE)
    teach.show_sample()
    epidermis, keratin, dermis = (each.colour for each in teach.notebook.lesson.classes)
    for x, y, colour in ((765, 300, epidermis), (560, 205, keratin), (900, 700, dermis)):
        see(qtbot, teach, 0.7 * x, 0.7 * y, colour)
    assert teach.redo_button.visibleRegion().boundingRect() == teach.redo_button.rect()
    frame_of(teach.analyze).raise_()
    qtbot.waitUntil(lambda: teach.map_layer.layer is None)
    assert teach.brush.tool is None


def test_closing_teach_gives_the_mouse_back_and_it_opens_again_with_its_strokes(qtbot, teach, viewer):
    paint(qtbot, teach, Qt.Key.Key_1, PATHS["epidermis"])
    lesson = teach.notebook.lesson
    process = teach.live.process
    viewer.window.remove_dock_widget(frame_of(teach))
    assert (process.is_running, named(viewer, "taught")) == (False, [])
    assert teach_dock(viewer).notebook.lesson == lesson


def test_two_windows_on_one_lesson_lose_nothing(qapp):
    first = Notebook(qapp)
    second = Notebook(qapp)
    first.change(LESSON)
    second.open(first.folder)
    first.change(LESSON.with_class("fat"))
    second.change(LESSON.with_class("nerve"))
    assert {read_lesson(folder / LESSON_FILE).names[-1] for folder in lesson_folders()} == {"fat", "nerve"}
