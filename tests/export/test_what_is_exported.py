"""What the exports, the report and a notebook say of each kind of verdict, and of a case."""

import json
import re
from dataclasses import replace

import pytest
import shapely
from slides import MARK
from verdicts import FOCUS, FOCUS_OUTLINE, at_the_corner, contents_for, verdict

from napari_wsi_trust import SAMPLE_SLIDE, TrustError
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.export.contents import Contents, TaughtAreas
from napari_wsi_trust.export.formats import FORMATS, exported_text, write_export
from napari_wsi_trust.export.outlines import AREA, LENGTH, outlines_of
from napari_wsi_trust.export.pages import notebook_html
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.result.case import conclude_case
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.result.store import with_slide_at
from napari_wsi_trust.slide.regions import Region

SQUARE = Region(shapely.box(MARK.x, MARK.y, MARK.x + 500, MARK.y + 500), "naevus")
RULER = Region(shapely.LineString([(MARK.x, MARK.y), (MARK.x + 300, MARK.y + 400)]), "depth")


def text_of(result, format, review=None):
    return exported_text([contents_for(format, result, review)], format)


def words_of(page):
    """Without the pictures and tags."""
    return " ".join(re.sub(r"<[^>]*>", " ", page.split("</style>")[-1]).split())


def with_slide(result, **changes):
    return replace(result, slide=replace(result.slide, **changes))


@pytest.fixture
def finding(planted_result):
    return verdict(planted_result, "clear", finding=True)


@pytest.fixture
def negative(planted_result):
    return verdict(planted_result, "clear", finding=False)


@pytest.mark.parametrize("format", ["qupath", "asap", "imagescope"])
def test_unfamiliar_tissue_is_exported_with_no_term_or_focus(planted_result, format):
    text = text_of(verdict(planted_result, "unfamiliar", finding=True), format)
    assert "No diagnosis" in text
    assert not any(word in text for word in (*planted_result.probabilities, "Focus 1", "Area of"))


def test_the_report_of_unfamiliar_tissue_has_its_guess_only_in_the_details(planted_result):
    result = replace(verdict(planted_result, "unfamiliar", finding=True), caveats=())  # These may name any term.
    lead, details = words_of(text_of(result, "report")).split("The nearest guess, which is no diagnosis:")
    assert "No diagnosis" in lead and details.startswith(f" {result.term}")
    for words in (lead, words_of(notebook_html(result))):
        assert not any(word in words for word in (*result.probabilities, "foci", "focus", "Confidence"))


@pytest.mark.parametrize("format", ["qupath", "asap", "imagescope"])
def test_foci_and_tissue_under_ink_are_exported_as_outlines(finding, tmp_path, format):
    path = tmp_path / f"a{FORMATS[format].suffix}"
    contents = contents_for(format, with_slide(finding, under_ink_wkt=SQUARE.geometry.wkt))
    write_export([contents], format, path)
    regions = read_regions(path, contents.bounds)
    assert all(region.is_suggestion for region in regions)
    for words, area in (("suspicious focus", FOCUS_OUTLINE), ("under this ink", SQUARE.geometry)):
        [outline] = [region.geometry for region in regions if words in region.label]
        assert outline.hausdorff_distance(area) < 0.01


@pytest.mark.parametrize("share", [1, 0.97])
def test_the_areas_never_add_up_to_more_than_the_tissue(finding, share):
    tissue_mm2 = finding.slide.tissue_mm2 * share
    outlines = outlines_of(Contents.of_result(with_slide(finding, tissue_mm2=tissue_mm2)))
    areas = [each for each in outlines if each.name.startswith("Area of")]
    drawn_mm2 = sum(each.geometry.area for each in areas) * (finding.slide.mpp / 1000) ** 2
    for total_mm2 in (drawn_mm2, sum(each.measurements[AREA] for each in areas)):
        assert 0.97 * tissue_mm2 < total_mm2 <= tissue_mm2


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_tied_to_its_slide_model_and_scale_and_names_no_folder(finding, format):
    text = text_of(with_slide(finding, stated_mpp=0.25), format)
    assert finding.slide.fingerprint[:12] in text and finding.model_digest in text and finding.site in text
    assert f"set to {finding.slide.mpp:.4g} µm/px by the user; the file states 0.25" in text.replace("\\u00b5", "µ")
    assert finding.slide.path.parent.name not in text


