"""Count the statuses that a model gives, under each of its tasks, to feature files of organs that it does not know.

python benchmarks/accuracy/other_organs.py MODEL SHEET

SHEET has the column slide.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.request import AnalysisRequest

analyzer, sheet = Analyzer(load_model(Path(sys.argv[1]))), Path(sys.argv[2])
paths = [sheet.parent / row["slide"] for row in csv.DictReader(sheet.read_text(encoding="utf-8").splitlines())]
ever_supported = set()
for task in analyzer.model.config.tasks:
    statuses = {path: analyzer.analyze(path, AnalysisRequest(task=task.name)).status.value for path in paths}
    ever_supported |= {path for path, status in statuses.items() if status == "supported"}
    print(f"{task.name}: {dict(Counter(statuses.values()))}")
print(f"not supported under any task: {len(paths) - len(ever_supported)} of {len(paths)}")
