"""From what a user gives, in Python or on the command line, to what the code below takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import STARTER_MODEL

if TYPE_CHECKING:
    from napari_wsi_trust.result.request import AnalysisRequest

PathLike = str | os.PathLike[str]
STARTER = "starter"


def model_folder(model: PathLike | None) -> Path:
    """Return the folder of a model. None and the word `starter` are the starter."""
    if model == STARTER and Path(STARTER, "config.json").exists() and not STARTER_MODEL.samefile(STARTER):
        raise TrustError(f"There is a model folder named starter here; write ./starter for it, or {STARTER_MODEL}.")
    return STARTER_MODEL if model is None or model == STARTER else Path(model).resolve()


def inputs_in(given: PathLike | Iterable[PathLike], *, features: bool) -> list[Path]:
    """Return the files that are given or lie in a given folder. They are absolute, as a cluster's workers need."""
    from napari_wsi_trust.batch.inputs import find_inputs

    paths = [given] if isinstance(given, str | os.PathLike) else given
    return find_inputs([Path(path).absolute() for path in paths], features=features)


def analysis_request(
    *,
    task: str | None,
    model: PathLike | None,
    mpp: float | None,
    site: str | None,
    region: PathLike | None,
    quick: bool,
    thorough: bool,
    device: str,
) -> "AnalysisRequest":
    """Return the request that the options of `analyze` make."""
    from napari_wsi_trust.lab import current_lab
    from napari_wsi_trust.result.request import AnalysisRequest, Effort

    folder = model_folder(model)
    return AnalysisRequest(
        model=None if folder == STARTER_MODEL else folder,
        task=task,
        mpp=None if mpp is None else float(mpp),
        effort=Effort.chosen(quick=quick, thorough=thorough),
        site=site or current_lab(),
        region=None if region is None else Path(region).absolute(),
        device=device,
    )
