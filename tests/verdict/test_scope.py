"""Analysing part of a slide."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from slides import GLASS, dermis, write_svs, write_tiff

from napari_wsi_trust import TrustError, analyze
from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.result.store import load_result, save_result
from napari_wsi_trust.slide.label import read_label
from napari_wsi_trust.slide.scope import Scope


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Four by two tiles, all tissue."""
    return write_tiff(tmp_path_factory.mktemp("scope") / "a.tiff", dermis(896, 448), mpp=1)


def final(analyzer, path, task="colon", **scope):
    return list(analyzer.stream(path, AnalysisRequest(task=task, effort=Effort.THOROUGH, scope=Scope(**scope))))[
        -1
    ].findings


def write_areas(path, **areas):
    features = [
        {"type": "Feature", "geometry": area.__geo_interface__, "properties": {"classification": {"name": name}}}
        for name, area in areas.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_only_the_users_own_areas_are_analysed_and_the_result_says_so(slide, tmp_path):
    areas = {"tumour": shapely.box(0, 0, 224, 448), "Model suggests benign": shapely.box(448, 0, 896, 448)}
    result = analyze(slide, "colon", region=write_areas(tmp_path / "a.geojson", **areas))
    assert {patch.x for patch in result.patches} == {0}
    assert result.headline.endswith("in the chosen region")
    assert result.slide.tissue_mm2 == pytest.approx(0.224 * 0.448, rel=0.03)
    scope = result.summary()["scope"]
    assert (scope["region"], scope["left_out_share"]) == (True, pytest.approx(0.75, abs=0.02))
    save_result(result, tmp_path / "a.trust.h5")
    assert load_result(tmp_path / "a.trust.h5").slide.scope == result.slide.scope


@pytest.mark.parametrize(
    ("area", "words"), [(shapely.Point(5, 5), "no area"), (shapely.box(2000, 0, 3000, 500), "left to analyse")]
)
def test_a_region_without_tissue_is_refused(slide, tmp_path, area, words):
    with pytest.raises(TrustError, match=words):
        analyze(slide, "colon", region=write_areas(tmp_path / "a.geojson", tumour=area))


def test_a_lower_sensitivity_counts_as_leaving_tissue_out(tmp_path):
    pixels = np.full((448, 896, 3), GLASS, np.uint8)
    pixels[:, :224] = dermis(224, 448)
    pixels[:, 448:672] = GLASS - (GLASS - dermis(224, 448).astype(int)) * 0.4
    path, analyzer = write_tiff(tmp_path / "a.tiff", pixels, mpp=1), Analyzer(load_model(STARTER_MODEL))
    usual, strict = final(analyzer, path), final(analyzer, path, sensitivity=0.35)
    assert strict.slide.tissue_mm2 < 0.8 * usual.slide.tissue_mm2
    assert (usual.slide.left_out_share, "left out" in strict.headline) == (0, True)


def test_the_label_is_read_where_there_is_one(tmp_path):
    path, label = write_svs(tmp_path / "a.svs", dermis(600, 600)), dermis(40, 30)
    with pytest.raises(TrustError, match="no picture of its label"):
        read_label(path)
    for kind in (0, 1):  # Aperio's first untiled page is the thumbnail.
        tifffile.imwrite(path, label, append=True, description="Aperio\nlabel 40x30", subfiletype=kind, metadata=None)
    assert np.array_equal(read_label(path), label)