def test_the_users_own_work_is_exported_without_an_analysis(planted_slide):
    save_review(planted_slide, Review("naevus", "A note.", (SQUARE,), (RULER,)), mpp=2)
    slides = [Contents.of_slide(planted_slide)]
    region, ruler = (each["properties"] for each in json.loads(exported_text(slides, "qupath"))["features"])
    assert (region["measurements"], ruler["measurements"], ruler["name"]) == ({AREA: 1}, {LENGTH: 1}, "depth")
    for format in FORMATS:
        text = exported_text([replace(slides[0], bounds=at_the_corner(slides[0].bounds))], format)
        assert "A note." in text and "depth" in text and "Model suggests" not in text
    assert "naevus (1) 1.00 mm² depth 1.0 mm" in words_of(exported_text(slides, "report"))


def test_a_case_is_negative_only_if_every_slide_is(planted_result):
    order = [
        verdict(planted_result, "supported", finding=False),
        verdict(planted_result, "clear", finding=False),
        verdict(planted_result, "review", finding=False),
        verdict(planted_result, "unfamiliar", finding=True),
        None,
        verdict(planted_result, "review", finding=True),
        verdict(planted_result, "clear", finding=True),
        verdict(planted_result, "supported", finding=True),
    ]
    conclusions = [conclude_case([order[index], *order[:index]]) for index in range(len(order))]
    assert {conclusion.slide_index for conclusion in conclusions} == {0}
    assert [each.headline == order[0].headline for each in conclusions] == [True] * 3 + [False] * 5
    assert conclusions[4].headline == "No conclusion: 1 of 5 not analysed"
    assert conclusions[1].colour != conclusions[2].colour


def test_one_report_holds_a_case(finding, negative):
    review = Review("naevus", "Seen twice.", (SQUARE,)).with_decision(FOCUS, True, finding)
    inked = with_slide(negative, under_ink_wkt=shapely.box(0, 0, 1000, 1000).wkt, mpp=1, stated_mpp=1)
    areas = TaughtAreas("stroma-1", {"tumour": 3, "unclear": 1})
    slides = [Contents.of_result(inked), replace(Contents.of_result(finding, review), areas=areas)]
    page = exported_text(slides, "report", case_name="S24-100", author="A. Reader")
    words = words_of(page)
    assert f"by A. Reader. Lab: {current_lab()}" in words
    assert f"conclusion for these 2 slides {finding.headline} Clear finding" in words
    for expected in (
        "S24-100, slide 2",
        "Confidence 90%",
        "A focus under 250 µm across may be missed",
        "1.00 mm² of tissue lies under ink",
        "168 µm, 0.022 mm² confirmed",
        "Seen twice.",
        "stroma-1, which is not validated tumour 3.00 mm² 75%",
    ):
        assert expected in words
    assert "set to" not in words
    assert set(re.findall(r'(?:src|href)="(.{11})', page)) == {"data:image/"}
    with pytest.raises(TrustError, match="holds one slide"):
        exported_text(slides, "qupath")


def test_the_report_never_shows_another_slides_pixels(finding):
    assert text_of(finding, "report").count("<img") == 3
    page = text_of(with_slide_at(finding, SAMPLE_SLIDE), "report")
    assert page.count("<img") == 2
    assert "not at hand" in page


@pytest.mark.parametrize("count", [1, 2])
def test_the_report_and_a_notebook_carry_the_models_limits_and_validation(negative, count):
    result = replace(negative, caveats=("It misses serrated lesions.",), validation="It is not validated here.")
    for page in (exported_text([Contents.of_result(result)] * count, "report"), result._repr_html_()):
        assert [page.count(sentence) for sentence in (*result.caveats, result.validation)] == [1, 1]
        assert result.headline in page and "<img" in page


@pytest.mark.parametrize("coverage", [0.07, 1])
def test_foci_from_a_sample_are_not_passed_off_as_the_lesions_extent(finding, coverage):
    *coarse, finest = finding.magnifications
    page = text_of(replace(finding, magnifications=(*coarse, replace(finest, coverage=coverage))), "report")
    assert ("The lesion may be larger: 7%" in page) == ("may be larger" in page) == (coverage < 1)
