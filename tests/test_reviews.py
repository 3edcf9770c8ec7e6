import json
import shutil

import pytest
import shapely

from napari_wsi_trust import SAMPLE_SLIDE, TrustError
from napari_wsi_trust.annotations.regions import Region
from napari_wsi_trust.result.review import Review, load_review, read_review_file, review_files, save_review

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
