"""Time a slide in a real window: the dock, the first overlay, the verdict, challenging it, and memory. Linux only.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/speed/large_slide.py SLIDE --task colon

Times run from the click until the thing has been painted.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

import napari
from qtpy.QtCore import QCoreApplication
from window import WINDOW_PX, idle, seconds_of, seconds_until_drawn, wait

if TYPE_CHECKING:  # Importing the dock is part of opening it.
    from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock

STALL_SECONDS = 0.1
# Between opening the slide and the click. The worker finds the tissue meanwhile.
CHOOSING_SECONDS = 2


def peak_gb(process: int | str) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def open_dock(viewer: napari.Viewer, device: str) -> "AnalyzeDock":
    started, loads = time.perf_counter(), []
    _, dock = viewer.window.add_plugin_dock_widget("napari-wsi-trust", "Analyze")
    dock.client.preloaded.connect(lambda: loads.append(None))
    seconds = time.perf_counter() - started
    print(f"dock opened in {seconds:.2f} s, drawn in {seconds + seconds_until_drawn(dock.window(), dock.update):.2f} s")
    wait(lambda: loads)
    print(f"model loaded in the background after {time.perf_counter() - started:.1f} s")
    if device != "auto":
        dock.settings.device.set_choice(device, device)
        dock.settings.device.value = device
        dock.preload()
        wait(lambda: len(loads) > 1)
    return dock


def time_analysis(dock: "AnalyzeDock", what: str, click: Callable[[], object]) -> None:
    earlier, started = dock.result, time.perf_counter()
    turns, figures = [seconds_of(click)], []
    steps = {} if earlier else {"first overlay": lambda: dock.maps.shown}
    steps |= {"first verdict": lambda: dock.result is not earlier}
    for step, is_reached in steps.items():
        turns += wait(lambda is_reached=is_reached: is_reached() or dock.analyze_button.isEnabled())
        turns += [seconds_of(QCoreApplication.processEvents)]
        figures.append(f"{step} {time.perf_counter() - started:.2f} s")
    assert dock.result is not earlier, dock.message.text()
    turns += wait(dock.analyze_button.isEnabled)
    figures.append(f"all drawn {time.perf_counter() - started:.2f} s")
    turns += idle(0.3)
    stalls = f"{sum(turn > STALL_SECONDS for turn in turns)} over {1000 * STALL_SECONDS:.0f} ms"
    print(f"{what}: {', '.join(figures)}; longest stall {1000 * max(turns):.0f} ms, {stalls}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--other-task", default="lung")
    parser.add_argument("--effort", default="quick", choices=["quick", "normal", "thorough"])
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW_PX)
    idle(0.5)
    dock = open_dock(viewer, options.device)
    print(f"slide opened and drawn in {seconds_until_drawn(dock.window(), lambda: dock.open(options.slide)):.2f} s")
    dock.settings.task.value, dock.settings.effort.value = options.task, options.effort
    idle(CHOOSING_SECONDS)
    time_analysis(dock, "analysing", dock.analyze)
    time_analysis(dock, "analysing again", dock.analyze)
    dock.settings.task.value = options.other_task
    time_analysis(dock, "another task", dock.analyze)
    dock.gallery.step(1)
    idle(0.5)
    time_analysis(dock, "striking out the first patch", dock.challenge.strike_patch.click)
    time_analysis(dock, "undoing that", dock.undo_button.click)
    print(f"peak memory: viewer {peak_gb('self'):.2f} GB, worker {peak_gb(dock.client.process.processId()):.2f} GB")
    print(f"device: {dock.result.device}")
    dock.client.shut_down()


if __name__ == "__main__":
    # Or an earlier run's verdict would come back, and this one's strike-out would stay in the user's review.
    with tempfile.TemporaryDirectory() as name, mock.patch("platformdirs.user_data_path", lambda _: Path(name)):
        main()
