"""The Python API: a verb for each command. Each imports what it needs when it is called, and torch no sooner."""

from napari_wsi_trust.api.areas import measure, teach
from napari_wsi_trust.api.models import evaluate, train
from napari_wsi_trust.api.slides import analyze, embed, export, load_result
from napari_wsi_trust.api.validation import validate

__all__ = ["analyze", "embed", "evaluate", "export", "load_result", "measure", "teach", "train", "validate"]
