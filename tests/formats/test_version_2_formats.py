"""A model and a validation as format version 2 first wrote them. Never make these files again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cohorts import WIDTH, write_features
from lab_cohorts import MODEL, typical_file

from napari_wsi_trust import analyze
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.task import Supervision
from napari_wsi_trust.verdict.standing import add_validations

FOLDER = Path(__file__).parent


def test_a_version_2_model_gives_the_verdict_that_it_gave(tmp_path):
    features = np.sin(np.arange(12 * WIDTH, dtype=np.float32) ** 2).reshape(12, WIDTH) * 1.4
    features[:, :2] += [0.3, 6]
    result = analyze(write_features(tmp_path / "a.h5", features, "trident"), "large", model=MODEL, site="site 1")
    assert (result.term, result.reason_codes) == ("=type $b$", ("not_confident",))
    assert (result.probabilities[result.term], result.uncertainty) == pytest.approx((0.5299, 0.5468), abs=1e-3)


def test_a_version_2_validation_still_holds(tmp_path):
    add_validations(FOLDER / "version-2.validation.json")
    assert analyze(typical_file(tmp_path, 1.5), "large", model=MODEL, site="made-up lab").status == "supported"


def test_a_version_1_model_with_no_sites_is_validated_nowhere(tmp_path):
    path = shutil.copytree(FOLDER / "version-1-model", tmp_path / "model") / "config.json"
    content = json.loads(path.read_bytes())
    for task in content["tasks"]:
        task["sites"] = []
        task["calibration"]["least_confidence"] = 0.6
    path.write_text(json.dumps(content))
    tasks = read_config(path.parent).tasks
    assert not any(task.is_validated_for(site, Supervision.SLIDES) for task in tasks for site in ("", "site 1"))
