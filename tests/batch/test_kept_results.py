"""The user's own results, which the Analyze dock and the Worklist share."""

import os
import shutil
from dataclasses import replace

import pytest

from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.batch.results import keep_result, kept_results
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.result.store import with_slide_at
from napari_wsi_trust.verdict import standing


@pytest.fixture
def result(planted_result, tmp_path):
    """Of a slide and a model that the test may change."""
    slide = shutil.copy(planted_result.slide.path, tmp_path / "a.scn")
    model = shutil.copytree(STARTER_MODEL, tmp_path / "x" / "model")
    return replace(with_slide_at(planted_result, slide), request=replace(planted_result.request, model=model))


def kept(slide):
    return [(each.slide.path, each.model_digest) for each in kept_results(slide)]


def change(path):
    """Keeping its size and time."""
    earlier = path.stat()
    path.write_bytes(b" " + path.read_bytes()[1:])
    os.utime(path, ns=(earlier.st_atime_ns, earlier.st_mtime_ns))


def test_a_result_follows_its_slide_and_no_other(result, tmp_path):
    keep_result(result)
    moved = result.slide.path.rename(tmp_path / "b.scn")
    assert kept(moved) == [(moved, result.model_digest)]
    change(moved)
    assert kept(moved) == []


def test_a_result_goes_with_its_model(result):
    keep_result(result)
    change(result.request.model / "weights.safetensors")
    assert kept(result.slide.path) == []


def test_two_models_of_one_name_each_keep_their_own(result, tmp_path):
    other = shutil.copytree(STARTER_MODEL, tmp_path / "y" / "model")
    change(other / "weights.safetensors")
    keep_result(result)
    keep_result(replace(result, model_digest=model_digest(other), request=replace(result.request, model=other)))
    folders = {each.model_digest: each.request.model for each in kept_results(result.slide.path)}
    assert folders == {result.model_digest: result.request.model, model_digest(other): other}


def test_what_was_stopped_or_overtaken_is_not_kept(result):
    keep_result(replace(result, provisional=True).stopped())
    keep_result(replace(result, model_digest="an earlier model"))
    keep_result(replace(result, slide=replace(result.slide, fingerprint="an earlier scan")))
    assert kept(result.slide.path) == []


def test_a_later_result_at_the_files_scale_never_replaces_a_corrected_one(result):
    save_review(result.slide.path, Review(), mpp=2.0)
    keep_result(replace(result, slide=replace(result.slide, mpp=2.0), request=replace(result.request, mpp=2.0)))
    keep_result(result)
    assert [each.slide.mpp for each in kept_results(result.slide.path)] == [2.0]


def test_work_is_done_again_for_another_lab_or_validation(result, monkeypatch):
    slide = result.slide.path
    key = analysis_key(slide, result.request)
    assert analysis_key(slide, replace(result.request, device="cpu")) == key
    assert analysis_key(slide, replace(result.request, site="another lab")) != key
    keep_result(result)
    monkeypatch.setattr(standing, "stamp", lambda _model, _site: "a new validation")
    assert analysis_key(slide, result.request) != key
    assert kept(slide) == []
