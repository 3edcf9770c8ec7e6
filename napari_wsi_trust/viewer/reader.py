"""napari's reader for slides, plain images and result files."""

from collections.abc import Callable
from pathlib import Path

import napari

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import SAMPLE_SLIDE
from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result, with_slide_at
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.parts import slide_exists
from napari_wsi_trust.slide.readers.formats import fingerprint, is_for_us
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.canvas.layers import (
    LayerData,
    Subject,
    overlay_layers,
    show_scale_bar,
    slide_layer,
    thumbnail_layer,
)

PLUGIN = "napari-wsi-trust"
DOCK = "Analyze"


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari's hook: the function that reads this path, or None to leave it to other readers."""
    is_ours = not isinstance(path, list) and (str(path).lower().endswith(RESULT_SUFFIX) or is_for_us(Path(path)))
    return _read_for_napari if is_ours else None


def read_sample() -> list[LayerData]:
    """The layers of the bundled sample slide."""
    return _read_for_napari(str(SAMPLE_SLIDE))


def _read_for_napari(path: str) -> list[LayerData]:
    layers = read(Path(path))
    # A reader can return only layers, but a slide needs its scale bar and a result its verdict.
    if viewer := napari.current_viewer():
        show_scale_bar(viewer)
        if path.lower().endswith(RESULT_SUFFIX):
            viewer.window.add_plugin_dock_widget(PLUGIN, DOCK)
    return layers


def read(path: Path) -> list[LayerData]:
    """The layers of a slide, or of a result file on its slide."""
    if not path.name.lower().endswith(".h5"):
        slide = Slide(path)
        return [slide_layer(slide, Subject.of(slide))]
    result = load_result(path)
    if result.slide.mpp is None:
        raise TrustError(f"{path.name} is the result of a feature file, which has no picture; see its summary.csv.")
    try:
        return result_on_slide(result, result.slide.path)
    except (TrustError, OSError) as error:
        name = result.slide.path.name
        moved = f"{name} is no longer where it was analysed, so a thumbnail is shown."
        missing = str(error) if slide_exists(result.slide.path) else moved
        subject = Subject(result.slide.path, result.slide.bounds, result.slide.mpp, result, missing)
        return [thumbnail_layer(result, subject), *overlay_layers(result, subject)]


def result_on_slide(result: Result, slide_path: Path) -> list[LayerData]:
    """The layers of a result on the slide at this path. Raises TrustError if it is another slide."""
    if fingerprint(slide_path) != result.slide.fingerprint:
        raise TrustError(f"{slide_path.name} is not the slide that this result is of; locate the original.")
    slide = Slide(slide_path)
    located = with_slide_at(result, slide_path.resolve())
    subject = Subject(located.slide.path, slide.bounds, located.slide.mpp, located)
    return [slide_layer(slide, subject), *overlay_layers(located, subject)]
