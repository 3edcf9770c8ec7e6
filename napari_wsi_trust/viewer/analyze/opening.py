"""Opening a slide, and bringing back its last verdict."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QInputDialog, QWidget

from napari_wsi_trust.batch.results import kept_results
from napari_wsi_trust.result.store import RESULT_SUFFIX
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.readers.formats import SLIDE_SUFFIXES
from napari_wsi_trust.slide.scenes import SeveralScenesError
from napari_wsi_trust.viewer.canvas.layers import LayerData, placement
from napari_wsi_trust.viewer.canvas.pyramid import read_ahead
from napari_wsi_trust.viewer.canvas.stage import Stage, place
from napari_wsi_trust.viewer.reader import read, result_on_slide
from napari_wsi_trust.viewer.widgets.background import Report, waited_for

PATTERNS = " ".join(f"*{suffix}" for suffix in (*SLIDE_SUFFIXES, RESULT_SUFFIX))


def ask_for_slide(owner: QWidget, question: str, folder: Path | None) -> Path | None:
    """Return the slide or result file that the user picks, if any."""
    kinds = f"Slides and results ({PATTERNS});;All files (*)"
    name = QFileDialog.getOpenFileName(owner, question, str(folder or ""), kinds)[0]
    return Path(name) if name else None


def layers_of(path: Path, result: Result | None, window: QWidget) -> list[LayerData]:
    """Return a slide or a result file as a layer that is ready to show. A slow file gets progress and Stop."""
    try:
        return waited_for(partial(_read, path, result), "Opening the slide", window)
    except SeveralScenesError as several:
        scenes = {f"{number}. {text}": scene for number, (scene, text) in enumerate(several.scenes.items(), start=1)}
        question = "This file holds several scans. Which one is to be opened?"
        choice, is_chosen = QInputDialog.getItem(window, "Open a slide", question, list(scenes), 0, False)
        if not is_chosen:
            raise
        return layers_of(scenes[choice], result, window)


def _read(path: Path, result: Result | None, report: Report) -> list[LayerData]:
    slide, *_overlays = result_on_slide(result, path) if result else read(path)
    pixels, settings, _ = slide
    if settings.get("multiscale"):
        read_ahead(pixels, report)
    return [slide]  # The dock draws the overlays itself.


def bring_back_result(stage: Stage) -> None:
    """Give the current slide its newest kept verdict, and rather one on the tissue that is chosen now."""
    subject = stage.subject
    if subject is None or subject.missing or subject.is_result_current:
        return
    kept = [each for each in kept_results(subject.path) if each.slide.fingerprint == subject.fingerprint]
    if given := subject.result:
        question = given.model_digest, given.task
        kept = [given, *(each for each in kept if (each.model_digest, each.task) == question)]
    subject.result = max(kept, key=subject.is_answered_by, default=None)
    if subject.result and subject.mpp is None:
        subject.mpp = subject.result.slide.mpp  # The file states none, and the Worklist was given one.
        place(stage.slide_layer(), placement(subject.mpp))
