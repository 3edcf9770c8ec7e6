"""The cells of a CSV file or an xlsx workbook, as text."""

import csv
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from napari_wsi_trust.errors import TrustError

LARGEST_SHEET_MB = 200
MOST_COLUMNS = 500
# What Excel writes in the Americas and western Europe. Among more code pages, a few accents are guessed wrongly.
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


class Row(NamedTuple):
    """One row of a table, numbered from 1 as a spreadsheet shows it."""

    number: int
    cells: list[str]
    #: Whether a quote that was never closed has swallowed the rows below.
    has_stray_quote: bool = False


def is_workbook(path: Path) -> bool:
    """Whether a sheet is a workbook and not text."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def tables_in(path: Path) -> Iterator[Iterator[Row]]:
    """Each worksheet of a workbook, or a text file split at each usual separator."""
    _require_small(path, path.stat().st_size)
    if is_workbook(path):
        yield from _worksheets(path)
        return
    text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS).best()
    if text is None:
        raise TrustError(f"{path.name} is not text in a known encoding; save it as CSV UTF-8 or xlsx.")
    lines = io.StringIO(str(text), newline=None).readlines()
    for separator in ",;\t":
        yield _split(lines, separator)


def _require_small(path: Path, size_bytes: int) -> None:
    if size_bytes > LARGEST_SHEET_MB * 10**6:
        raise TrustError(f"{path.name} holds over {LARGEST_SHEET_MB} MB; remove the rows and columns not needed.")


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 0
    first_line = 0
    width = 0
    try:
        for number, cells in enumerate(reader, start=1):
            own_lines = lines[first_line : reader.line_num]
            yield Row(number, cells, len(own_lines) > 1 and _are_several_rows(own_lines, separator, width))
            first_line = reader.line_num
            width = len(cells) or width
    except csv.Error:  # A cell has grown longer than any that was meant.
        yield Row(number + 1, [], has_stray_quote=True)


def _are_several_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether lines that were read as one row are not: their quotes do not pair, or each is a whole row."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return width > 2 and all(line.count(separator) >= width - 1 for line in lines if line.strip())


def _worksheets(path: Path) -> Iterator[Iterator[Row]]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # It warns of every style that it skips.
        _require_small(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        members = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        for sheet in reader.wb.worksheets:
            sheet.reset_dimensions()  # Many programs state a wrong size.
            # openpyxl tells which cells are merged only if it holds all cells in memory.
            merged = re.findall(
                rb"mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)", reader.archive.read(members[sheet.title])
            )
            yield _unmerged(sheet, [reference.decode() for reference in merged])


def _unmerged(sheet: Any, merged: list[str]) -> Iterator[Row]:
    """A worksheet's rows, in which every cell of a merged range has the range's value."""
    starting = defaultdict(list)
    for left, top, right, bottom in map(range_boundaries, merged):
        starting[top].append((range(left - 1, min(right, MOST_COLUMNS)), bottom))
    spread: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = dict(enumerate(map(_as_shown, row[:MOST_COLUMNS])))
        for columns, bottom in starting.get(number, ()):
            spread |= dict.fromkeys(columns, (cells.get(columns.start, ""), bottom))
        cells |= {column: value for column, (value, bottom) in spread.items() if number <= bottom}
        yield Row(number, [cells.get(column, "") for column in range(max(cells, default=-1) + 1)])


def _as_shown(cell: Any) -> str:
    """A spreadsheet keeps an id such as 007 as the number 7 with the format 000."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
