"""Made-up patients for the stored model of format version 2, whose task `large` is validated at sites 0 to 2."""

from pathlib import Path

import numpy as np
from cohorts import WIDTH, made_up_bag, write_features, write_sheet

MODEL = Path(__file__).parent / "formats" / "version-2-model"
STAIN = np.float32(np.arange(WIDTH) > 7)
TERMS = ("type a", "=type $b$")


def lab_rows(folder, count, shift=0.0, seed=5):
    """Slide, task, term and patient. A lab's `shift` moves all of its features."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        name = f"S{seed}-{number:04}"
        write_features(folder / f"{name}.h5", made_up_bag(rng, 0, 1.5 * (-1) ** number) + shift * STAIN, "trident")
        rows.append([f"{name}.h5", "large", TERMS[number % 2], name])
    return rows


def lab_sheet(folder, rows):
    return write_sheet(folder / "lab.csv", [["slide", "task", "term", "patient", "site"][: len(rows[0])], *rows])


def typical_file(folder, shift=0.0):
    """Of type a, and nearer the middle than most."""
    features = made_up_bag(np.random.default_rng(1), 0, 1.2)
    centre = made_up_bag(np.random.default_rng(1), 0, 1.2, rows=2000).mean(0)
    return write_features(
        folder / "typical.h5", (features - features.mean(0)) * 0.8 + centre + shift * STAIN, "trident"
    )


def swapped(rows):
    return [[slide, task, TERMS[term == TERMS[0]], *rest] for slide, task, term, *rest in rows]
