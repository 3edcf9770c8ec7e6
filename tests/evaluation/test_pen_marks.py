"""A pen dot on tissue, from the slide's pixels to the verdict, whatever the starter makes of the tissue."""

import numpy as np
from slides import GLASS, dermis, write_tiff

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.verdict.measurements import Opinion


def test_a_pen_dot_on_tissue_forbids_a_clear_negative(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Prediction, "opinion", lambda _, task: Opinion(term=task.negatives[0], confidence=1, conflict=0)
    )
    analyzer = Analyzer(load_model(STARTER_MODEL), "cpu")
    pixels = np.full((800, 1200, 3), GLASS, np.uint8)
    pixels[100:700, 100:700] = dermis(600, 600)
    down, across = np.indices(pixels.shape[:2])
    results = {}
    for place, x in {"glass": 1000, "tissue": 400}.items():
        pixels[np.hypot(down - 400, across - x) < 130] = (20, 130, 70)
        path = write_tiff(tmp_path / f"{place}.tiff", pixels, mpp=1)
        results[place] = analyzer.analyze(path, AnalysisRequest(task="colon", effort=Effort.THOROUGH))
    assert "under_ink" not in results["glass"].reason_codes
    assert "under_ink" in results["tissue"].reason_codes
    assert not results["tissue"].is_clear
    assert results["tissue"].slide.under_ink_wkt
