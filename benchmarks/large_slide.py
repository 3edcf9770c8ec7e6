"""Time a slide in a real window: opening it, the first overlay, the verdict, challenging it, and memory. Linux only.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/large_slide.py SLIDE --task colon
"""

import argparse
import re
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from qtpy.QtWidgets import QApplication

from napari_wsi_trust.result.types import Result
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.dock import AnalyzeDock


def peak_gb(process: int | str) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def wait(until: Callable[[], object]) -> float:
    """Keep the window running, and return the longest time for which it could not answer."""
    longest_seconds = 0.0
    while not until():
        started = time.perf_counter()
        QApplication.processEvents()
        longest_seconds = max(longest_seconds, time.perf_counter() - started)
        time.sleep(0.01)
    return longest_seconds


def time_again(dock: AnalyzeDock, what: str, act: Callable[[], object]) -> None:
    """The verdict is painted as soon as it arrives, and the overlays after it."""
    arrivals: list[float] = []
    earlier, set_result = dock.result, dock.verdict.set_result

    def note(result: Result | None, *, is_outdated: bool) -> None:
        set_result(result, is_outdated=is_outdated)
        arrivals.extend([time.perf_counter()] * (result is not earlier))

    with mock.patch.object(dock.verdict, "set_result", note):
        started = time.perf_counter()
        act()
        wait(lambda: not dock.client.is_busy)
    print(f"{what}: verdict in {arrivals[0] - started:.2f} s, all done in {time.perf_counter() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--other-task", default="lung")
    parser.add_argument("--effort", default="quick", choices=["quick", "normal", "thorough"])
    options = parser.parse_args()
    viewer, dock = open_window(None)
    viewer.window.resize(1600, 1000)
    devices: list[object] = []
    dock.client.devices_found.connect(devices.append)
    wait(lambda: devices)

    started = time.perf_counter()
    dock.open(options.slide)
    viewer.screenshot(flash=False)
    print(f"opened and drawn in {time.perf_counter() - started:.2f} s")

    dock.settings.task.value, dock.settings.effort.value = options.task, options.effort
    started = time.perf_counter()
    dock.analyze()
    stall_seconds = wait(lambda: dock.stage.maps() or not dock.client.is_busy)
    print(f"click to first overlay {time.perf_counter() - started:.1f} s, loading the model included")
    stall_seconds = max(stall_seconds, wait(lambda: not dock.client.is_busy))
    assert dock.result, dock.message.text()
    print(f"click to final verdict {time.perf_counter() - started:.1f} s on {dock.result.device}")
    print(f"longest stall of the window {stall_seconds:.2f} s")
    dock.gallery.step(1)
    time_again(dock, "striking out the first patch", dock.challenge.strike_patch.click)
    time_again(dock, "undoing that", dock.challenge.undo_strike.click)
    time_again(dock, "analysing again", dock.analyze)
    dock.settings.task.value = options.other_task
    time_again(dock, "another task", dock.analyze)
    print(f"peak memory: viewer {peak_gb('self'):.2f} GB, worker {peak_gb(dock.client.process.processId()):.2f} GB")
    dock.client.shut_down()


if __name__ == "__main__":
    main()
