"""The pipeline on the starter model and the real encoder."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage.data import immunohistochemistry
from slides import MARK, SCAN, corrupt_tile, dermis, write_tiff

from napari_wsi_trust import SAMPLE_SLIDE, ScaleError, analyze
from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.result.types import Result, Status


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    """Of a slide with 30 tiles at the finest scale."""
    path = write_tiff(tmp_path_factory.mktemp("wide") / "wide.tiff", dermis(1344, 1120), mpp=1)
    return list(Analyzer(load_model(STARTER_MODEL)).stream(path, AnalysisRequest(task="colon", effort=Effort.THOROUGH)))


def results_in(stream):
    return [update.findings for update in stream if isinstance(update.findings, Result)]


def test_attention_comes_first_and_then_rounds_of_10_20_and_the_rest(stream):
    first = next(update.findings for update in stream if update.findings)
    assert not isinstance(first, Result)
    assert [magnification.mpp for magnification in first.magnifications] == [4]
    results = results_in(stream)
    assert [result.magnifications[1].coverage for result in results] == pytest.approx([1 / 3, 2 / 3, 1], abs=0.02)
    assert [result.provisional for result in results] == [True, True, False]
    assert results[-1].magnifications[1].coverage == 1
    assert stream[-1].findings is results[-1]


def test_patches_are_ranked_apart_and_start_at_the_hottest_tile(stream):
    result = results_in(stream)[-1]
    attention = [patch.attention for patch in result.patches]
    assert attention == sorted(attention, reverse=True)
    squares = [np.array([patch.y, patch.x]) // 224 for patch in result.patches]
    assert all(abs(a - b).sum() > 1 for index, a in enumerate(squares) for b in squares[:index])
    heat = result.magnifications[1].attention_map[:20, :24].reshape(5, 4, 6, 4).mean((1, 3))
    assert heat[tuple(squares[0])] == pytest.approx(np.nanmax(heat), rel=0.05)
    assert np.nanmean(heat) == pytest.approx(1, abs=0.05)


def test_the_figures_of_a_result_are_coherent(planted_result):
    result = planted_result
    assert result.term == max(result.probabilities, key=result.probabilities.get)
    assert result.status is not Status.SUPPORTED
    for shares in (result.probabilities, result.router_weights, result.assigned_weights):
        assert sum(shares.values()) == pytest.approx(1)
    for opinion in (result, *result.magnifications):
        assert sum(opinion.belief.values()) + opinion.uncertainty == pytest.approx(1)
        assert result.uncertainty <= opinion.uncertainty


def test_patches_lie_on_the_tissue_in_uncropped_pixels(planted_result):
    assert planted_result.patches
    for patch in planted_result.patches:
        assert (patch.size, patch.mpp, (patch.x - SCAN.x) % 448) == (448, 1, 0)
        assert patch.box.clipped(MARK).width * patch.box.clipped(MARK).height > 0


def test_without_a_task_the_organ_is_guessed_and_the_verdict_says_so():
    guessed = analyze(SAMPLE_SLIDE, quick=True)
    assert any("guessed" in reason for reason in guessed.reasons)
    told = analyze(str(SAMPLE_SLIDE), task=f" {guessed.task.upper()}", quick=True)
    assert not any("guessed" in reason for reason in told.reasons)
    assert told.probabilities == pytest.approx(guessed.probabilities, abs=0.02)


def test_the_same_tissue_at_another_scale_and_in_another_format_gets_the_same_probabilities(tmp_path):
    image = Image.fromarray(dermis(600, 420))
    image.save(tmp_path / "a.png")
    write_tiff(tmp_path / "b.tiff", np.asarray(image.resize((1200, 840), Image.Resampling.LANCZOS)), mpp=0.35)
    plain, slide = analyze(tmp_path / "a.png", "colon", mpp=0.7), analyze(tmp_path / "b.tiff", "colon")
    assert plain.probabilities == pytest.approx(slide.probabilities, abs=0.05)


def test_an_image_smaller_than_a_tile_is_analysed(tmp_path):
    Image.fromarray(dermis(96, 96)).save(tmp_path / "a.png")
    [patch] = analyze(tmp_path / "a.png", "lymph node", mpp=1).patches
    assert (patch.x, patch.y, patch.size) == (0, 0, 224)


@pytest.mark.parametrize("radius_px", [0, 3])
def test_blur_is_a_reason(tmp_path, radius_px):
    Image.fromarray(dermis(448, 224)).filter(ImageFilter.GaussianBlur(radius_px)).save(tmp_path / "a.png")
    assert any("blurred" in reason for reason in analyze(tmp_path / "a.png", "colon", mpp=1).reasons) == bool(radius_px)


def test_noise_is_unfamiliar(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(224, 448, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    assert analyze(tmp_path / "a.png", mpp=1).status is Status.UNFAMILIAR


def test_an_immunostain_of_colon_is_unfamiliar(tmp_path):
    Image.fromarray(immunohistochemistry()).save(tmp_path / "a.png")
    result = analyze(tmp_path / "a.png", "colon", mpp=0.5)
    assert result.status is Status.UNFAMILIAR
    assert "colours" in result.reasons[0]


def test_the_starter_is_validated_nowhere_and_only_colon_can_be_clear():
    tasks = load_model(STARTER_MODEL).config.tasks
    assert not any(task.calibration.sites or task.calibration.holds_at_new_sites for task in tasks)
    assert [task.terms for task in tasks if not task.is_experimental] == [("adenoma or adenocarcinoma", "benign")]


def test_a_corrupt_tile_is_reported_and_not_counted_as_examined(tmp_path):
    result = analyze(corrupt_tile(write_tiff(tmp_path / "a.tiff", dermis(896, 224), mpp=1), 0), "colon", thorough=True)
    assert any("could not be read" in reason for reason in result.reasons)
    assert result.magnifications[1].coverage == pytest.approx(0.5, abs=0.02)


def test_an_overview_is_too_coarse_to_analyse():
    with pytest.raises(ScaleError, match="too coarse"):
        analyze(SAMPLE_SLIDE, mpp=16)
