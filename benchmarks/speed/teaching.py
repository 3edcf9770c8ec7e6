"""Time teaching in a real window: a stroke, an unseen view, the whole slide, stalls and memory. Linux only.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/speed/teaching.py SLIDE

It starts with no features of the slide. Times run from the stroke's end, or the move, until the map has been painted.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from large_slide import STALL_SECONDS, peak_gb
from qtpy.QtCore import QCoreApplication
from window import idle, seconds_of, wait

from napari_wsi_trust.result.areas import squares_touching
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import find_tissue
from napari_wsi_trust.teaching import messages
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.teach.dock import teach_dock

STROKE_RADIUS_UM = 40
REPEATS = 5


class Bench:
    def __init__(self, path, device):
        with Slide(path) as slide:
            self.mpp = slide.mpp()
            tissue = find_tissue(slide, self.mpp)
        self.tissue_mm2 = tissue.area_mm2(self.mpp)
        rows, cols = np.nonzero(tissue.mask)
        step_px = tissue.box.width / tissue.mask.shape[1]
        points = np.stack([cols + 0.5, rows + 0.5], axis=1) * step_px + (tissue.box.x, tissue.box.y)
        self.places = iter(np.random.default_rng(0).permutation(points).tolist())
        self.viewer, self.analyze = open_window(path)
        self.analyze.settings.device.set_choice(device, device)
        self.analyze.settings.device.value = device
        self.dock = teach_dock(self.viewer)
        self.turns = []
        self.pictures = 0
        self.learnt = 0
        self.quiet_steps = 0
        self.dock.map_layer.drawn.connect(self._count_picture)
        self.dock.live.process.received.connect(self._note)
        self.view = None
        self.changed_at = None

    def _count_picture(self):
        self.pictures += 1

    def _note(self, answer):
        """The worker maps all of the view before it goes on, so a step that changes nothing in view ends it."""
        self.learnt += isinstance(answer.content, messages.Learnt)
        if isinstance(answer.content, messages.Mapped) and self.view and self.dock.live.map:
            rows, cols = squares_touching(self.view, self.dock.live.map.grid)
            is_seen = any(
                down.start < rows.stop
                and rows.start < down.stop
                and across.start < cols.stop
                and cols.start < across.stop
                for (down, across), _ in answer.content.supports
            )
            if is_seen:
                self.changed_at = time.perf_counter()
            self.quiet_steps = 0 if is_seen else self.quiet_steps + 1

    def go_to(self, x, y):
        """Show 1 mm²."""
        view = self.analyze.lens.in_view()
        width_px = (view.width / view.height) ** 0.5 * 1000 / self.mpp
        height_px = width_px * view.height / view.width
        self.analyze.lens.fly_to(Box(x - width_px / 2, y - height_px / 2, width_px, height_px), 1)

    def stroke(self, index, x, y):
        """Paint a dab, and return when it ended."""
        self.dock.classes.choose(index)
        self.dock.brush.began.emit()
        idle(0.5)  # A hand takes this long.
        started = time.perf_counter()
        area = shapely.Point(x, y).buffer(STROKE_RADIUS_UM / self.mpp)
        self.turns.append(seconds_of(lambda: self.dock.brush.painted.emit(area)))
        return started

    def until_drawn(self):
        self.turns += wait(lambda: self.dock.live.done_share > 0)
        before = self.pictures
        self.turns += wait(lambda: self.pictures > before)
        self.turns.append(seconds_of(QCoreApplication.processEvents))

    def until_mapped(self):
        self.turns += wait(lambda: self.dock.live.done_share == 1 and self.dock.areas)

    def unseen_view(self):
        """Return the seconds from the move until the last of the view's tiles has arrived."""
        self.changed_at = None
        started = time.perf_counter()
        self.go_to(*next(self.places))
        self.view = self.analyze.lens.in_view()
        self.turns += wait(lambda: (self.changed_at and self.quiet_steps > 2) or self.dock.live.done_share == 1)
        self.view = None
        return self.changed_at and self.changed_at - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    bench = Bench(options.slide, options.device)
    x, y = next(bench.places)
    bench.go_to(x, y)
    wait(lambda: bench.learnt)
    ready = time.perf_counter()
    bench.stroke(0, *next(bench.places))
    bench.stroke(1, x, y)
    bench.until_drawn()
    unseen = [seconds for _ in range(REPEATS) if (seconds := bench.unseen_view())]
    bench.until_mapped()
    print(f"{bench.tissue_mm2:.0f} mm² measured {time.perf_counter() - ready:.1f} s after the encoder was ready")
    if unseen:
        print(f"an unseen view of 1 mm²: median {statistics.median(unseen):.2f} s, longest {max(unseen):.2f} s")
    seconds = []
    for repeat in range(REPEATS):
        x, y = next(bench.places)
        bench.go_to(x, y)
        started = bench.stroke(repeat % 2, x, y)
        bench.until_drawn()
        drawn = time.perf_counter() - started
        bench.until_mapped()
        seconds.append((drawn, time.perf_counter() - started))
    drawn, mapped = np.median(seconds, axis=0)
    print(f"another stroke: the view in {drawn:.2f} s, the whole slide in {mapped:.2f} s (medians)")
    stalls = sum(turn > STALL_SECONDS for turn in bench.turns)
    print(f"longest stall {1000 * max(bench.turns):.0f} ms, {stalls} over {1000 * STALL_SECONDS:.0f} ms")
    processes = {"viewer": "self", "teaching": bench.dock.live.process.processId()}
    processes["idle analysis"] = bench.analyze.client.process.processId()
    print("peak memory:", ", ".join(f"{name} {peak_gb(each):.2f} GB" for name, each in processes.items()))
    bench.dock.live.process.shut_down()
    bench.analyze.client.shut_down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault(
            "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
        )
        os.environ["XDG_CACHE_HOME"] = os.environ["XDG_DATA_HOME"] = scratch
        os.environ.pop("WSI_TRUST_CACHE_GB", None)  # The second stroke needs the first one's features.
        main()
