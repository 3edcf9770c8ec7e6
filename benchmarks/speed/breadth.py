"""Time the command line and Python on many small things: annotations, a sheet's rows, and inputs.

python benchmarks/speed/breadth.py help annotations sheet inputs [--times 10] [--images DIR]

Linux only. All is made from the sample slide, in a scratch folder.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import shapely
import tifffile
from PIL import Image

from napari_wsi_trust import SAMPLE_SLIDE, analyze
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.batch.inputs import files_in
from napari_wsi_trust.batch.results import ResultsFolder
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, write_export
from napari_wsi_trust.result.review import Review, load_review, save_review
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import make_folds
from napari_wsi_trust.training.cohort.regions import labelled_areas
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.train import checked_samples

OUTLINES, ROWS, INPUTS = 50_000, 10_000, 100
TILE_PX, TILE_MPP = 224, 0.5
TERMS = ("tumour", "benign")


@contextmanager
def timed(what: str) -> Iterator[None]:
    started_s = time.perf_counter()
    yield
    print(f"{time.perf_counter() - started_s:7.2f} s  {what}", flush=True)


def command(*arguments: object, status: int = 0) -> None:
    run = subprocess.run([sys.executable, "-m", "napari_wsi_trust", *map(str, arguments)], capture_output=True)
    assert run.returncode == status, run.stderr.decode()


def tiles(folder: Path, count: int) -> list[Path]:
    folder.mkdir()
    tissue, rng = np.tile(tifffile.imread(SAMPLE_SLIDE)[440:], (2, 1, 1)), np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for path in paths:
        top, left = (rng.integers(side - TILE_PX) for side in tissue.shape[:2])
        Image.fromarray(tissue[top : top + TILE_PX, left : left + TILE_PX]).save(path)
    return paths


def time_help(_folder: Path, _options: argparse.Namespace) -> None:
    seconds = []
    for _ in range(11):
        started_s = time.perf_counter()
        command("--help")
        seconds.append(time.perf_counter() - started_s)
    print(f"{statistics.median(seconds):7.2f} s  wsi-trust --help, median of {len(seconds)}")


def time_annotations(folder: Path, options: argparse.Namespace) -> None:
    count, bounds = round(OUTLINES * options.times), Box(0, 0, 80_000, 60_000)
    centres = np.random.default_rng(0).uniform(0, (bounds.width, bounds.height), (count, 2))
    octagons = shapely.buffer(shapely.points(centres), 60, quad_segs=2)
    review = Review(regions=tuple(Region(each, TERMS[number % 2]) for number, each in enumerate(octagons)))
    result = analyze(SAMPLE_SLIDE, "colon", quick=True)
    result_path, _ = ResultsFolder(folder).save(result)
    with timed(f"Python: save a review of {count:,} outlines"):
        save_review(SAMPLE_SLIDE, review)
    with timed("Python: load it"):
        load_review(SAMPLE_SLIDE)
    for name, format in FORMATS.items():
        path = folder / f"{name}{format.suffix}"
        with timed(f"Python: export {name}"):
            write_export([Contents.of_result(result, review)], name, path)
        with timed(f"wsi-trust export --format {name}"):
            command("export", result_path, "--format", name, "--out", path, "--overwrite")
        if name != "report":
            with timed(f"Python: read {name}"):
                assert len(read_regions(path, bounds)) >= count
    with timed("Python: read them as regions to train on"):
        labelled_areas(folder / "qupath.geojson", bounds, TILE_MPP, None)
    shrunk = shapely.transform(octagons, lambda xy: xy * result.slide.bounds.width / bounds.width)
    (folder / "region.json").write_text(f"[{','.join(shapely.to_geojson(shrunk))}]")
    with timed("Python: analyze the sample within them, shrunk to fit it"):
        result = analyze(SAMPLE_SLIDE, "colon", quick=True, region=folder / "region.json")
    with timed("Python: save that result and its GeoJSON"):
        ResultsFolder(folder).save(result)


def time_sheet(folder: Path, options: argparse.Namespace) -> None:
    count = round(ROWS * options.times)
    files = {"tiles": tiles(folder / "tiles", count), "features": [folder / f"{n}.h5" for n in range(count)]}
    for number, path in enumerate(files["features"]):
        with h5py.File(path, "w") as file:
            file["features"] = np.full((16, 192), number, np.float32)
    for kind, suffix, square in (
        ("tiles", ".csv", "tiles/{}.jpg"),
        ("tiles", ".xlsx", "{}"),
        ("features", ".csv", "{}.h5"),
    ):
        rows = [["slide", "task", "term", "patient", "mpp"]]
        rows += [[square.format(n), "skin", TERMS[n % 2], f"p{n // 3}", str(TILE_MPP)] for n in range(count)]
        sheet, slides = folder / f"{kind}{suffix}", folder / "tiles" if suffix == ".xlsx" else folder
        write_sheet(sheet, rows)
        with timed(f"Python: check {count:,} rows of {kind} in {suffix}, and draw folds"):
            make_folds(checked_samples(Cohort(sheet, slides=slides), TrainingOptions()), "patient", 5, 0)
    write_sheet(sheet, [*rows, ["missing.h5", *rows[-1][1:]]])
    with timed("wsi-trust train: until it names a bad last row"):
        command("train", sheet, "--out", folder / "model", status=1)


def write_sheet(path: Path, rows: list[list[str]]) -> None:
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def time_inputs(folder: Path, options: argparse.Namespace) -> None:
    count = round(INPUTS * options.times)
    paths = files_in(options.images)[:count] if options.images else tiles(folder / "tiles", count)
    for name, extra in (("analyze", ["--task", "colon"]), ("embed", [])):
        for run in (f"{len(paths):,} images", "again, all done"):
            with timed(f"wsi-trust {name}: {run}"):
                command(name, *paths, "--mpp", options.mpp, "--out", folder / name, *extra)
    analyze(SAMPLE_SLIDE, "colon", quick=True)
    with timed("Python: analyze each, with the encoder loaded"):
        for path in paths:
            analyze(path, "colon", mpp=options.mpp)
    (folder / "empty").mkdir()
    for number in range(round(ROWS * options.times)):
        (folder / "empty" / f"{number}.svs").touch()
    with timed(f"wsi-trust analyze: {number + 1:,} files that all fail, for the cost of the run itself"):
        command("analyze", folder / "empty", "--out", folder / "failures", status=1)


def main() -> None:
    parts = {"help": time_help, "annotations": time_annotations, "sheet": time_sheet, "inputs": time_inputs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--times", type=float, default=1, help="scale every count by this")
    parser.add_argument("--images", type=Path, help="a folder of small images, in place of tiles of the sample")
    parser.add_argument("--mpp", type=float, default=TILE_MPP, help="of those images")
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("elsewhere than on Linux it would replace your review of the sample slide")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_DATA_HOME"] = scratch
            parts[part](Path(scratch), options)


if __name__ == "__main__":
    main()
