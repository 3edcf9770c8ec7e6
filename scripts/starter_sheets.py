"""Write the starter's sheets: cohort.csv and background.csv to train on, and held-out.csv for the benchmarks.

python scripts/starter_sheets.py FOLDER OUT

FOLDER holds the public tiles, with a cohort.csv and a background.csv that name each one's source.
"""

import csv
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

COLUMNS = ["slide", "task", "term", "patient", "site", "mpp"]
ONE_HELD_OUT_IN = 8
# It has the only scanned tumour, in too few tiles to spare any.
SCARCE_SOURCE = "kather2016"
PALEST_MUCOSA_LEVEL = 192


def read(sheet: Path) -> list[dict[str, str]]:
    rows = csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())
    return [row | {"name": row["slide"], "slide": str(sheet.resolve().parent / row["slide"])} for row in rows]


def is_muscle_or_fat(row: dict[str, str]) -> bool:
    """The sources call them benign, but they lie beside tumour just as often."""
    if row["source"] == SCARCE_SOURCE:
        return bool(np.mean(Image.open(row["slide"])) > PALEST_MUCOSA_LEVEL)
    return row["name"].startswith("nct-crc/MUS-")


folder, out = map(Path, sys.argv[1:])
sheets = {"cohort": [], "background": read(folder / "background.csv"), "held-out": []}
for row in read(folder / "cohort.csv"):
    if row["source"] != SCARCE_SOURCE and zlib.crc32((row["patient"] or row["name"]).encode()) % ONE_HELD_OUT_IN == 0:
        sheets["held-out"].append(row)
    elif is_muscle_or_fat(row):
        sheets["background"].append(row | {"term": "", "patient": ""})
    else:
        # The other organs have one source each, so none can be held out.
        sheets["cohort"].append(row | {"site": row["source"]} if row["task"] == "colon" else row)
out.mkdir(parents=True, exist_ok=True)
for name, rows in sheets.items():
    with (out / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
