"""Strokes and classes, and their files."""

import json
from pathlib import Path

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.teaching.folders import read_lesson, write_lesson
from napari_wsi_trust.teaching.lesson import MOST_IMPORTED_STROKES, Lesson, TissueClass

LESSON = Lesson().with_class("Tumour").with_class("stroma")
BARE = LESSON.slide("f", Path("slides/é.svs"), 0.5)
POINTS = st.tuples(st.floats(0, 100), st.floats(0, 100))


def area_of(slide, name):
    return sum(stroke.area.area for stroke in slide.strokes if stroke.class_name == name)


@given(st.lists(st.tuples(POINTS, POINTS, st.sampled_from(["Tumour", "stroma", None])), min_size=1, max_size=6))
def test_the_last_stroke_owns_its_area(gestures):
    slide = BARE
    for start, end, name in gestures:
        area = shapely.LineString([start, end]).buffer(9)
        slide = slide.painted(area, name)
    for each in ("Tumour", "stroma"):
        held = sum((stroke.area & area).area for stroke in slide.strokes if stroke.class_name == each)
        assert held / area.area == pytest.approx(int(each == name), abs=0.03)


def test_a_class_takes_its_strokes_along_when_renamed_or_removed():
    lesson = LESSON.with_slide(BARE.painted(shapely.box(0, 0, 9, 9), "Tumour"))
    renamed = lesson.with_class_changed("Tumour", TissueClass(name=" viable  tumour", colour=(1, 2, 3)))
    assert (renamed.names, area_of(renamed.slides[0], "viable tumour")) == (["viable tumour", "stroma"], 81)
    removed = lesson.with_class_changed("Tumour", None)
    assert (removed.names, removed.slides) == (["stroma"], ())
    assert removed.with_class("fat").classes[1].colour == LESSON.classes[0].colour


@pytest.mark.parametrize(("name", "words"), [(" ", "needs a name"), ("TUMOUR", "in use"), ("Unclear", "in use")])
def test_a_class_needs_a_name_of_its_own(name, words):
    with pytest.raises(TrustError, match=words):
        LESSON.with_class(name)


def test_regions_become_strokes_and_the_inner_one_is_the_exception():
    regions = [
        Region(shapely.box(10, 10, 20, 20), "tumour"),
        Region(shapely.box(0, 0, 100, 100), "Stroma"),
        Region(shapely.Point(500, 500), "nerve"),
        Region(shapely.box(0, 0, 50, 50), "Model suggests tumour"),
        Region(shapely.box(0, 0, 60, 60), None),
    ]
    lesson = LESSON.with_regions(BARE, regions)
    assert lesson.names == ["Tumour", "stroma", "nerve"]
    assert [area_of(lesson.slides[0], name) for name in lesson.names] == pytest.approx([100, 9900, 615], rel=0.01)
    many = [Region(shapely.box(x, 0, x + 5, 5), "tumour") for x in range(0, 3000, 10)]
    assert len(LESSON.with_regions(BARE, many).slides[0].strokes) == MOST_IMPORTED_STROKES


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "newer"),
        ({"classes": []}, "damaged"),
        ({"tile_mpp": 0}, "damaged"),
        ({"slides": [{"fingerprint": "f", "mpp": 1, "strokes": [{"class_name": "stroma", "wkt": "?"}]}]}, "damaged"),
    ],
)
def test_a_lesson_comes_back_whole_or_says_why_not(tmp_path, change, words):
    lesson = LESSON.with_slide(BARE.painted(shapely.Point(3.33, 4).buffer(9), "stroma"))
    path = tmp_path / "lesson.json"
    write_lesson(path, lesson)
    assert read_lesson(path) == lesson
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TrustError, match=words):
        read_lesson(path)
