"""Score a model on labelled images, and see how scale, rotation, stain and blur change its verdicts.

python benchmarks/accuracy/other_lab.py SHEET --task colon --mpp 0.62 --finding adenocarcinoma

SHEET has the columns slide, task, term and mpp; the rows with this task and scale are used. Other
options go to `wsi-trust analyze`.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from analyzed import analyzed, rows_of, saved
from PIL import Image, ImageFilter
from skimage.color import hed_from_rgb, rgb_from_hed
from sklearn.metrics import roc_auc_score

BLURS_UM = (0.5, 1, 2, 4)


def restained(image, haematoxylin, eosin):
    density = -np.log((np.asarray(image) + 1.0) / 256) @ hed_from_rgb * (haematoxylin, eosin, 1) @ rgb_from_hed
    return Image.fromarray((256 * np.exp(-density) - 1).clip(0, 255).astype(np.uint8))


CHANGES = {
    "turned by 90°": lambda image: image.rotate(90, expand=True),
    "turned by 30°": lambda image: image.rotate(30, Image.Resampling.BICUBIC, expand=True, fillcolor=(243,) * 3),
    "30% more haematoxylin, 30% less eosin": partial(restained, haematoxylin=1.3, eosin=0.7),
    "30% less haematoxylin, 30% more eosin": partial(restained, haematoxylin=0.7, eosin=1.3),
}


def report(rows, results, finding):
    has_finding = [row["term"] == finding for row in rows]
    is_wrong = np.array([row["term"] != result.term for row, result in zip(rows, results, strict=True)])
    auc = roc_auc_score(has_finding, [result.probabilities[finding] for result in results])
    print(f"{len(rows)} images: AUC {auc:.3f}, accuracy {1 - is_wrong.mean():.3f}")
    for views in zip(*(result.magnifications for result in results), strict=True):
        probabilities = [view.belief[finding] + view.uncertainty / len(view.belief) for view in views]
        print(f"{views[0].label} alone: AUC {roc_auc_score(has_finding, probabilities):.3f}")
    if is_wrong.any():
        print(f"uncertainty against errors: AUROC {roc_auc_score(is_wrong, [r.uncertainty for r in results]):.3f}")
    outcomes = Counter((row["term"], r.term, r.status.value) for row, r in zip(rows, results, strict=True))
    for (truth, term, status), count in sorted(outcomes.items()):
        print(f"{count:4} {truth} called {term}, {status}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--mpp", type=float, required=True)
    parser.add_argument("--finding", required=True, help="the term whose probability is ranked")
    parser.add_argument("--unchanged", action="store_true", help="score only the images as they are")
    options, passed_on = parser.parse_known_args()
    rows = [r for r in rows_of(options.sheet) if (r["task"], float(r["mpp"])) == (options.task, options.mpp)]
    results = analyzed([row["slide"] for row in rows], options.task, options.mpp, passed_on)
    print(f"{sum(not result for result in results)} of {len(rows)} images were refused, and are left out")
    rows, results = list(compress(rows, results)), list(filter(None, results))
    paths = [row["slide"] for row in rows]
    report(rows, results, options.finding)
    if options.unchanged:
        return

    def compare(name, change=lambda image: image, mpp=options.mpp):
        with tempfile.TemporaryDirectory() as folder:
            images = saved([change(Image.open(path).convert("RGB")) for path in paths], folder)
            changed = zip(rows, results, analyzed(images, options.task, mpp, passed_on), strict=True)
        cases = [(row["term"], before.term, after) for row, before, after in changed if after]
        supported = [after.term != truth for truth, _, after in cases if after.status == "supported"]
        print(
            f"{name}: {sum(term == after.term for _, term, after in cases)} of {len(rows)} terms the same, "
            f"{len(supported)} supported, {sum(supported)} of them wrong, "
            f"median uncertainty {np.median([after.uncertainty for *_, after in cases]):.3f}",
            flush=True,
        )
        return [(after.term != truth, after.uncertainty) for truth, _, after in cases]

    print(f"median uncertainty {np.median([result.uncertainty for result in results]):.3f}")
    verdicts = []
    for factor in (0.7, 1.3):
        verdicts += compare(f"scale stated as {factor} times the true one", mpp=factor * options.mpp)
    for name, change in CHANGES.items():
        verdicts += compare(name, change)
    is_wrong, uncertainties = zip(*verdicts, strict=True)
    if any(is_wrong):
        print(f"uncertainty against these {sum(is_wrong)} errors: AUROC {roc_auc_score(is_wrong, uncertainties):.3f}")
    for blur_um in BLURS_UM:
        blur = ImageFilter.GaussianBlur(blur_um / options.mpp)
        compare(f"blurred by {blur_um} µm", partial(Image.Image.filter, filter=blur))


if __name__ == "__main__":
    main()
