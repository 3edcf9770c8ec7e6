"""Score the starter on real whole slides, each by a model that has not seen its patient.

python benchmarks/accuracy/real_slides.py SLIDES MODELS [--trials NAME...] [--pictures FOLDER]

SLIDES holds the slides and slides.csv, with slide, mpp, organ, stain, class and patient. MODELS is the output of
held_out_starters.py. A patient that no model was fitted on is scored by the starter itself.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from pathlib import Path

from analyzed import analyzed, is_finding, model_without, restaining, rows_of, standing_of, write_changed
from sklearn.metrics import roc_auc_score

from napari_wsi_trust.export.picture import write_picture
from napari_wsi_trust.slide.slide import Slide

HAS_FINDING = {"not neoplastic": False, "benign tumour": False, "adenoma": True, "carcinoma": True}
MALIGNANT = ("carcinoma", "other malignancy")
SCALES = {"scale 30% low": 0.7, "scale 30% high": 1.3}
STAINS = {"more haematoxylin": (1.3, 0.7), "more eosin": (0.7, 1.3)}
TRIALS = ["default", "thorough", "quick", *SCALES, *STAINS, "other organs", "other tasks"]


def scored(rows, task, trial="default"):
    """Each row with its result. The slides of one patient go in one command."""
    for patient, own in itertools.groupby(rows, key=lambda row: row["patient"]):
        own = list(own)
        options = model_without(patient, arguments.models) + [f"--{trial}"] * (trial in ("thorough", "quick"))
        with tempfile.TemporaryDirectory() as folder:
            paths = [restained(row["slide"], Path(folder), trial) for row in own]
            mpp = float(own[0]["mpp"]) * SCALES[trial] if trial in SCALES else None
            for row, result in zip(own, analyzed(paths, task, mpp, options), strict=True):
                show(row, result)
                yield row, result


def restained(path, folder, trial):
    if trial not in STAINS:
        return path
    table = restaining(*STAINS[trial])
    with Slide(path) as slide:
        return write_changed(slide, folder / path.name, lambda image, _: image.filter(table))


def show(row, result):
    if not result:
        print(f"  {row['slide'].stem}: refused", flush=True)
        return
    print(
        f"  {row['slide'].stem}: {result.term}, {standing_of(result)}, confidence {result.confidence:.2f}, "
        f"uncertainty {result.uncertainty:.2f}, {len(result.foci)} foci, "
        f"{result.magnifications[-1].coverage:.0%} seen; " + " ".join(result.reason_codes),
        flush=True,
    )


def colon(rows, trial):
    if trial != "default":
        rows = [row for row in rows if row["class"] in HAS_FINDING]
    pairs = list(scored(rows, "colon", trial))
    if arguments.pictures and trial == "default":
        for row, result in pairs:
            write_picture(result, arguments.pictures / f"{row['slide'].stem}.png")
    cases = [(HAS_FINDING[row["class"]], result) for row, result in pairs if row["class"] in HAS_FINDING]
    counts = Counter((standing_of(result), is_finding(result) == truth) for truth, result in cases)
    right = sum(count for (standing, is_right), count in counts.items() if is_right and standing != "unfamiliar")
    print(
        f"{trial}: {right} of {len(cases)} right, {counts['clear', True] + counts['clear', False]} clear, "
        f"{counts['clear', False]} clear and wrong, "
        f"{counts['unfamiliar', True] + counts['unfamiliar', False]} unfamiliar"
    )
    is_wrong = [is_finding(result) != truth for truth, result in cases]
    if 0 < sum(is_wrong) < len(cases):
        print(f"uncertainty against errors: AUROC {roc_auc_score(is_wrong, [r.uncertainty for _, r in cases]):.2f}")


def other_organs(rows):
    pairs = list(scored(rows, "colon"))
    organs = [(row, result) for row, result in pairs if row["stain"] == "H&E" and row["organ"] != "none"]
    rest = [standing_of(result) for row, result in pairs if row["stain"] != "H&E" or row["organ"] == "none"]
    malignant = [result for row, result in organs if row["class"] in MALIGNANT]
    print(f"other organs as colon: {dict(Counter(standing_of(result) for _, result in organs))}")
    print(
        f"{sum(r.is_clear and not is_finding(r) for r in malignant)} of {len(malignant)} malignant are clear negatives"
    )
    print(f"other stains and the seed: {dict(Counter(rest))}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("slides", type=Path)
parser.add_argument("models", type=Path)
parser.add_argument("--trials", nargs="+", choices=TRIALS, default=TRIALS)
parser.add_argument("--pictures", type=Path, help="a folder for each colon slide's map")
arguments = parser.parse_args()
everything = rows_of(arguments.slides / "slides.csv")
of_colon = [row for row in everything if row["organ"] in ("colon", "appendix") and row["stain"] == "H&E"]
for name in arguments.trials:
    if name == "other organs":
        other_organs([row for row in everything if row not in of_colon])
    elif name == "other tasks":
        for organ in ("lung", "lymph node"):
            print(f"{organ}, by a model that has seen these slides:")
            list(scored([row for row in everything if row["organ"] == organ], organ))
    else:
        colon(of_colon, name)
