"""Whole-slide image analysis that shows where it looked and says when not to believe it."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.files import SAMPLE_SLIDE

if TYPE_CHECKING:
    from napari_wsi_trust.result.types import Result

__all__ = ["SAMPLE_SLIDE", "ScaleError", "TrustError", "analyze"]


def analyze(
    path: str | PathLike[str],
    task: str | None = None,
    *,
    model: str | PathLike[str] | None = None,
    mpp: float | None = None,
    site: str | None = None,
    region: str | PathLike[str] | None = None,
    quick: bool = False,
    thorough: bool = False,
    device: str = "auto",
) -> "Result":
    """Analyse one slide, image or feature file and return the final result. Bad input raises TrustError.

    Without `task` the most familiar one is taken, and without `model` the starter. `mpp` overrides the file's
    µm per pixel. `site` is where the slide was made. `region` is an annotation file, whose areas alone are analysed.
    `quick` stops at the first verdict, and `thorough` examines all tissue.
    """
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.lab import current_lab
    from napari_wsi_trust.model.folder import load_model
    from napari_wsi_trust.result.request import AnalysisRequest, Effort

    request = AnalysisRequest(
        model=None if model is None else Path(model),
        task=task,
        mpp=mpp,
        effort=Effort.chosen(quick=quick, thorough=thorough),
        site=site or current_lab(),
        region=None if region is None else Path(region),
        device=device,
    )
    return Analyzer(load_model(request.model_folder), device).analyze(Path(path), request)
