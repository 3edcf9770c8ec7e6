"""Analyse slides paved from benign images, with one tumour focus of 10% or 0.5% of the area, or with none.

python benchmarks/accuracy/paved.py SHEET --task colon

SHEET has the columns slide, task, term and mpp. Other options go to `wsi-trust analyze`.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import shapely
import tifffile
from analyzed import analyzed, rows_of, standing_of
from PIL import Image
from sklearn.metrics import roc_auc_score

MPP = 1.0


def tiles_of(rows):
    images = [(Image.open(row["slide"]).convert("RGB"), float(row["mpp"]) / MPP) for row in rows]
    return [image.resize([round(side * growth) for side in image.size]) for image, growth in images]


def paving(tiles, side_px, rng):
    """In rows, each as high as its lowest tile. No seam is made to line up with the tiling."""
    floor, y = Image.new("RGB", (side_px, side_px)), 0
    while y < side_px:
        x, heights = 0, []
        while x < side_px:
            tile = tiles[rng.integers(len(tiles))].rotate(180 * rng.integers(2))
            floor.paste(tile, (x, y))
            x += tile.width
            heights.append(tile.height)
        y += min(heights)
    return floor


def write_slide(path, benign, tumour, side_px, share, rng):
    """Returns the focus."""
    slide, focus_px = paving(benign, side_px, rng), round(side_px * share**0.5)
    x, y = rng.integers(side_px - focus_px, size=2).tolist()
    slide.paste(paving(tumour, focus_px, rng), (x, y))
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4):
            tiff.write(np.asarray(slide.reduce(factor)), tile=(256, 256), subfiletype=int(factor > 1), metadata=None)
    return shapely.box(x, y, x + focus_px, y + focus_px)


def share_in(focus, boxes):
    squares = np.array([shapely.box(box.x, box.y, box.right, box.bottom) for box in boxes])
    return shapely.area(shapely.intersection(squares, focus)) / shapely.area(squares)


def rollout_auc(result, focus):
    """At the survey. A square is tumour if most of it is."""
    survey = result.magnifications[0]
    attention = survey.attention_map.ravel()
    seen = np.flatnonzero(~np.isnan(attention))
    return roc_auc_score(share_in(focus, map(survey.grid.box, seen)) > 0.5, attention[seen])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--task", required=True)
    parser.add_argument("--slides", type=int, default=20, help="for each share (default: %(default)s)")
    parser.add_argument("--mm2", type=float, default=20, help="of each slide (default: %(default)s)")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 0.005, 0])
    parser.add_argument("--seed", type=int, default=0)
    options, passed_on = parser.parse_known_args()
    rows = [row for row in rows_of(options.sheet) if row["task"] == options.task]
    benign, tumour = (tiles_of(r for r in rows if (r["term"] != "benign") == kind) for kind in (False, True))
    side_px, rng = round(1000 * options.mm2**0.5 / MPP), np.random.default_rng(options.seed)
    for share in options.shares:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.tiff") for number in range(options.slides)]
            foci = [write_slide(path, benign, tumour, side_px, share, rng) for path in paths]
            results = analyzed(paths, options.task, MPP, passed_on)
        endings = Counter(f"{result.term}, {standing_of(result)}" for result in results)
        print(f"focus of {share:.1%}:", "; ".join(f"{count} {ending}" for ending, count in sorted(endings.items())))
        if share:
            cases = list(zip(results, foci, strict=True))
            hits = [share_in(focus, [patch.box for patch in result.patches]) > 0.5 for result, focus in cases]
            auc = np.mean([rollout_auc(*case) for case in cases])
            print(f"    rollout AUC {auc:.3f}; {np.mean(hits):.0%} of the first ten patches lie mostly in the focus")
        print(f"    median coverage {np.median([r.magnifications[-1].coverage for r in results]):.0%}", flush=True)


if __name__ == "__main__":
    main()
