"""Score a model on labelled images through `wsi-trust analyze`.

python benchmarks/other_lab.py FOLDER --task colon --mpp 0.62 --finding adenocarcinoma

FOLDER holds cohort.csv, with the columns slide and term.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--finding", required=True, help="the term whose probability is ranked")
    options, passed_on = parser.parse_known_args()
    rows = list(csv.DictReader((options.folder / "cohort.csv").read_text(encoding="utf-8").splitlines()))
    images = [options.folder / row["slide"] for row in rows]
    command = [sys.executable, "-m", "napari_wsi_trust", "analyze", *images, *passed_on, "--json"]
    results = [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]

    has_finding = [row["term"] == options.finding for row in rows]
    auc = roc_auc_score(has_finding, [result["probabilities"][options.finding] for result in results])
    is_wrong = [row["term"] != result["term"] for row, result in zip(rows, results, strict=True)]
    print(f"{len(rows)} images: AUC {auc:.3f}, accuracy {1 - np.mean(is_wrong):.3f}")
    print(f"median time {np.median([result['seconds'] for result in results]):.2f} s")
    outcomes = Counter(
        (row["term"], result["term"], result["status"]) for row, result in zip(rows, results, strict=True)
    )
    for (truth, term, status), count in sorted(outcomes.items()):
        print(f"{count:4} {truth} called {term}, {status}")


if __name__ == "__main__":
    main()
