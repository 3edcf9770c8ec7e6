"""Many inputs: finding them, and their summary table."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_wsi_trust.files import atomic
from napari_wsi_trust.slide.formats import SLIDE_SUFFIXES

SUMMARY_COLUMNS = (
    "slide",
    "task",
    "term",
    "status",
    "probability",
    "uncertainty",
    "conflict",
    "reasons",
    "result",
    "path",
)


def find_inputs(paths: Sequence[Path]) -> list[Path]:
    """Files as given, and the slides in and below each folder. A folder without any stays, to fail in its turn."""
    found: list[Path] = []
    for path in paths:
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SLIDE_SUFFIXES and not file.is_dir() and not file.name.startswith(".")
        ]
        found += inside or [path]
    return list(dict.fromkeys(found))


def failure(path: Path, reason: str) -> dict[str, Any]:
    """Stands in for `Result.summary()`."""
    return {"slide": path.name, "path": str(path.resolve()), "status": "failed", "reasons": [reason]}


def write_summary(summaries: Sequence[dict[str, Any]], path: Path) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(SUMMARY_COLUMNS)
        for summary in summaries:
            probability = max(summary.get("probabilities", {}).values(), default="")
            row = summary | {"probability": probability, "reasons": " ".join(summary["reasons"])}
            writer.writerow(_cell(row.get(column, "")) for column in SUMMARY_COLUMNS)


def _cell(value: str | float) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    # A spreadsheet would run these as formulas.
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else str(value)
