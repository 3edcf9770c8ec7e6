"""Small cohorts for tests: tiles and slides of the sample's two layers, and feature files of made-up tissues."""

import h5py
import numpy as np
from PIL import Image
from slides import dermis, sample_pixels

HEADER = ["slide", "task", "term", "patient", "mpp"]
WIDTH = 16


def epidermis(width=560, height=480):
    return np.pad(sample_pixels()[270:350, 400:560], ((0, height), (0, width), (0, 0)), "reflect")[:height, :width]


def write_sheet(path, rows, separator=",", before=""):
    path.write_text(before + "\n".join(separator.join(map(str, row)) for row in rows), encoding="utf-8")
    return path


def tile_rows(folder):
    rows = []
    (folder / "tiles").mkdir()
    for term, pixels in (("normal", dermis(560, 480)), ("squamous epithelium", epidermis())):
        for number in range(6):
            name = f"tiles/{term} {number}.png"
            Image.fromarray(pixels[40 * number :, 60 * number :][:160, :160]).save(folder / name)
            rows.append([name, "skin", term, f"00{number}", "0.7"])
    return rows


def made_up_bag(rng, organ, sign, rows=12):
    """An organ is a large step along an axis of its own, and a term a smaller one along the first."""
    return (rng.normal(size=(rows, WIDTH)) + 6 * np.eye(WIDTH)[1 + organ] + sign * np.eye(WIDTH)[0]).astype(np.float32)


def write_features(path, features, dialect="clam", encoder="made-up"):
    """Tiles of 256 px at 0.5 µm/px, in rows of four."""
    corners_px = 256 * np.stack(np.divmod(np.arange(len(features)), 4)[::-1], axis=1) + 1000
    with h5py.File(path, "w") as file:
        if dialect == "stamp":
            file["feats"], file["coords"] = features.astype(np.float16), corners_px / 2
            file.attrs.update(unit="um", tile_size_um=128.0, tile_size_px=256, extractor=encoder)
            return path
        file["features"], file["coords"] = features, corners_px
        if dialect == "trident":
            file["features"].attrs["encoder"] = encoder
            file["coords"].attrs.update(patch_size=256, patch_size_level0=256, target_magnification=20)
    return path


def feature_sheet(folder, seed=0):
    """The large task can back a threshold, the small one cannot."""
    rng, rows = np.random.default_rng(seed), [["slide", "task", "term", "patient", "site"]]
    for organ, (task, patients) in enumerate({"large": 120, "<b>small": 16}.items()):
        for number in range(patients):
            name, sign = f"{seed}-{organ}-{number}.h5", (-1) ** number
            write_features(folder / name, made_up_bag(rng, organ, sign), "trident")
            rows.append([name, task, "type a" if sign > 0 else "=type $b$", name[:-3], f"site {number // 2 % 3}"])
    return write_sheet(folder / f"cohort-{seed}.csv", rows)
