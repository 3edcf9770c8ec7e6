"""Grouping slides into cases."""

import pytest

from napari_wsi_trust import TrustError
from napari_wsi_trust.batch.cases import (
    Grouping,
    accession_number,
    assign_cases,
    case_of,
    choose_grouping,
    group_into_cases,
)


def slides_in(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return [folder / name for name in names]


def grouped(slides):
    return [(case.name, [slide.name for slide in case.slides]) for case in group_into_cases(slides)]


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("S24-01234-A1 HE.svs", "S24-01234"),
        ("s24_01234_B2.ndpi", "S24-01234"),
        ("SP-2024-123.2.svs", "SP-2024-123"),
        ("24-01234;1;HE.tiff", "24-01234"),
        ("B2471234A.svs", "B2471234"),
        ("TCGA-AA-3518-01Z-00-DX1.svs", "TCGA-AA-3518"),
        *((name, None) for name in ("slide-1.svs", "colon-crohn-2.tiff", "2024-01-15 10.32.ndpi", "HE20240115_1.svs")),
        *((name, None) for name in ("IMG_20240115_1030.jpg", "tile_10_1024_0.png", "HE_01_400x_a.png")),
    ],
)
def test_only_an_accession_number_is_taken_for_one(name, number):
    assert accession_number(name) == number


def test_slides_group_by_accession_number_and_others_stand_alone(tmp_path):
    slides = slides_in(tmp_path, "S24-100-A10.svs", "S24-100-A2.svs", "S24-1001-A1.svs", "x/HE.svs", "y/HE.svs")
    assert case_of(slides[0]).slides == (slides[1], slides[0])
    assert grouped(slides) == [
        ("S24-100", ["S24-100-A2.svs", "S24-100-A10.svs"]),
        ("S24-1001", ["S24-1001-A1.svs"]),
        ("HE", ["HE.svs"]),
        ("HE", ["HE.svs"]),
    ]
    assert case_of(slides[3]).patient is None


def test_a_correction_outlasts_the_rule_but_not_its_slide(tmp_path):
    slides = slides_in(tmp_path, "jones/1.svs", "jones/2.svs", "smith/3.svs")
    choose_grouping(tmp_path, Grouping.FOLDER)
    assign_cases({slides[1]: "Smith"}, tmp_path)
    assert grouped(slides) == [("jones", ["1.svs"]), ("Smith", ["2.svs", "3.svs"])]
    assert [case_of(slide).slides for slide in slides[::2]] == [(slides[0],), (slides[1], slides[2])]
    slides[1].write_text("another patient's scan")
    assert case_of(slides[2]).slides == (slides[2],)
    assert grouped(slides) == [("jones", ["1.svs", "2.svs"]), ("smith", ["3.svs"])]


def test_two_studies_each_have_their_own_case_1(tmp_path):
    slides = slides_in(tmp_path, "one/a.svs", "two/b.svs")
    for slide in slides:
        assign_cases({slide: "case 1"}, slide.parent)
    assert len(grouped(slides)) == 2
    assign_cases({slides[0]: ""}, slides[0].parent)
    assert case_of(slides[0]).name == "a"


@pytest.mark.parametrize(("content", "words"), [("{", "damaged"), ('{"format_version": 9}', "newer")])
def test_cases_that_cannot_be_read_are_not_overwritten(tmp_path, own_data, content, words):
    own_data.mkdir()
    (own_data / "cases.json").write_text(content)
    with pytest.raises(TrustError, match=words):
        assign_cases({tmp_path / "a.svs": "one"}, tmp_path)
    assert (own_data / "cases.json").read_text() == content
