"""What the benchmarks of the starter share: they all go through `wsi-trust analyze`."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result


def rows_of(sheet):
    rows = csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())
    return [row | {"slide": sheet.parent / row["slide"]} for row in rows]


def analyzed(paths, task, mpp, options=()):
    """Each input's result, or None if it was refused."""
    with tempfile.TemporaryDirectory() as out:
        command = ["analyze", *paths, "--task", task, "--mpp", str(mpp), "--out", out, *options]
        run = subprocess.run([sys.executable, "-m", "napari_wsi_trust", *command], capture_output=True, text=True)
        if not Path(out, "summary.csv").exists():
            sys.exit(run.stderr)
        results = {result.slide.path: result for result in map(load_result, Path(out).glob(f"*{RESULT_SUFFIX}"))}
    return [results.get(path.resolve()) for path in paths]


def saved(images, folder):
    paths = [Path(folder, f"{number}.png") for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, compress_level=1)
    return paths


def status_of(result):
    return result.status.value if result else "refused"
