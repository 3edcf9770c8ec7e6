"""Time the docks on many annotations, a long worklist, many reviews and a long sheet, all generated.

xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/speed/large_inputs.py SLIDE

The annotations are laid over SLIDE. Nothing is written to the user's own data folder.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import napari
import numpy as np
import shapely
from PIL import Image
from qtpy.QtWidgets import QFileDialog
from window import WINDOW_PX, idle, seconds_until_drawn, wait

from napari_wsi_trust.annotations.qupath import regions_text
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.reader import PLUGIN
from napari_wsi_trust.viewer.train.dock import Source

RADIUS_PX = 30


def report(dock: AnalyzeDock, what: str, act: Callable[[], object]) -> None:
    seconds = seconds_until_drawn(dock.window(), act)
    print(f"{what}: {seconds:.2f} s, and then the longest stall {max(idle(0.5)):.2f} s", flush=True)


def time_annotations(viewer: napari.Viewer, dock: AnalyzeDock, slide: Path, count: int, folder: Path) -> None:
    report(dock, "opening the slide", lambda: dock.open(slide))
    bounds, record = dock.stage.subject.bounds, dock.record
    centres = np.random.default_rng(0).uniform((bounds.x, bounds.y), (bounds.right, bounds.bottom), (count, 2))
    cells = shapely.buffer(shapely.points(centres), RADIUS_PX, quad_segs=5)
    (folder / "cells.geojson").write_text(regions_text([Region(cell, "cell") for cell in cells], bounds))
    dock.tabs.setCurrentIndex(2)
    with mock.patch.object(QFileDialog, "getOpenFileName", return_value=(str(folder / "cells.geojson"), "")):
        report(dock, f"importing {count} outlines of 20 vertices", record.import_button.click)
    report(dock, "zooming to 10x", lambda: dock.lens.magnify(10))
    report(dock, "panning", lambda: dock.lens.centre_on(*centres[0]))
    report(dock, "typing a letter of the note", lambda: record.note.insertPlainText("a"))
    record.regions.setCurrentRow(0)
    report(dock, "relabelling one", lambda: record.region_term.setEditText("mitosis"))
    report(dock, "starting to reshape it", record.reshape.click)
    report(dock, "deleting it", record.delete.click)
    with mock.patch.object(QFileDialog, "getOpenFileName", return_value=(str(folder / "cells.geojson"), "")):
        report(dock, "importing them as the region to analyse", dock.challenge.import_region.click)
    viewer.layers.clear()
    idle(0.1)
    report(dock, "opening the slide again", lambda: dock.open(slide))
    viewer.layers.clear()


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
    parser.add_argument("slide", type=Path)
    parser.add_argument("--annotations", type=int, default=50_000)
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args()
    viewer, dock = open_window(None)
    dock.client.shut_down()
    viewer.window.resize(*WINDOW_PX)
    idle(1.5)
    if options.annotations:
        time_annotations(viewer, dock, options.slide, options.annotations, folder)
    if options.rows:
        slides = small_slides(options.rows, folder / "slides")
        time_worklist(viewer, dock, slides)
        time_training(viewer, dock, slides, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, mock.patch("platformdirs.user_data_path", lambda _: Path(name)):
        main(Path(name))
