"""A CSV or xlsx sheet as numbered rows of text."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import openpyxl

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.wording import canonical

LARGEST_SHEET_MB = 200
MOST_ROWS = 200_000
MOST_COLUMNS = 500
HEADER_SEARCH_ROWS = 50

#: For each column that is wanted, the headings that it may have, best first.
Headings = Mapping[str, Sequence[str]]


def read_rows(path: Path, headings: Headings, required: Sequence[str]) -> dict[int, dict[str, str]]:
    """The wanted columns of each row, by row number. The header is the first row that has all `required`."""
    found = []
    missing = list(required)
    try:
        for table in _tables(path):
            for number, cells in itertools.islice(enumerate(table, start=1), HEADER_SEARCH_ROWS):
                header = list(map(canonical, cells))
                lacks = [column for column in required if not set(headings[column]) & set(header)]
                missing = min(missing, lacks, key=len)
                if not lacks:
                    found.append(_rows_below(enumerate(table, start=number + 1), header, headings, path))
                    break
    except (UnicodeDecodeError, csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise TrustError(f"{path.name} is neither UTF-8 text nor a workbook; save it as CSV UTF-8 or xlsx.") from error
    if not found:
        hint = "give the task with --task" if missing[0] == "task" else f"name yours with --column {missing[0]}=HEADING"
        raise TrustError(f"{path.name} has no column {headings[missing[0]][0]!r}; add it, or {hint}.")
    if path.suffix.lower() == ".xlsx" and sum(map(bool, found)) > 1:
        raise TrustError(f"{path.name} has several worksheets with these columns; save the right one on its own.")
    return max(found, key=len)


def _rows_below(
    table: Iterable[tuple[int, list[str]]], header: list[str], headings: Headings, path: Path
) -> dict[int, dict[str, str]]:
    chosen = {column: next((name for name in names if name in header), None) for column, names in headings.items()}
    if repeated := [name for name in chosen.values() if name and header.count(name) > 1]:
        raise TrustError(f"{path.name} has the column {repeated[0]!r} twice; remove or rename one.")
    rows = {}
    for number, cells in table:
        if path.suffix.lower() != ".xlsx" and any(cell.strip() for cell in cells[len(header) :]):
            raise TrustError(f"Row {number} of {path.name} has more cells than the header; quote cells with commas.")
        named = dict(zip(header, cells, strict=False))
        row = {column: named.get(name, "").strip() if name else "" for column, name in chosen.items()}
        if any(row.values()) and [canonical(cell) for cell in row.values()] != [name or "" for name in chosen.values()]:
            rows[number] = row
        if len(rows) > MOST_ROWS:
            raise TrustError(f"{path.name} has over {MOST_ROWS:,} rows; use a part of them.")
    return rows


def _tables(path: Path) -> Iterator[Iterator[list[str]]]:
    """Each worksheet of a workbook, or the text split at each usual separator."""
    too_large = TrustError(f"{path.name} holds over {LARGEST_SHEET_MB} MB; remove the rows and columns not needed.")
    if path.stat().st_size > LARGEST_SHEET_MB * 10**6:
        raise too_large
    if path.suffix.lower() != ".xlsx":
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",;\t":
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # It warns of every style that it skips.
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > LARGEST_SHEET_MB * 10**6:
            raise too_large
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Many programs state a wrong size.
            yield ([_as_shown(cell) for cell in row[:MOST_COLUMNS]] for row in sheet.iter_rows())


def _as_shown(cell: Any) -> str:
    """A spreadsheet keeps an id such as 007 as the number 7 with the format 000."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
