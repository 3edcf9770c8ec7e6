"""From strokes to a map, and to the places that are worth a look."""

from contextlib import closing

import numpy as np
import pytest
import shapely
from slides import corrupt_tile, sample_pixels
from two_tissues import LEFT, MPP, PLANTED_MM2, RIGHT, STROKES, paved, two_tissues, write_two_tissues

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.teaching.folders import EXAMPLES_FILE, LESSON_FILE, lesson_from_classifier, read_lesson
from napari_wsi_trust.teaching.lesson import Lesson
from napari_wsi_trust.teaching.mapper import Mapper
from napari_wsi_trust.teaching.places import next_place, similar_places
from napari_wsi_trust.teaching.teacher import Teacher, load_encoder

KERATIN = shapely.box(620, 330, 810, 480)


@pytest.fixture(scope="module")
def teacher():
    return Teacher(load_encoder(DINOV2_MIDDLE, "auto", None), MPP)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_two_tissues(tmp_path_factory.mktemp("teaching") / "a.tiff")


@pytest.fixture(scope="module")
def with_keratin(tmp_path_factory):
    """The same slide with a patch of a third tissue, which no stroke touches."""
    pixels = two_tissues()
    window, filling = paved(sample_pixels()[150:190, 850:1050], KERATIN)
    pixels[window] = filling
    return write_two_tissues(tmp_path_factory.mktemp("teaching") / "b.tiff", pixels)


def painted(path, strokes, lesson=None):
    lesson = lesson or Lesson().with_class("epidermis").with_class("dermis").with_class("keratin")
    for name, area in strokes.items():
        lesson = lesson.with_slide(lesson.slide(quick_fingerprint(path), path, MPP).painted(area, name))
    return lesson


def mapped(teacher, path, lesson, within=None):
    mapper = Mapper(teacher.open(path, None), within)
    mapper.use(teacher.learn(lesson).classifier)
    list(mapper.steps())
    return mapper


def centre(box):
    return shapely.Point(box.x + box.width / 2, box.y + box.height / 2)


def test_two_strokes_give_the_planted_areas_which_add_up_to_the_tissue(teacher, slide):
    mapper = mapped(teacher, slide, painted(slide, STROKES))
    measured = mapper.measurement("test")
    assert measured.areas_mm2 == pytest.approx(PLANTED_MM2 | {"unclear": 0}, rel=0.02, abs=0.002)
    assert measured.tissue_mm2 == pytest.approx(mapper.tokens.tiling.mask.area_mm2(MPP), rel=0.001)
    assert (measured.outlines["epidermis"] ^ LEFT).area < 0.08 * LEFT.area
    pixels = mapper.map.classes_in(Box(0, 0, 1000, 560), 1000, 560)
    assert (pixels[70:480, 80:380] == 0).all()
    assert (pixels[70:480, 420:820] == 1).all()
    assert (pixels[:35] == -1).all()


def test_the_map_is_the_same_in_any_order_and_in_a_region(teacher, slide):
    lesson = painted(slide, STROKES)
    whole = mapped(teacher, slide, lesson)
    again = Mapper(whole.tokens)
    again.use(
        teacher.learn(painted(slide, {"dermis": STROKES["epidermis"], "epidermis": STROKES["dermis"]})).classifier
    )
    next(again.steps(Box(940, 400, 50, 50)))
    again.use(teacher.learn(lesson).classifier)
    list(again.steps(Box(100, 100, 50, 50)))
    np.testing.assert_allclose(again.map.support.astype(int), whole.map.support, atol=2)
    region = shapely.box(350, 100, 440, 200)
    part = mapped(teacher, slide, lesson, region).measurement("test")
    assert part.areas_mm2 == pytest.approx(whole.class_map().areas_mm2(region))
    assert region.covers(part.outlines["dermis"])


def test_tissue_unlike_every_stroke_is_unclear_and_next_goes_there(teacher, slide, with_keratin):
    lesson = painted(slide, STROKES)
    mapper = mapped(teacher, with_keratin, lesson)
    inside = mapper.class_map().areas_mm2(KERATIN.buffer(-20))
    assert inside["unclear"] > 0.9 * sum(inside.values())
    place = next_place(mapper, [])
    assert KERATIN.contains(centre(place))
    assert not KERATIN.contains(centre(next_place(mapper, [KERATIN])))
    lesson = painted(with_keratin, {"keratin": centre(place).buffer(20)}, lesson)
    assert mapped(teacher, with_keratin, lesson).class_map().areas_mm2()["keratin"] == pytest.approx(0.0285, rel=0.15)


def test_the_most_similar_places_are_of_the_same_tissue(teacher, slide):
    mapper = mapped(teacher, slide, Lesson())
    for area in (LEFT, RIGHT):
        assert area.contains(
            shapely.MultiPoint([centre(box) for box in similar_places(mapper, *area.centroid.coords[0])[:2]])
        )
    with pytest.raises(TrustError, match="glass"):
        similar_places(mapper, 5, 5)


def test_an_encoder_with_other_tokens_teaches_too(slide):
    spec = DINOV2_MIDDLE.model_copy(update={"field_px": 98, "options": {"img_size": 98}, "tokens_per_side": 7})
    mapper = mapped(Teacher(Encoder(spec, exact=True), 2 * MPP), slide, painted(slide, STROKES))
    assert mapper.class_map().areas_mm2() == pytest.approx(PLANTED_MM2 | {"unclear": 0}, abs=0.03)


def test_a_stroke_on_glass_teaches_nothing_and_a_tiny_one_still_does(teacher, slide):
    outcome = teacher.learn(
        painted(slide, {"dermis": shapely.box(600, 200, 601, 201), "keratin": shapely.box(0, 0, 20, 20)})
    )
    assert (outcome.classifier, outcome.taught) == (None, ["dermis"])
    assert [stroke.class_name for stroke in outcome.on_glass] == ["keratin"]


def test_a_shared_classifier_names_no_slide_and_is_taught_further_without_them(teacher, with_keratin, tmp_path):
    secret = write_two_tissues(tmp_path / "Jane Roe.tiff")
    lesson = painted(secret, STROKES)
    teacher.save(teacher.learn(lesson).classifier, tmp_path / "skin")
    assert not any(b"Roe" in file.read_bytes() for file in (tmp_path / "skin").iterdir())
    secret.unlink()
    assert "Jane Roe.tiff has moved" in Teacher(teacher.encoder, MPP).learn(lesson).problems[0]
    folder = lesson_from_classifier(tmp_path / "skin")
    further = painted(with_keratin, {"keratin": KERATIN}, read_lesson(folder / LESSON_FILE).with_class("keratin"))
    outcome = Teacher(teacher.encoder, MPP, folder / EXAMPLES_FILE).learn(further)
    assert (outcome.taught, outcome.problems) == (["epidermis", "dermis", "keratin"], [])
    assert Teacher(teacher.encoder, 2 * MPP, folder / EXAMPLES_FILE).learn(further).taught == ["keratin"]


def test_a_scan_that_is_too_coarse_is_refused_and_damage_is_told(teacher, slide, tmp_path):
    with pytest.raises(ScaleError, match="too coarse"):
        teacher.open(slide, 3)
    damaged = write_two_tissues(tmp_path / "damaged.tiff")
    corrupt_tile(damaged, 0)
    with closing((mapper := mapped(teacher, damaged, painted(slide, STROKES))).tokens):
        assert "cannot be decoded" in mapper.measurement("test").notes[0]
