"""The wanted columns of a sheet, wherever its header is."""

import itertools
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.training.cohort.tables import Row, is_workbook, tables_in
from napari_wsi_trust.wording import canonical

MOST_ROWS = 200_000
HEADER_SEARCH_ROWS = 50
# What R, pandas, spreadsheets and registries such as the GDC write into a cell that has no value.
NO_VALUE = re.compile(
    r"""[\[<(']?(
        -+ | [?.\u2013\u2014] | n/?a | n\.a\.? | nan | null | \\n | \#n/a | \#[a-z/0]+[!?] | unknown | missing | pending
        | discrepancy | not[ _](available|applicable|reported|evaluated|known|recorded|stated|allowed\ to\ collect)
    )[\]>)]?""",
    re.IGNORECASE | re.VERBOSE,
)

#: For each column that is wanted, the headings that it may have, best first.
Headings = Mapping[str, Sequence[str]]


def read_rows(path: Path, headings: Headings, required: Sequence[str]) -> dict[int, dict[str, str]]:
    """The wanted columns of each row, by row number.

    The header is the first row that has all `required`. A cell that only marks a missing value is empty.
    """
    found = []
    missing = list(required)
    try:
        for table in tables_in(path):
            for row in itertools.islice(table, HEADER_SEARCH_ROWS):
                header = list(map(canonical, row.cells))
                lacks = [column for column in required if not set(headings[column]) & set(header)]
                missing = min(missing, lacks, key=len)
                if not lacks:
                    found.append(_rows_below(table, header, headings, path))
                    break
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise TrustError(f"{path.name} is not a whole workbook; save it again as xlsx or CSV UTF-8.") from error
    if not found:
        hint = "give the task with --task" if missing[0] == "task" else f"name yours with --column {missing[0]}=HEADING"
        raise TrustError(f"{path.name} has no column {headings[missing[0]][0]!r}; add it, or {hint}.")
    if is_workbook(path) and sum(map(bool, found)) > 1:
        raise TrustError(f"{path.name} has several worksheets with these columns; save the right one on its own.")
    return max(found, key=len)


def _rows_below(table: Iterable[Row], header: list[str], headings: Headings, path: Path) -> dict[int, dict[str, str]]:
    chosen = {column: next((name for name in names if name in header), None) for column, names in headings.items()}
    if repeated := [name for name in chosen.values() if name and header.count(name) > 1]:
        raise TrustError(f"{path.name} has the column {repeated[0]!r} twice; remove or rename one.")
    rows = {}
    for number, cells, has_stray_quote in table:
        if has_stray_quote:
            raise TrustError(f'Row {number} of {path.name} opens a quote (") that it does not close; remove the quote.')
        if not is_workbook(path) and any(cell.strip() for cell in cells[len(header) :]):
            raise TrustError(f"Row {number} of {path.name} has more cells than the header; quote cells with commas.")
        named = dict(zip(header, cells, strict=False))
        row = {column: named.get(name, "").strip() if name else "" for column, name in chosen.items()}
        if any(row.values()) and [canonical(cell) for cell in row.values()] != [name or "" for name in chosen.values()]:
            rows[number] = {column: "" if NO_VALUE.fullmatch(cell) else cell for column, cell in row.items()}
        if len(rows) > MOST_ROWS:
            raise TrustError(f"{path.name} has over {MOST_ROWS:,} rows; use a part of them.")
    return rows
