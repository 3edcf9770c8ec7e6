"""Count the statuses that the starter gives to organs which no task covers, and to images that are not H&E.

python benchmarks/accuracy/out_of_scope.py SHEET

SHEET has the columns slide and mpp. Other options go to `wsi-trust analyze`.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from analyzed import analyzed, rows_of, saved, standing_of
from PIL import Image, ImageOps
from skimage import data

from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.config import read_config


def not_h_and_e():
    """From scikit-image, whose immunostain is of colon glands. Fluorescence is imitated from that image."""
    rng, stained = np.random.default_rng(0), Image.fromarray(data.immunohistochemistry())
    quarters = [stained.crop((x, y, x + 256, y + 256)) for x in (0, 256) for y in (0, 256)]
    glow = ImageOps.invert(stained.convert("L"))
    photographs = data.astronaut, data.coffee, data.chelsea, data.rocket, data.retina, data.brick, data.grass
    noise = rng.integers(256, size=(512, 512, 3)), rng.normal((200, 130, 190), 30, (512, 512, 3))
    glass = np.full((512, 512, 3), 255), rng.normal(238, 2, (512, 512, 3))
    return {
        "immunostain": [stained, *quarters],
        "fluorescence": [ImageOps.invert(stained), *(ImageOps.colorize(glow, "black", c) for c in ("lime", "magenta"))],
        "photographs": [Image.fromarray(photograph()) for photograph in photographs],
        "noise": [Image.fromarray(pixels.clip(0, 255).astype(np.uint8)) for pixels in noise],
        "glass": [Image.fromarray(pixels.astype(np.uint8)) for pixels in glass],
    }


rows, passed_on = rows_of(Path(sys.argv[1])), sys.argv[2:]
kinds, images = zip(*((kind, image) for kind, own in not_h_and_e().items() for image in own), strict=True)
with tempfile.TemporaryDirectory() as folder:
    paths = saved(images, folder)
    for task in read_config(STARTER_MODEL).tasks:
        statuses = Counter()
        for mpp in {row["mpp"] for row in rows}:
            results = analyzed([row["slide"] for row in rows if row["mpp"] == mpp], task.name, mpp, passed_on)
            statuses.update(map(standing_of, results))
        print(f"{task.name}, other organs: {dict(statuses)}", flush=True)
        others = Counter()
        for mpp in (0.5, 1):
            others.update(zip(kinds, map(standing_of, analyzed(paths, task.name, mpp, passed_on)), strict=True))
        print("   ", ", ".join(f"{count} {kind} {status}" for (kind, status), count in sorted(others.items())))
