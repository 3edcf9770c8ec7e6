"""What the benchmarks of the starter share: they all go through `wsi-trust analyze`."""

import csv
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageFilter
from skimage.color import hed_from_rgb, rgb_from_hed

from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result
from napari_wsi_trust.slide.geometry import Box

TILE_PX = 1024
LUT_STEPS = 33


def rows_of(sheet):
    rows = csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())
    return [row | {"slide": sheet.parent / row["slide"]} for row in rows]


def analyzed(paths, task, mpp, options=()):
    """Each input's result, or None if it was refused."""
    with tempfile.TemporaryDirectory() as out:
        command = ["analyze", *paths, "--task", task, *(["--mpp", str(mpp)] if mpp else []), "--out", out, *options]
        run = subprocess.run([sys.executable, "-m", "napari_wsi_trust", *command], capture_output=True, text=True)
        if not Path(out, "summary.csv").exists():
            sys.exit(run.stderr)
        results = {result.slide.path: result for result in map(load_result, Path(out).glob(f"*{RESULT_SUFFIX}"))}
    return [results.get(path.resolve()) for path in paths]


def model_without(patient, models):
    """The options for a model of held_out_starters.py that has not seen the patient, or else for the starter."""
    folder = json.loads((models / "held-out.json").read_bytes()).get(patient.lower())
    return ["--model", str(models / folder)] if folder else []


def saved(images, folder):
    paths = [Path(folder, f"{number}.png") for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, compress_level=1)
    return paths


def standing_of(result):
    if not result:
        return "refused"
    return "clear" if result.is_clear else result.status.value


def is_finding(result):
    return result.term not in result.negative_terms


def restaining(haematoxylin, eosin):
    """A filter that multiplies the two stains' optical densities."""
    levels = np.linspace(0, 255, LUT_STEPS)
    colours = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1)
    density = -np.log((colours + 1) / 256) @ hed_from_rgb * (haematoxylin, eosin, 1) @ rgb_from_hed
    return ImageFilter.Color3DLUT(LUT_STEPS, ((256 * np.exp(-density) - 1).clip(0, 255) / 255).astype(np.float32))


def write_changed(slide, path, change):
    """Write a pyramid of the slide, with `change(image, box)` made to each piece."""
    rows, cols = math.ceil(slide.height / TILE_PX), math.ceil(slide.width / TILE_PX)
    small = Image.new("RGB", (cols * TILE_PX // 4, rows * TILE_PX // 4))

    def pieces():
        for row, col in np.ndindex(rows, cols):
            box = Box(col * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX)
            piece = change(Image.fromarray(slide.glance(box, TILE_PX, TILE_PX)), box)
            small.paste(piece.reduce(4), (box.x // 4, box.y // 4))
            yield np.asarray(piece)

    per_cm = 1e4 / slide.mpp()
    jpeg = {"compression": "jpeg", "compressionargs": {"level": 92}, "metadata": None, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path) as tiff:
        shape = (slide.height, slide.width, 3)
        tiff.write(pieces(), shape=shape, dtype="uint8", tile=(TILE_PX,) * 2, resolution=(per_cm,) * 2, **jpeg)
        tiff.write(np.asarray(small)[: slide.height // 4, : slide.width // 4], tile=(512, 512), subfiletype=1, **jpeg)
    return path
