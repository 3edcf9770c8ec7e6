"""Count the statuses that the starter gives to organs which none of its tasks covers.

python benchmarks/out_of_scope.py FOLDER

FOLDER holds images.csv, with the columns slide and mpp.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

from napari_wsi_trust import analyze
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.nn.config import read_config

folder = Path(sys.argv[1])
rows = list(csv.DictReader((folder / "images.csv").read_text(encoding="utf-8").splitlines()))
for task in read_config(STARTER_MODEL).tasks:
    statuses = Counter(analyze(folder / row["slide"], task.name, mpp=float(row["mpp"])).status.value for row in rows)
    print(f"{task.name}: {dict(statuses)}", flush=True)
