"""A table as people save it, read as a file of the logs is."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from judgelib.labels.files.grid import Sheet
from judgelib.labels.files.sheets import read_sheet
from judgelib.labels.files.uneven_rows import refuse_rows, short_rows
from judgelib.logs.files import pick_columns
from judgelib.logs.source import Fragment
from judgelib.store.day_counts import Source

_FRAGMENT_ROWS = 1024


@dataclass(frozen=True, eq=False)
class SheetFile:
    """A SourceFile in memory, whose every cell is text."""

    location: str
    table: pa.Table
    reads_at_once: int = 1

    @property
    def version(self) -> Source:
        return Source(self.location, self.table.nbytes, "")

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        for fragment in fragments:
            rows = self.table.slice(fragment.index * _FRAGMENT_ROWS, fragment.rows)
            stored = {name: rows[name].combine_chunks() for name in rows.column_names}
            yield pick_columns(stored, fragment.rows, columns or rows.column_names, {})


def is_sheet(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xls"))


def sheet_fragments(path: str, wanted: Collection[str], ids: Collection[str]) -> list[Fragment]:
    """A header that spells a wanted column otherwise gets that column's name."""
    sheet = read_sheet(Path(path), wanted)
    refuse_rows(sheet, short_rows(sheet))
    names = {sheet.find(name): name for name in wanted}
    columns = {names.get(header, header): sheet.column(header) for header in sheet.headers}
    for name in columns.keys() & ids:  # pandas writes 7.0 for 7 once a column has had a null
        if all(re.fullmatch(r"\d+\.0", str(cell)) for cell in filter(None, columns[name])):
            columns[name] = [cell and str(cell).removesuffix(".0") for cell in columns[name]]
    if not sheet.find(*ids) and (empty := _empty_outputs(sheet)):
        numbers = sorted([*sheet.numbers, *empty])
        for name, cells in columns.items():
            columns[name] = list(map(dict(zip(sheet.numbers, cells, strict=True)).get, numbers))
    table = pa.table({name: pa.array(cells, pa.large_string()) for name, cells in columns.items()})
    file, width = SheetFile(path, table), 1 + table.nbytes // len(table)
    return [
        Fragment(file, tuple(columns), index, min(_FRAGMENT_ROWS, len(table) - start), width)
        for index, start in enumerate(range(0, len(table), _FRAGMENT_ROWS))
    ]


def _empty_outputs(sheet: Sheet) -> list[int]:
    """With no ids, a blank row is all that is left of an empty output, and must not vanish."""
    if len(sheet.places) > 1:
        return [number for number, width in sheet.blanks if width > 1]
    # Some writers give a lone null as a bare line. But editors add one at the end.
    is_padded = sheet.blanks[-1:] == [(sheet.numbers[-1] + 1, 0)]
    return [number for number, _ in sheet.blanks[: -1 if is_padded else None]]
