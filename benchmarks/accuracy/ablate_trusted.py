"""The trusted paper's ablations with the starter, on labelled images and on slides paved from them: AUC / accuracy.

python benchmarks/accuracy/ablate_trusted.py FOLDER --task colon --mpp 0.62

FOLDER holds cohort.csv, with the columns slide and term, and the term benign among them.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from held_out import scores
from PIL import Image

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.nn.trusted.evidence import probabilities
from napari_wsi_trust.nn.trusted.selection import in_attention_order, select_patches

PAVED_SLIDES, PAVED_SIDE = 40, 4

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--task", required=True)
parser.add_argument("--mpp", type=float, required=True)
options = parser.parse_args()
analyzer, rng = Analyzer(load_model(STARTER_MODEL)), np.random.default_rng(0)
task = analyzer.model.config.tasks[analyzer.model.config.task_index(options.task)]
terms = task.terms
[finding] = set(terms) - {"benign"}
rows = list(csv.DictReader((options.folder / "cohort.csv").read_text(encoding="utf-8").splitlines()))
images = {options.folder / row["slide"]: terms.index("benign" if row["term"] == "benign" else finding) for row in rows}


def first_prediction(path):
    with analyzer.open(path, options.task, options.mpp) as case:
        return next(step for step in case.steps() if isinstance(step, Prediction)), case.findings().patches


def report(name, truth, predictions):
    opinions = {
        "low power": [probabilities(prediction.views(task)[0]) for prediction in predictions],
        "high power": [probabilities(prediction.views(task)[-1]) for prediction in predictions],
        "averaged": [
            probabilities(sum(prediction.views(task)) / len(prediction.views(task))) for prediction in predictions
        ],
        "Dempster": [probabilities(prediction.fused(task)) for prediction in predictions],
        "decoder": [prediction.probabilities(task) for prediction in predictions],
    }
    print(name, {key: scores(truth, np.array(shares)) for key, shares in opinions.items()}, flush=True)


def pave(path, term):
    """Benign images in a square, with one image of `term` among them. Returns that one's box."""
    width, height = min(Image.open(each).size for each in images)
    slide, focus = Image.new("RGB", (PAVED_SIDE * width, PAVED_SIDE * height)), rng.integers(PAVED_SIDE**2)
    for place in range(PAVED_SIDE**2):
        wanted = term if place == focus else terms.index("benign")
        image = Image.open(rng.choice([each for each, shown in images.items() if shown == wanted]))
        slide.paste(image.crop((0, 0, width, height)), (place % PAVED_SIDE * width, place // PAVED_SIDE * height))
    slide.save(path, compress_level=1)
    left, top = focus % PAVED_SIDE * width, focus // PAVED_SIDE * height
    return left, top, left + width, top + height


def hits(box, patches):
    left, top, right, bottom = box
    return sum(left <= each.x + each.size / 2 < right and top <= each.y + each.size / 2 < bottom for each in patches)


report("images", list(images.values()), [first_prediction(path)[0] for path in images])
pickers = {
    "NMS-PS": select_patches,
    "top-k": lambda attention, eligible, count: in_attention_order(attention, eligible)[:count],
    "random": lambda _, eligible, count: rng.permutation(np.flatnonzero(eligible))[:count].tolist(),
}
with tempfile.TemporaryDirectory() as folder:
    truth = [number % len(terms) for number in range(PAVED_SLIDES)]
    paths = [Path(folder, f"{number}.png") for number in range(PAVED_SLIDES)]
    boxes = list(map(pave, paths, truth))
    for name, picker in pickers.items():
        with patch("napari_wsi_trust.analysis.slide.select_patches", picker):
            predictions, patches = zip(*map(first_prediction, paths), strict=True)
        found = [hits(*pair) for *pair, term in zip(boxes, patches, truth, strict=True) if terms[term] != "benign"]
        report(f"paved, {name}, a patch on {np.count_nonzero(found)} of {len(found)} foci", truth, predictions)
