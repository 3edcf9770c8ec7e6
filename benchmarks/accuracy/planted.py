"""Plant discs of 100 to 400 µm in real negative slides, and count those that an analysis outlines as a focus.

python benchmarks/accuracy/planted.py SLIDES MODELS OTHER_LAB_SHEET --hosts NAME... --donor NAME

SLIDES and MODELS are as for real_slides.py. Tumour comes from the donor slide's first focus, and from the other lab's
carcinomas; the controls are that lab's benign images. Choose hosts and a donor that one model has seen none of.
The discs lie far apart, so each is a trial of its own against the slide's bar.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import shapely
from analyzed import analyzed, model_without, rows_of, write_changed
from PIL import Image

from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import find_tissue
from napari_wsi_trust.training.calibration.planting import FEATHER_UM, planted, point_within

WIDTHS_UM = (100, 150, 200, 300, 400)
PIECE_UM = 420
APART_UM = 900


def from_images(rows):
    def piece(side_px):
        row = rows[rng.integers(len(rows))]
        image = np.asarray(Image.open(row["slide"]).convert("RGB"))
        wanted = round(PIECE_UM / float(row["mpp"]))
        margins = [max(wanted - side, 0) // 2 + 1 for side in image.shape[:2]]
        image = np.pad(image, [(margins[0],) * 2, (margins[1],) * 2, (0, 0)], "reflect")
        top, left = ((side - wanted) // 2 for side in image.shape[:2])
        return Image.fromarray(image[top : top + wanted, left : left + wanted]).resize((side_px, side_px))

    return piece


def from_slide(row):
    [result] = analyzed([row["slide"]], "colon", None, model_without(row["patient"], options.models))
    width_px = PIECE_UM / result.slide.mpp
    focus = shapely.from_wkt(result.foci[0].outline_wkt)

    def piece(side_px):
        x, y = point_within(focus, width_px / 2, rng) - width_px / 2
        with Slide(row["slide"]) as slide:
            return Image.fromarray(slide.read(Box(x, y, width_px, width_px), side_px, side_px))

    return piece


def plant(host, piece, path):
    """Returns each disc's centre and width."""
    with Slide(host["slide"]) as slide:
        mpp = slide.mpp()
        side_px = round(PIECE_UM / mpp)
        grid = Grid.covering(slide.bounds, side_px)
        places = []
        for box in map(grid.box, rng.permutation(np.flatnonzero(find_tissue(slide, mpp).shares(grid) > 0.9)).tolist()):
            if all(np.hypot(box.x - other.x, box.y - other.y) >= APART_UM / mpp for other in places):
                places.append(box)
        widths = np.resize(rng.permutation(WIDTHS_UM), len(places)).tolist()
        pieces = [
            planted(Image.fromarray(slide.read(box, side_px, side_px)), piece(side_px), width / mpp, FEATHER_UM / mpp)
            for box, width in zip(places, widths, strict=True)
        ]

        def paste(image, into):
            for box, each in zip(places, pieces, strict=True):
                image.paste(each, (round(box.x - into.x), round(box.y - into.y)))
            return image

        write_changed(slide, path, paste)
    return [(shapely.Point(b.x + side_px / 2, b.y + side_px / 2), w) for b, w in zip(places, widths, strict=True)]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
for name in ("slides", "models", "other_lab"):
    parser.add_argument(name, type=Path)
parser.add_argument("--hosts", nargs="+", required=True)
parser.add_argument("--donor", required=True)
options = parser.parse_args()
rng = np.random.default_rng(0)
slides = {row["slide"].stem: row for row in rows_of(options.slides / "slides.csv")}
images = rows_of(options.other_lab)
donors = {
    options.donor: from_slide(slides[options.donor]),
    "the other lab's carcinoma": from_images([row for row in images if row["term"] != "benign"]),
    "the other lab's benign tissue": from_images([row for row in images if row["term"] == "benign"]),
}
for name, donor in donors.items():
    tried = Counter()
    found = Counter()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{host}.tiff") for host in options.hosts]
        discs = [plant(slides[host], donor, path) for host, path in zip(options.hosts, paths, strict=True)]
        model = model_without(slides[options.hosts[0]]["patient"], options.models)
        for own, result in zip(discs, analyzed(paths, "colon", None, ["--thorough", *model]), strict=True):
            foci = shapely.union_all([shapely.from_wkt(focus.outline_wkt) for focus in result.foci])
            for centre, width_um in own:
                tried[width_um] += 1
                found[width_um] += foci.intersects(centre.buffer(width_um / 2 / result.slide.mpp))
    print(f"{name}:", ", ".join(f"{found[width]} of {tried[width]} at {width} µm" for width in WIDTHS_UM), flush=True)
