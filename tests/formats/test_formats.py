"""Files as each format version first wrote them. Add one for a new version, and never make these again."""

import json
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest
import shapely
from cohorts import WIDTH, write_features

from napari_wsi_trust import SAMPLE_SLIDE, analyze
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, exported_text
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.task import Supervision
from napari_wsi_trust.result.review import Review, read_review_file
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.regions import Region

FOLDER = Path(__file__).parent


def assert_holds(loaded, stored):
    """All that was stored, and perhaps fields that came later."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"path"}:
            assert_holds(loaded[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(loaded, stored, strict=True):
            assert_holds(*pair)
    elif isinstance(stored, np.ndarray):
        np.testing.assert_array_equal(loaded, stored, strict=True)
    else:
        assert loaded == stored


def test_a_version_1_result_opens_whole():
    result = load_result(FOLDER / "version-1.trust.h5")
    with h5py.File(FOLDER / "version-1.trust.h5") as file:
        stored = json.loads(file["result"][()], object_hook=lambda o: file[o["$Dataset"]][()] if "$Dataset" in o else o)
    assert_holds(asdict(result), stored)
    assert result.slide.fingerprint == fingerprint(SAMPLE_SLIDE)  # Reviews are found by it, too.
    assert result.slide.path.name == SAMPLE_SLIDE.name
    assert all(
        "in the chosen region" in exported_text([Contents.of_result(result, Review())], format) for format in FORMATS
    )


def test_a_version_2_result_opens_whole():
    result = load_result(FOLDER / "version-2.trust.h5")
    with h5py.File(FOLDER / "version-2.trust.h5") as file:
        stored = json.loads(file["result"][()], object_hook=lambda o: file[o["$Dataset"]][()] if "$Dataset" in o else o)
    assert_holds(asdict(result), stored)
    assert (result.site, result.request.effort, len(result.foci), result.is_clear) == ("a lab", "thorough", 1, True)


def test_a_version_1_result_gets_a_code_for_each_reason_and_is_not_clear():
    result = load_result(FOLDER / "version-1.trust.h5")
    assert len(result.reason_codes) == len(result.reasons) > 0
    assert (result.is_clear, result.site, result.foci) == (False, None, ())


def test_a_version_1_task_of_tiles_opens_but_is_validated_nowhere(tmp_path):
    content = json.loads((FOLDER / "version-1-model" / "config.json").read_bytes())
    task = content["tasks"][-1]
    task |= {"learnt_from_slides": False, "negatives": task["terms"][:1], "sites": ["a lab"]}
    task["limits"] |= {"focus": {"clean_mean": -0.6, "clean_deviation": 0.5, "finding_median": 0.5}, "most_fields": 16}
    (tmp_path / "config.json").write_text(json.dumps(content))
    opened = read_config(tmp_path).tasks[-1]
    assert opened.calibration.temperature == task["calibration"]["temperature"]
    assert (opened.is_experimental, opened.is_validated_for("a lab", Supervision.TILES)) == (True, False)


def test_a_version_1_model_gives_the_verdict_that_it_gave(tmp_path):
    features = np.sin(np.arange(12 * WIDTH, dtype=np.float32) ** 2).reshape(12, WIDTH) * 1.4
    features[:, :2] += [0.3, 6]
    result = analyze(write_features(tmp_path / "a.h5", features, "trident"), model=FOLDER / "version-1-model")
    assert (result.task, result.term) == ("large", "=type $b$")
    assert (result.probabilities[result.term], result.uncertainty) == pytest.approx((0.5299, 0.5468), abs=1e-3)


def test_a_version_1_review_opens_whole():
    saved = read_review_file(FOLDER / "version-1.review.json")
    ring = shapely.box(0, 0, 300, 300) - shapely.box(100, 100, 200, 200)
    assert (saved.slide, saved.mpp) == (Path("/slides/skin.tiff"), 0.7)
    assert (saved.review.term, saved.review.note) == ("naevus", "A made-up note, in µm.")
    holed, point = saved.review.regions
    assert (holed.label, holed.geometry.equals(ring), point) == ("naevus", True, Region(shapely.Point(5, 6), None))
