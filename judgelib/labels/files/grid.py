"""A table's headers, rows and cells, whatever kind of file they came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from judgelib.cells.values import is_text, plain_values
from judgelib.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30
MAX_ROWS = 2_000_000
_FENCE = "```"
Grid = Iterable[tuple[int, Sequence[Any]]]


class Row(NamedTuple):
    """A row of a sheet, with the number that an editor shows for it."""

    number: int
    cells: dict[str, Any]  # by header


@dataclass(frozen=True)
class Sheet:
    """A table from any kind of file, whose columns are converted when they are read."""

    path: Path
    headers: list[str]
    numbers: Sequence[int]  # of the rows, as a spreadsheet or an editor shows them
    read_column: Callable[[str], list[Any]]
    places: Sequence[str] = ()  # the headers in their places, blank ones too
    widths: Sequence[int] = ()  # how many cells each row had, where that can vary
    blanks: Sequence[tuple[int, int]] = ()  # the number and width of each row with no text

    def column(self, header: str) -> list[Any]:
        """Plain values. A blank cell is None."""
        return list(map(as_cell, self.read_column(header)))

    @cached_property
    def rows(self) -> list[Row]:
        cells = zip(self.numbers, *map(self.column, self.headers), strict=True)
        return [Row(number, dict(zip(self.headers, row, strict=True))) for number, *row in cells]

    def find(self, *names: str) -> str | None:
        """The header that spells the first of these names that the sheet has."""
        for name in names:
            if name in self.headers:
                return name
            for header in self.headers:
                if header_key(header) == header_key(name):
                    return header
        return None


def header_key(header: object) -> str:
    """What is left of a header without letter case, spaces, underscores and hyphens."""
    return re.sub(
        r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", str(header))
    ).casefold()


def from_records(path: Path, records: Iterable[tuple[int, dict[str, Any]]]) -> Sheet:
    """A sheet from numbered objects, whose keys may differ, also in spelling."""
    headers: dict[str, str] = {}
    spellings: dict[str, str] = {}
    rows = []
    for number, record in records:
        cells = {}
        for key, value in record.items():
            if key not in headers:
                headers[key] = spellings.setdefault(header_key(key), key.strip())
            cells[key if headers[key] in cells else headers[key]] = value
        if cells:
            rows.append(Row(number, cells))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    numbers = [row.number for row in rows]
    return Sheet(path, names, numbers, lambda header: [row.cells.get(header) for row in rows])


def from_table(path: Path, table: pa.Table) -> Sheet:
    names, is_kept = table.column_names, np.ones(table.num_rows, bool)
    # Only a row with an odd first cell can be blank or a header, so the rest stay in Arrow.
    for first in table.columns[:1]:
        if is_text(first.type) or pa.types.is_dictionary(first.type):
            is_kept[:] = [_opens_a_row(cell, names) for cell in plain_values(first, names[0])]
        else:
            is_kept[:] = ~first.is_null(nan_is_null=True).to_numpy()
    if len(odd := np.flatnonzero(~is_kept)):
        cells = zip(*map(plain_values, table.take(odd).columns, names, strict=False), strict=True)
        is_kept[odd] = [_is_row(row, names) for row in cells]
        table = table.filter(is_kept)
    numbers = (np.flatnonzero(is_kept) + 1).tolist()
    return _sheet(path, names, numbers, lambda place: plain_values(table[place], names[place]))


def from_grid(path: Path, header_cells: Sequence[Any], grid: Grid) -> Sheet:
    numbers, rows, widths, width = [], [], [], len(header_cells)
    blanks = []
    for number, values in grid:
        given = len(values)
        if given != width or not width or not _opens_a_row(values[0], header_cells):
            if any(as_cell(value) is not None for value in values[width:]):
                raise InputError(
                    f"{path}, row {number}: {given} cells under {width} headers. "
                    "Put quotes around a cell that holds the separator."
                )
            if not _is_row(values, header_cells):
                if all(as_cell(value) is None for value in values):
                    blanks.append((number, given))
                continue
            values = [*values, *[None] * (width - len(values))]
        numbers.append(number)
        rows.append(values)
        widths.append(given)
        if len(rows) > MAX_ROWS:
            break
    check_size(path, rows=len(rows))
    sheet = _sheet(path, header_cells, numbers, lambda place: [row[place] for row in rows])
    return replace(sheet, widths=widths, blanks=blanks)


def _is_row(values: Sequence[Any], header_cells: Sequence[Any]) -> bool:
    """Files that were joined end to end repeat their header, and pasted ones end in a fence."""
    is_filled = any(as_cell(value) is not None for value in values)
    return is_filled and list(values) not in (list(header_cells), [_FENCE])


def _opens_a_row(first: Any, header_cells: Sequence[Any]) -> bool:
    """Whether this first cell alone shows that `_is_row` holds."""
    return as_cell(first) is not None and first != header_cells[0] and first != _FENCE


def _sheet(
    path: Path,
    header_cells: Sequence[Any],
    numbers: Sequence[int],
    read_place: Callable[[int], list[Any]],
) -> Sheet:
    headers = [(cell or "").strip() for cell in header_cells]
    places = {header: place for place, header in enumerate(headers)}
    named = list(filter(None, headers))
    return Sheet(path, named, numbers, lambda h: read_place(places[h]), headers)


def as_cell(value: Any) -> Any:
    return None if isinstance(value, str) and not value.strip() else value


def check_size(path: Path, *, rows: int = 0, unpacked: int = 0) -> None:
    if rows > MAX_ROWS or unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} holds over {MAX_ROWS:,} rows or 1 GB. Split it.")
