"""Score a screen on another lab's labelled images, and see how scale, rotation, stain and blur change its verdicts.

python benchmarks/accuracy/other_lab.py SHEET --task colon --mpp 0.62

SHEET has the columns slide, task, term and mpp; the rows with this task and scale are used, and every term but benign
is a finding. Other options go to `wsi-trust analyze`.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from analyzed import analyzed, is_finding, restaining, rows_of, saved, standing_of
from PIL import Image, ImageFilter
from sklearn.metrics import roc_auc_score

BLURS_UM = (1, 4)
CHANGES = {
    "turned by 30°": lambda image: image.rotate(30, Image.Resampling.BICUBIC, expand=True, fillcolor=(243,) * 3),
    "30% more haematoxylin, 30% less eosin": lambda image: image.filter(restaining(1.3, 0.7)),
    "30% less haematoxylin, 30% more eosin": lambda image: image.filter(restaining(0.7, 1.3)),
}


def report(name, truths, results):
    """Returns whether each term was wrong, and its uncertainty."""
    cases = [(truth, result) for truth, result in zip(truths, results, strict=True) if result]
    auc = roc_auc_score([truth for truth, _ in cases], [-result.probabilities["benign"] for _, result in cases])
    named = sum(truth and is_finding(result) and result.status != "unfamiliar" for truth, result in cases)
    counts = Counter((standing_of(result), is_finding(result) == truth) for truth, result in cases)
    print(
        f"{name}: AUC {auc:.3f}; {sum(is_finding(result) == truth for truth, result in cases)} of {len(truths)} right; "
        f"{named} of {sum(truths)} findings named; {counts['clear', True] + counts['clear', False]} clear, "
        f"{counts['clear', False]} of them wrong; "
        f"{counts['unfamiliar', True] + counts['unfamiliar', False]} unfamiliar; "
        f"median uncertainty {np.median([result.uncertainty for _, result in cases]):.3f}",
        flush=True,
    )
    return [(is_finding(result) != truth, result.uncertainty) for truth, result in cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--mpp", type=float, required=True)
    parser.add_argument("--unchanged", action="store_true", help="score only the images as they are")
    options, passed_on = parser.parse_known_args()
    rows = [r for r in rows_of(options.sheet) if (r["task"], float(r["mpp"])) == (options.task, options.mpp)]
    paths = [row["slide"] for row in rows]
    truths = [row["term"] != "benign" for row in rows]
    results = analyzed(paths, options.task, options.mpp, passed_on)
    verdicts = report("unchanged", truths, results)
    opinions = {
        f"{view.label} alone": [each.magnifications[index] for each in results]
        for index, view in enumerate(results[0].magnifications)
    }
    for name, views in (opinions | {"fused": results}).items():
        of_benign = [view.belief["benign"] + view.uncertainty / len(view.belief) for view in views]
        print(f"    {name}: AUC {1 - roc_auc_score(truths, of_benign):.3f}")

    def compare(name, change=lambda image: image, mpp=options.mpp):
        with tempfile.TemporaryDirectory() as folder:
            images = saved([change(Image.open(path).convert("RGB")) for path in paths], folder)
            return report(name, truths, analyzed(images, options.task, mpp, passed_on))

    if not options.unchanged:
        for factor in (0.7, 1.3):
            verdicts += compare(f"scale stated as {factor} times the true one", mpp=factor * options.mpp)
        for name, change in CHANGES.items():
            verdicts += compare(name, change)
        for blur_um in BLURS_UM:
            blur = ImageFilter.GaussianBlur(blur_um / options.mpp)
            compare(f"blurred by {blur_um} µm", partial(Image.Image.filter, filter=blur))
    is_wrong, uncertainties = zip(*verdicts, strict=True)
    if any(is_wrong):
        print(f"uncertainty, on {sum(is_wrong)} unblurred errors: AUROC {roc_auc_score(is_wrong, uncertainties):.3f}")


if __name__ == "__main__":
    main()
