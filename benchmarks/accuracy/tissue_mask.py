"""Measure how much ink the tissue mask leaves out, and how much pale or fatty tissue it keeps.

python benchmarks/accuracy/tissue_mask.py FOLDER [--pictures OUT]

FOLDER holds slide overviews. Where NAME_mask.png lies beside NAME.png, it marks the pen strokes.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from napari_wsi_trust.slide.readers.formats import find_slides
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import tissue_in

FADED_STRENGTH = 0.2
# Model-labelled boxes in HistoQC's green-pen overview: left, top, right, bottom.
BOXES = {
    "pen_green": {
        "fat": [(690, 130, 840, 215), (225, 590, 390, 670)],
        "clear glass": [(750, 550, 1000, 853), (0, 150, 130, 560)],
        "the coverslip's edge": [(0, 0, 400, 40)],
    }
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mpp", type=float, default=20, help="the overviews' scale, which they do not state")
    parser.add_argument("--pictures", type=Path, help="a folder for the overviews, dimmed outside their masks")
    options = parser.parse_args()
    for path in find_slides(options.folder):
        if path.stem.endswith("_mask"):
            continue
        with Slide(path) as slide:
            pixels = slide.read(slide.bounds, slide.width, slide.height)
        mask = tissue_in(pixels, options.mpp)
        print(f"{path.name}: {mask.mean():.2%} is tissue")
        if (pen := path.with_name(f"{path.stem}_mask.png")).exists():
            print(f"  ink left out: {1 - mask[np.asarray(Image.open(pen)) > 0].mean():.2%}")
        for name, boxes in BOXES.get(path.stem, {}).items():
            inside = np.concatenate([mask[top:bottom, left:right].ravel() for left, top, right, bottom in boxes])
            print(f"  {name} kept: {inside.mean():.1%}")
        glass = np.median(pixels, axis=(0, 1))
        is_stained = mask & (pixels[..., 1] < glass[1] - 50)
        if is_stained.mean() > 0.01:
            faded = (glass - FADED_STRENGTH * (glass - pixels)).round().astype(np.uint8)
            kept = tissue_in(faded, options.mpp)[is_stained].mean()
            print(f"  stained tissue kept when faded to {FADED_STRENGTH:.0%}: {kept:.1%}")
        if options.pictures:
            options.pictures.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.where(mask[..., None], pixels, pixels // 2)).save(options.pictures / f"{path.stem}.png")


if __name__ == "__main__":
    main()
