"""Time the docks on a long worklist, many reviews and a long sheet, all generated.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/speed/large_inputs.py

Nothing is written to the user's own data folder.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import napari
from PIL import Image
from window import WINDOW_PX, idle, seconds_until_drawn, wait

from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.reader import PLUGIN
from napari_wsi_trust.viewer.train.dock import Source


def report(dock: AnalyzeDock, what: str, act: Callable[[], object]) -> None:
    seconds = seconds_until_drawn(dock.window(), act)
    print(f"{what}: {seconds:.2f} s, and then the longest stall {max(idle(0.5)):.2f} s", flush=True)


def small_slides(count: int, folder: Path) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths):
        Image.new("RGB", (64, 64), number).save(path)
    return paths


def time_worklist(viewer: napari.Viewer, dock: AnalyzeDock, slides: list[Path]) -> None:
    _, worklist = viewer.window.add_plugin_dock_widget(PLUGIN, "Worklist")
    idle(0.3)
    report(dock, f"listing {len(slides)} slides", lambda: worklist.choose(slides[0].parent))
    print(f"looking them up: longest stall {max(wait(lambda: worklist.is_up_to_date), default=0):.2f} s")
    worklist.next_button.click()
    report(dock, "stepping to the next", worklist.next_button.click)
    report(dock, "updating the table, as after each analysis", worklist.refresh)
    viewer.window.remove_dock_widget(worklist)


def time_training(viewer: napari.Viewer, dock: AnalyzeDock, slides: list[Path], folder: Path) -> None:
    with mock.patch("os.fsync"):
        for number, slide in enumerate(slides):
            save_review(slide, Review("ab"[number % 2]), slide_fingerprint=str(number))
    _, training = viewer.window.add_plugin_dock_widget(PLUGIN, "Train")
    report(dock, f"listing {len(slides)} reviews", lambda: training.source.setCurrentText(Source.SLIDES.value))
    report(dock, "updating that list, as after each edit", lambda: training.table.fill(from_regions=False))
    rows = "".join(f"gone/{slide.name},skin,{'ab'[number % 2]}\n" for number, slide in enumerate(slides))
    (folder / "sheet.csv").write_text("slide,task,term\n" + rows)
    training.source.setCurrentText(Source.SHEET.value)
    training.sheet.setText(str(folder / "sheet.csv"))
    idle(0.3)
    training.train()
    print(f"refusing a sheet of {len(slides)} missing slides: ", end="")
    print(f"longest stall {max(wait(lambda: not training.is_running)):.2f} s, {training.progress.format()}")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args()
    viewer, dock = open_window(None)
    dock.client.shut_down()
    viewer.window.resize(*WINDOW_PX)
    idle(1.5)
    if options.rows:
        slides = small_slides(options.rows, folder / "slides")
        time_worklist(viewer, dock, slides)
        time_training(viewer, dock, slides, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, mock.patch("platformdirs.user_data_path", lambda _: Path(name)):
        main(Path(name))
