"""A run's summary table, which the user may have open or may have added to."""

import codecs
import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.sentences import scale_note, shown_foci
from napari_wsi_trust.files import atomic, write_text
from napari_wsi_trust.result.maps import offers_terms
from napari_wsi_trust.result.types import Result

SUMMARY_FILE = "summary.csv"
#: Rows that could not be added yet. The next write takes them in.
WAITING_FILE = "summary.waiting.json"
#: By which a row is found again.
KEY_COLUMNS = ("status", "result", "path")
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
VERDICT_COLUMNS = (
    *SUMMARY_COLUMNS,
    "confidence",
    "reason_codes",
    "site",
    "foci",
    "largest_focus_mm",
    "smallest_focus_um",
    "mpp",
    "scale_note",
    "fingerprint",
)

Row = Mapping[str, Any]


def failure(path: Path, reason: str) -> dict[str, Any]:
    """Return what `--json` prints for an input that failed."""
    return {"slide": path.name, "path": str(followed(path)), "status": "failed", "reasons": [reason]}


def verdict_row(result: Result) -> dict[str, Any]:
    """Return a result's cells. Unfamiliar tissue has no term."""
    diagnosis = {
        "term": result.term,
        "probability": result.probabilities[result.term],
        "confidence": result.confidence,
        "foci": len(shown_foci(result)),
        "largest_focus_mm": result.largest_focus_mm,
        "smallest_focus_um": result.smallest_focus_um,
    }
    return {
        "slide": result.slide.path.name,
        "task": result.task,
        "status": result.status.value,
        "uncertainty": result.uncertainty,
        "conflict": result.conflict,
        "reasons": result.reasons,
        "reason_codes": result.reason_codes,
        "path": str(result.slide.path),
        "model": f"{result.model} {result.model_digest}",
        "site": result.site,
        "mpp": result.slide.mpp,
        "scale_note": scale_note(result),
        "fingerprint": result.slide.fingerprint,
    } | (diagnosis if offers_terms(result) else {})


def read_summary(folder: Path) -> tuple[list[str], list[dict[str, str]]]:
    """Return the columns and the rows of earlier runs."""
    header, *rows = _read_table(folder / SUMMARY_FILE)
    return header, [dict(zip(header, row, strict=False)) for row in rows]


def add_to_summary(rows: Iterable[Row], folder: Path, columns: Sequence[str] = SUMMARY_COLUMNS) -> bool:
    """Add rows to the table, and return whether it is up to date. If it is in use, they wait in a file beside it.

    A new row takes the place of the one for the same result file, and of an earlier failure of its input. Only
    `columns` are written, and all other cells stay as the user typed them.
    """
    waiting = folder / WAITING_FILE
    new = json.loads(waiting.read_bytes()) if waiting.exists() else []
    new += [{column: _cell(row.get(column)) for column in columns} for row in rows]
    if not new:
        return True
    try:
        path = folder / SUMMARY_FILE
        # Excel reads a table as UTF-8 only if it begins with this mark.
        has_mark = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
        _write_cells(_merged(_read_table(path), new), path, "utf-8-sig" if has_mark else "utf-8")
    except (PermissionError, TrustError):  # Excel has it open, or has saved it as something else.
        write_text(waiting, json.dumps(new))
        return False
    waiting.unlink(missing_ok=True)
    return True


def write_table(columns: Sequence[str], rows: Iterable[Row], path: Path) -> None:
    """Write a CSV file in which no cell is a formula."""
    cells = ([_cell(row.get(column)) for column in columns] for row in rows)
    _write_cells([list(map(_cell, columns)), *cells], path, "utf-8")


def _read_table(path: Path) -> list[list[str]]:
    """As lists, since the user's headings may be empty or repeated. Bytes that are not UTF-8 pass through."""
    if not path.exists():
        return [[]]
    with suppress(csv.Error):
        text = path.read_bytes().decode("utf-8-sig", errors="surrogateescape")
        table = list(csv.reader(io.StringIO(text, newline="")))
        if table and set(KEY_COLUMNS) <= set(table[0]):
            width = max(map(len, table))
            return [row + [""] * (width - len(row)) for row in table]
    raise TrustError(f"{path} is not a table that can be added to; move it away, or choose another folder.")


def _merged(table: list[list[str]], new: list[dict[str, str]]) -> list[list[str]]:
    header, *earlier = table
    wanted = dict.fromkeys(column for cells in new for column in cells)
    if "reason_codes" in wanted and "reason_codes" not in header:
        # The table is from before these columns were ours, so one of the same name is the user's.
        later_columns = VERDICT_COLUMNS[len(SUMMARY_COLUMNS) :]
        header = [f"{name} (yours)" if name in later_columns else name for name in header]
    added = [column for column in wanted if column not in header]
    header = header + added
    rows = {place: row + [""] * len(added) for place, row in enumerate(earlier)}
    result_at = header.index("result")
    path_at = header.index("path")
    places = defaultdict[tuple[str, str], list[int]](list)
    for place, row in rows.items():
        places[_identity(row[result_at], row[path_at])].append(place)
    for place, cells in enumerate(new, start=len(earlier)):
        row = [""] * len(header)
        for identity in {_identity(cells["result"], cells["path"]), _identity("", cells["path"])}:
            for replaced in places.pop(identity, []):
                row = [cell or kept for cell, kept in zip(row, rows.pop(replaced), strict=True)]
        for column, cell in cells.items():
            row[header.index(column)] = cell
        rows[place] = row
        places[_identity(cells["result"], cells["path"])].append(place)
    return [header, *rows.values()]


def _identity(result: str, path: str) -> tuple[str, str]:
    return (result, "") if result else ("", path)


def _write_cells(table: Iterable[Sequence[str]], path: Path, encoding: str) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding=encoding, errors="surrogateescape", newline="") as file:
        csv.writer(file).writerows(table)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4f}"
    text = " ".join(value) if isinstance(value, list | tuple) else str(value)
    text = text.encode(errors="backslashreplace").decode()
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
