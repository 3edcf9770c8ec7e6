import json
import shutil

import pytest
import shapely
from slides import MARK

from napari_wsi_trust import SAMPLE_SLIDE, TrustError
from napari_wsi_trust.result.review import Review, load_review, read_review_file, review_files, save_review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.viewer.train.sheet import write_cohort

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
        ({"format_version": 2}, "newer"),
        ({"note": 3}, "damaged"),
        ({"regions": [{"label": "a", "geometry": {"type": "Polygon", "coordinates": [[[1, 2]]]}}]}, "damaged"),
        ({"regions": [{"label": "a", "geometry": {}}]}, "damaged"),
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
def test_a_review_becomes_a_cohort_in_its_own_place_and_words(planted_slide, tmp_path, from_regions):
    slide, area = shutil.copy(planted_slide, tmp_path / "a.scn"), shapely.Polygon(MARK.corners())
    save_review(slide, Review("-ve", regions=(Region(area, "+ve"),)))
    [saved] = map(read_review_file, review_files())
    sheet = write_cohort([saved], {saved.fingerprint: "007"}, "skin", tmp_path / "sheet", from_regions=from_regions)
    [sample], problems = Cohort(sheet).read((4.0, 1.0))
    assert (sample.path, sample.term, sample.patient, problems) == (slide, "+ve" if from_regions else "-ve", "007", [])
    assert sample.region.equals(area) if from_regions else sample.region is None
    shutil.copy(SAMPLE_SLIDE, slide)
    with pytest.raises(TrustError, match="moved or changed"):
        write_cohort([saved], {}, "skin", tmp_path / "sheet", from_regions=from_regions)
