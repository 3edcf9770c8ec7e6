"""Whole-slide image analysis that shows where it looked and says when not to believe it."""

import importlib
from typing import TYPE_CHECKING, Any

# Python names a subpackage here when it is first imported. Doing that now leaves `export` to the function below.
importlib.import_module("napari_wsi_trust.export")

from napari_wsi_trust.api import analyze, embed, evaluate, export, load_result, measure, teach, train, validate  # noqa: E402
from napari_wsi_trust.errors import ScaleError, TrustError  # noqa: E402
from napari_wsi_trust.files import SAMPLE_SLIDE  # noqa: E402

if TYPE_CHECKING:
    from napari_wsi_trust.annotations.read import read_regions
    from napari_wsi_trust.result.types import Result
    from napari_wsi_trust.slide.slide import Slide

__all__ = [
    "SAMPLE_SLIDE",
    "Result",
    "ScaleError",
    "Slide",
    "TrustError",
    "analyze",
    "embed",
    "evaluate",
    "export",
    "load_result",
    "measure",
    "read_regions",
    "teach",
    "train",
    "validate",
]

# These need numpy and the slide readers, which `wsi-trust --help` must not wait for.
_IMPORTED_ON_USE = {"Result": "result.types", "Slide": "slide.slide", "read_regions": "annotations.read"}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
