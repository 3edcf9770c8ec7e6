"""Many inputs: finding them, and their summary table."""

import csv
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_wsi_trust.analysis.feature_files import is_feature_file
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import atomic
from napari_wsi_trust.slide.formats import find_slides

SUMMARY_FILE = "summary.csv"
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
    "model",
    "region",
)


def files_in(folder: Path, *, features: bool = True) -> list[Path]:
    """The slides, and if asked the feature files, in and below a folder."""
    bags = filter(is_feature_file, folder.rglob("*")) if features else ()
    shown = (bag for bag in bags if not any(part.startswith(".") for part in bag.relative_to(folder).parts))
    return sorted([*find_slides(folder), *shown])


def find_inputs(paths: Sequence[Path], *, features: bool = True) -> list[Path]:
    """Files as given, and those in and below each folder. A folder without any stays, to fail in its turn."""
    return list(dict.fromkeys(found for path in paths for found in files_in(path, features=features) or [path]))


def failure(path: Path, reason: str) -> dict[str, Any]:
    """Stands in for `Result.summary()`."""
    return {"slide": path.name, "path": str(path.resolve()), "status": "failed", "reasons": [reason]}


def summary_row(summary: dict[str, Any]) -> dict[str, Any]:
    probability = summary.get("probabilities", {}).get(summary.get("term"), "")
    return summary | {"probability": probability, "reasons": " ".join(summary.get("reasons", []))}


def read_summary(folder: Path) -> tuple[Sequence[str], list[dict[str, Any]]]:
    """The columns, with any that the user has added, and the rows of earlier runs."""
    path = folder / SUMMARY_FILE
    if not path.exists():
        return SUMMARY_COLUMNS, []
    with suppress(UnicodeDecodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        table = csv.DictReader(file, restval="")
        if table.fieldnames and {"status", "result", "path"} <= set(table.fieldnames):
            return list(dict.fromkeys([*table.fieldnames, *SUMMARY_COLUMNS])), list(table)
    raise TrustError(f"{path} is not a table that can be added to; move it away, or choose another folder.")


def add_to_summary(summary: dict[str, Any], folder: Path) -> None:
    """The new row takes the place of the one for the same result file, and of an earlier failure of this input."""
    columns, rows = read_summary(folder)
    new, kept = dict.fromkeys(SUMMARY_COLUMNS, "") | summary_row(summary), []
    for row in rows:
        key = "result" if row["result"] else "path"
        if row[key] == _cell(new[key]):
            new = row | new
        else:
            kept.append(row)
    write_table(columns, [*kept, new], folder / SUMMARY_FILE)


def write_table(columns: Sequence[str], rows: Iterable[dict[str, Any]], path: Path) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column, "")) for column in columns] for row in rows)


def _cell(value: str | float) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    # A spreadsheet would run these as formulas.
    return f"'{value}" if str(value).lstrip().startswith(("=", "+", "-", "@")) else str(value)
