"""Time panning over tissue in a 1600 x 1000 window, up to the finished drawing, beside napari-wsi if it is installed.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/speed/pan.py SLIDE

Both readers get the same canvas and the same views, with no pause between steps. A jump goes to a view of which
nothing has been seen at that zoom, and "seen" goes through those views again. A drag moves a tenth of the view.
"""

import argparse
import importlib.util
import itertools
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
from window import WINDOW_PX, canvas_of, idle, seconds_until_drawn

from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import find_tissue
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.app import open_window

JUMPS, DRAG_STEPS, DRAG_SHARE = 5, 10, 0.1
# Views this far apart share no tile.
SPACING_VIEWS = 1.3


def centres_um(tissue: np.ndarray, slide_um: np.ndarray, view_um: np.ndarray) -> list[np.ndarray]:
    """Of the views with most tissue, row first."""
    counts = np.maximum(slide_um // (view_um * SPACING_VIEWS), 1).astype(int)
    shares = [
        [part.mean() for part in np.array_split(band, counts[1], axis=1)] for band in np.array_split(tissue, counts[0])
    ]
    ranked = sorted(itertools.product(*map(range, counts)), key=lambda at: -shares[at[0]][at[1]])
    return [(np.array(at) + 0.5) * slide_um / counts for at in ranked[: JUMPS + 1]]


def time_steps(viewer: napari.Viewer, dock: AnalyzeDock, centres: list[np.ndarray], power: float) -> dict[str, float]:
    def median_ms(acts: list[Callable[[], object]]) -> float:
        return 1000 * statistics.median(seconds_until_drawn(dock.window(), act) for act in acts)

    def move_to(centre: np.ndarray) -> Callable[[], object]:
        return partial(setattr, viewer.scene.camera, "center", tuple(centre))

    first, *jumps = centres
    viewer.scene.camera.update({"center": tuple(first), "zoom": power / 10})
    idle(0.3)
    drag_um = np.array([0, DRAG_SHARE * viewer.canvas.size[1] * 10 / power])
    figures = {"jump": median_ms([*map(move_to, jumps)]), "seen": median_ms([*map(move_to, jumps)])}
    drags = [move_to(jumps[-1] + step * drag_um) for step in range(1, DRAG_STEPS + 1)]
    figures["drag"] = 1000 * statistics.mean(seconds_until_drawn(dock.window(), act) for act in drags)
    return figures | {"bare redraw": median_ms([canvas_of(dock.window()).update] * JUMPS)}


def open_with_peer(viewer: napari.Viewer, path: Path, mpp: float) -> None:
    from napari_wsi.reader import wsi_reader_openslide

    [(levels, settings, _)] = wsi_reader_openslide(str(path))(str(path))
    viewer.add_image(levels, **settings, scale=(mpp, mpp), units=("um", "um"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--powers", type=float, nargs="+", default=[4, 10, 20], help="10x is 1 µm per screen pixel")
    options = parser.parse_args()
    with Slide(options.slide) as slide:
        mpp = slide.mpp()
        tissue, bounds = find_tissue(slide, mpp).mask, slide.bounds
    corner_um, slide_um = np.array([bounds.y, bounds.x]) * mpp, np.array([bounds.height, bounds.width]) * mpp
    viewer, dock = open_window(None)
    dock.client.shut_down()
    viewer.window.resize(*WINDOW_PX)
    readers = {"wsi-trust": partial(dock.open, options.slide)}
    if importlib.util.find_spec("napari_wsi"):
        readers["napari-wsi"] = partial(open_with_peer, viewer, options.slide, mpp)
    for power, (name, open_slide) in itertools.product(options.powers, readers.items()):
        viewer.layers.clear()
        open_slide()
        idle(0.3)
        centres = centres_um(tissue, slide_um, np.array(viewer.canvas.size) * 10 / power)
        figures = time_steps(viewer, dock, [corner_um + centre for centre in centres], power)
        print(f"{power:g}x {name}:", ", ".join(f"{step} {ms:.0f} ms" for step, ms in figures.items()), flush=True)
    print("canvas {1} x {0}".format(*viewer.canvas.size))


if __name__ == "__main__":
    main()
