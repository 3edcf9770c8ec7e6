"""Time the window's longest stall on opening a slide with no pyramid, and on very many outlines, all generated.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/speed/stalls.py

Nothing is written to the user's own data folder.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import shapely
import tifffile
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog
from window import idle

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.viewer.app import open_window

RADIUS_PX = 30
TILE_PX = 256
BEAT_MS = 5


def report(what: str, act: Callable[[], object], clock: Callable[[], float]) -> None:
    """A stall is a time in which a timer of the window's could not fire."""
    beats = [clock()]
    heart = QTimer(interval=BEAT_MS, timeout=lambda: beats.append(clock()))
    heart.start()
    act()
    seconds = clock() - beats[0]
    idle(1.5)
    heart.stop()
    stalls = ", ".join(f"{1000 * each:.0f}" for each in sorted(np.diff(beats), reverse=True)[:4])
    print(f"{what}: {seconds:.2f} s; the longest stalls {stalls} ms", flush=True)


def write_flat_slide(path: Path, side_px: int) -> None:
    tile = tifffile.imread(SAMPLE_SLIDE)[-TILE_PX:, :TILE_PX]
    tiles = (tile for _ in range((side_px // TILE_PX) ** 2))
    layout = {"shape": (side_px, side_px, 3), "dtype": np.uint8, "tile": (TILE_PX, TILE_PX), "compression": "jpeg"}
    tifffile.imwrite(path, tiles, resolution=(2e4, 2e4), resolutionunit="CENTIMETER", **layout)


def write_outlines(path: Path, count: int, side_px: int) -> None:
    centres = np.random.default_rng(0).uniform(0, side_px, (count, 2))
    outlines = shapely.to_geojson(shapely.buffer(shapely.points(centres), RADIUS_PX, quad_segs=5))
    properties = json.dumps({"classification": {"name": "gland"}})
    features = (f'{{"type": "Feature", "geometry": {each}, "properties": {properties}}}' for each in outlines)
    path.write_text(f"[{','.join(features)}]")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiles-across", type=int, default=100)
    parser.add_argument("--outlines", type=int, default=50_000)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with this pinned to one core")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    side_px = options.tiles_across * TILE_PX
    write_flat_slide(folder / "flat.tiff", side_px)
    write_outlines(folder / "glands.geojson", options.outlines, side_px)
    _, dock = open_window(SAMPLE_SLIDE)
    dock.client.shut_down()
    idle(3)
    measure = dock.measure
    report("one frame", dock.tools.canvas.update, clock)
    report(f"opening a slide of {side_px} px with one level", lambda: dock.open(folder / "flat.tiff"), clock)
    with mock.patch.object(QFileDialog, "getOpenFileName", return_value=(str(folder / "glands.geojson"), "")):
        report(f"importing {options.outlines} outlines of 20 vertices", measure.import_button.click, clock)
    assert len(measure.regions.regions) == options.outlines
    report("zooming to 10x", lambda: dock.lens.magnify(10), clock)
    report("typing a letter of the note", lambda: dock.record.note.insertPlainText("a"), clock)
    measure.list.setCurrentIndex(measure.list.model().index(0))
    report("relabelling one", lambda: measure.label.setEditText("crypt"), clock)
    report("deleting it", measure.delete.click, clock)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, mock.patch("platformdirs.user_data_path", lambda _: Path(name)):
        main(Path(name))
