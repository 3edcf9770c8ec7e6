"""A CSV or xlsx sheet as numbered rows of text."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import openpyxl

from napari_wsi_trust.errors import TrustError

Table = list[list[str]]


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str]) -> dict[int, dict[str, str]]:
    """The named columns of each row, by row number. The header is the first row that has all `required`."""
    for table in _tables(path):
        for header_index, cells in enumerate(table):
            header = [cell.strip().casefold() for cell in cells]
            if set(required) <= set(header):
                return _rows_below(table, header_index, header, [*required, *optional], path)
    raise TrustError(f"{path.name} has no header with the columns {', '.join(required)}; add or rename them.")


def _rows_below(
    table: Table, header_index: int, header: list[str], columns: list[str], path: Path
) -> dict[int, dict[str, str]]:
    if repeated := [column for column in columns if header.count(column) > 1]:
        raise TrustError(f"{path.name} has the column {repeated[0]!r} twice; remove or rename one.")
    rows = {}
    for number, cells in enumerate(table[header_index + 1 :], start=header_index + 2):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise TrustError(f"Row {number} of {path.name} has more cells than the header; quote cells with commas.")
        named = dict(zip(header, cells, strict=False))
        row = {column: named.get(column, "").strip() for column in columns}
        if any(row.values()):
            rows[number] = row
    return rows


def _tables(path: Path) -> Iterator[Table]:
    """Each worksheet of a workbook, or the text split at each usual separator."""
    try:
        if path.suffix.lower() == ".xlsx":
            for sheet in openpyxl.load_workbook(path, data_only=True):
                yield [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
        else:
            text = path.read_text(encoding="utf-8-sig")
            for separator in ",;\t":
                yield list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    except (UnicodeDecodeError, csv.Error, zipfile.BadZipFile) as error:
        raise TrustError(f"{path.name} is neither UTF-8 text nor a workbook; save it as CSV UTF-8 or xlsx.") from error
