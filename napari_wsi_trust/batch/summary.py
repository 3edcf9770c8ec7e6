"""A run's summary table."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import atomic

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


def failure(path: Path, reason: str) -> dict[str, Any]:
    """Stands in for `Result.summary()`."""
    return {"slide": path.name, "path": str(followed(path)), "status": "failed", "reasons": [reason]}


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


def add_to_summary(summaries: Iterable[dict[str, Any]], folder: Path) -> None:
    """A new row takes the place of the one for the same result file, and of an earlier failure of this input."""
    columns, earlier = read_summary(folder)
    rows = dict(enumerate(earlier))
    places = defaultdict[tuple[str, str], list[int]](list)
    for place, row in rows.items():
        places[_identity(row)].append(place)
    for place, summary in enumerate(summaries, start=len(earlier)):
        stated = summary_row(summary)
        new = {column: stated.get(column, "") for column in SUMMARY_COLUMNS}
        result = _cell(new["result"])
        path = _cell(new["path"])
        for replaced in places.pop((result, ""), []) + places.pop(("", path), []):
            # The user's own columns are kept.
            new = rows.pop(replaced) | {key: cell for key, cell in new.items() if cell or key in SUMMARY_COLUMNS}
        rows[place] = new
        places[_identity({"result": result, "path": path})].append(place)
    write_table(columns, rows.values(), folder / SUMMARY_FILE)


def _identity(row: dict[str, Any]) -> tuple[str, str]:
    return (row["result"], "") if row["result"] else ("", row["path"])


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
