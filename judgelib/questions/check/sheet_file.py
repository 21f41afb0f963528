"""A table as people save it, read as a file of the logs is."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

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


def sheet_fragments(path: str, wanted: Collection[str]) -> list[Fragment]:
    """A header that spells a wanted column otherwise gets that column's name."""
    sheet = read_sheet(Path(path), wanted)
    refuse_rows(sheet, short_rows(sheet))
    names = {sheet.find(name): name for name in wanted}
    columns = {names.get(header, header): sheet.column(header) for header in sheet.headers}
    if len(columns) == 1:  # There a blank line is an empty output, which must not vanish.
        [(name, cells)] = columns.items()
        filled = dict(zip(sheet.numbers, cells, strict=True))
        columns[name] = list(map(filled.get, range(min(filled), max(filled) + 1)))
    table = pa.table({name: pa.array(cells, pa.large_string()) for name, cells in columns.items()})
    file, width = SheetFile(path, table), 1 + table.nbytes // len(table)
    return [
        Fragment(file, tuple(columns), index, min(_FRAGMENT_ROWS, len(table) - start), width)
        for index, start in enumerate(range(0, len(table), _FRAGMENT_ROWS))
    ]
