import json
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import pytest
import shapely
from slides import MARK

from napari_wsi_trust import SAMPLE_SLIDE, TrustError
from napari_wsi_trust.result.review import Review, SeenVerdict, load_review, read_review_file, review_files, save_review
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.result.types import Focus, Status
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.viewer.train.sheet import write_cohort

FORMATS = Path(__file__).parents[1] / "formats"
RING = shapely.box(0.1, 1 / 3, 200_000.123456789, 90) - shapely.box(20, 20, 40, 40)
REVIEW = Review("naevus", "é\n\x00", (Region(RING, "naevus"), Region(shapely.Point(1, 2), None)))


def test_a_review_follows_its_slide_and_no_other(tmp_path):
    slide = shutil.copy(SAMPLE_SLIDE, tmp_path / "a.tiff")
    assert load_review(slide) == Review()
    save_review(slide, Review("benign"), mpp=0.5)
    save_review(slide, REVIEW)
    moved = slide.rename(tmp_path / "b.tiff")
    assert load_review(moved) == REVIEW
    [saved] = map(read_review_file, review_files())
    assert (saved.review, saved.slide, saved.mpp) == (REVIEW, moved, 0.5)
    slide.write_bytes(b"another slide under the old name")
    assert load_review(slide) == Review()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 3}, "newer"),
        ({"note": 3}, "damaged"),
        ({"regions": [{"label": "a", "geometry": {"type": "Polygon", "coordinates": [[[1, 2]]]}}]}, "damaged"),
        ({"regions": [{"label": "a", "geometry": {}}]}, "damaged"),
        ({"chosen_scope": {"region_wkt": "POLYGON"}}, "damaged"),
        (None, "damaged"),
    ],
)
def test_a_newer_or_damaged_review_is_refused_and_kept(change, words):
    save_review(SAMPLE_SLIDE, REVIEW)
    [path] = review_files()
    content = json.dumps(json.loads(path.read_bytes()) | change) if change else "{"
    path.write_text(content)
    with pytest.raises(TrustError, match=words):
        load_review(SAMPLE_SLIDE)
    with pytest.raises(TrustError, match=words):
        save_review(SAMPLE_SLIDE, Review())
    assert path.read_text() == content


@pytest.mark.parametrize("from_regions", [True, False])
def test_a_review_becomes_a_cohort_in_its_own_place_and_words(planted_slide, tmp_path, monkeypatch, from_regions):
    slide, area = shutil.copy(planted_slide, tmp_path / "a.scn"), shapely.Polygon(MARK.corners())
    save_review(slide, Review("-ve", regions=(Region(area, "+ve"),)))
    [saved] = map(read_review_file, review_files())
    monkeypatch.setattr("napari_wsi_trust.viewer.train.sheet.patients_of", lambda _: ["007"])
    options = {"from_regions": from_regions, "one_slide_per_patient": False}
    sheet = write_cohort([saved], "skin", tmp_path / "sheet", **options)
    [sample], problems = Cohort(sheet).read((4.0, 1.0))
    assert (sample.path, sample.term, sample.patient, problems) == (slide, "+ve" if from_regions else "-ve", "007", [])
    assert sample.region.equals(area) if from_regions else sample.region is None
    shutil.copy(SAMPLE_SLIDE, slide)
    with pytest.raises(TrustError, match="moved or changed"):
        write_cohort([saved], "skin", tmp_path / "sheet", **options)


def focus_at(x):
    outline = shapely.box(x, 0, x + 10, 10).wkt
    return Focus(x=x, y=0, width=10, height=10, area_mm2=0.25, length_mm=0.7, suspicion=1, outline_wkt=outline)


def test_a_version_2_review_opens_whole_and_is_saved_as_it_was():
    saved = read_review_file(FORMATS / "version-2.review.json")
    review = saved.review
    assert (saved.mpp, review.term, review.regions[0].label) == (0.7, "benign", "mucosa")
    assert [(ruler.label, ruler.geometry.length) for ruler in review.rulers] == [("depth", 50)]
    assert astuple(review.verdict) == ("0123456789ab", "colon", "adenoma", "supported", "a lab", ("benign",))
    assert (review.decision_on(focus_at(1)), review.decision_on(focus_at(5))) == (False, None)
    assert (shapely.from_wkt(review.scope.struck_out_wkt).area, review.scope.sensitivity) == (200, 2)
    save_review(SAMPLE_SLIDE, review)
    [path] = review_files()
    assert read_review_file(shutil.copy(path, path.with_name("read anew"))).review == review


def test_a_term_is_held_against_what_the_model_said_before_its_foci_were_rejected():
    finding = replace(load_result(FORMATS / "version-1.trust.h5"), term="tumour", status=Status.SUPPORTED)
    negative = replace(finding, term="benign", status=Status.REVIEW)
    assert Review().with_term("benign", finding).verdict == SeenVerdict.of(finding)
    assert Review().with_term("benign", finding).with_term("polyp", None).verdict is None
    rejected = Review().with_decision(focus_at(0), False, finding).with_decision(focus_at(20), False, negative)
    assert rejected.with_term("benign", negative).verdict == SeenVerdict.of(finding)
    reopened = rejected.with_decision(focus_at(0), None, negative).with_decision(focus_at(20), True, negative)
    assert (reopened.scope, [focus.is_confirmed for focus in reopened.foci]) == (Review().scope, [True])
