"""Write the one sheet that the starter is trained from.

python scripts/starter_sheet.py STARTER_TILES MORE_TILES SLIDES SHEET

STARTER_TILES holds cohort.csv and background.csv, MORE_TILES holds tiles.csv, and SLIDES holds slides.csv.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

COLUMNS = ["slide", "task", "term", "patient", "site", "mpp"]
FINDING = "adenoma or adenocarcinoma"
BACKGROUND = "(background)"
# Serrated lesions, and stroma that holds single tumour cells, are neither term and are left out.
TERM_OF_LABEL = {
    **dict.fromkeys(["adenocarcinoma", "high-grade in", "low-grade in", "tumor"], FINDING),
    **dict.fromkeys(["benign", "normal", "polyp", "mucosa"], "benign"),
    **dict.fromkeys(["stroma", "lympho", "debris", "adipose"], BACKGROUND),
}
TERMS_OF_ORGAN = {
    "colon": {"not neoplastic": "benign", "benign tumour": "benign", "adenoma": FINDING, "carcinoma": FINDING},
    "lymph node": {"not neoplastic": "benign", "carcinoma": "metastatic carcinoma"},
    "lung": {"carcinoma": "squamous cell carcinoma"},
}


def read(sheet: Path) -> list[dict[str, str]]:
    rows = csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())
    return [row | {"slide": str(sheet.resolve().parent / row["slide"])} for row in rows]


def starter_tiles(folder: Path) -> Iterator[dict[str, str]]:
    background = [row | {"task": "colon", "term": BACKGROUND} for row in read(folder / "background.csv")]
    for row in read(folder / "cohort.csv") + background:
        if Path(row["slide"]).name.startswith("MUS-"):  # Its source calls muscle benign, but it lies beside tumour too.
            row["term"] = BACKGROUND
        if row["task"] == "colon":
            row["term"] = TERM_OF_LABEL.get(row["term"], row["term"])
        if row["source"] != "kather2016":  # All of these are among the further tiles.
            yield row | {"site": row["source"]}


def more_tiles(folder: Path) -> Iterator[dict[str, str]]:
    for row in read(folder / "tiles.csv"):
        if row["label"] in TERM_OF_LABEL:
            yield row | {"task": "colon", "term": TERM_OF_LABEL[row["label"]]}


def whole_slides(folder: Path) -> Iterator[dict[str, str]]:
    for row in read(folder / "slides.csv"):
        task = row["organ"].replace("appendix", "colon")
        if row["stain"] == "H&E" and (term := TERMS_OF_ORGAN.get(task, {}).get(row["class"])):
            yield row | {"task": task, "term": term, "site": "histopathology atlas", "mpp": ""}


def main() -> None:
    starter, more, slides, sheet = map(Path, sys.argv[1:])
    with sheet.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows([*starter_tiles(starter), *more_tiles(more), *whole_slides(slides)])


if __name__ == "__main__":
    main()
