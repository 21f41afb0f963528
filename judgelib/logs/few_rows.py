"""A screenful of rows from large Parquet files, by the page. Nothing that is judged is read so."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from judgelib.logs.arrow_types import simplify
from judgelib.logs.derived import DerivingFile
from judgelib.logs.files import LogFile, read_batches
from judgelib.logs.reading import Positions
from judgelib.logs.source import Fragment, SourceFile, WrappingFile
from judgelib.logs.tables.files import TableFile
from judgelib.store.parquet_pages import PagedFile, RowNumbers, among

_SPARSE = 500  # where one row in so many is wanted, most pages of a file hold none


def narrowed(fragments: Sequence[Fragment], positions: Positions) -> list[Fragment]:
    """Fragments that give the same rows at these sorted positions, and cost less to read."""
    found = []
    for whole in fragments:
        rows = among(positions, whole.first, whole.rows).tolist()
        if len(rows) * _SPARSE <= whole.rows and (file := _by_page(whole.file, whole)):
            found += [replace(whole, file=file, first=whole.first + row, rows=1) for row in rows]
        else:
            found.append(whole)
    return found


def _by_page(file: SourceFile, group: Fragment) -> SourceFile | None:
    if isinstance(file, DerivingFile):
        inner = _by_page(file.file, group)
        return inner and replace(file, file=inner)
    return _RowGroup(file, group) if isinstance(file, LogFile | TableFile) else None


@dataclass(frozen=True, eq=False)
class _RowGroup(WrappingFile):
    """A SourceFile whose fragments are single rows of one row group."""

    file: LogFile | TableFile
    group: Fragment

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        file, rows = self.file, np.array([own.first - self.group.first for own in fragments])
        if isinstance(file, TableFile) and file.kept:  # its pages hold the deleted rows too
            is_kept = np.frombuffer(zlib.decompress(file.kept[self.group.index]), np.bool_)
            file, rows = replace(file, kept={}), np.flatnonzero(is_kept)[rows]
        return file.read([self.group], columns, partial(_read_few, rows))


def _read_few(
    rows: RowNumbers,
    parquet: PagedFile,
    fragments: Sequence[Fragment],
    columns: Sequence[str] | None,
    _: int,
) -> Iterator[pa.RecordBatch]:
    """Large columns are read by the page, and the others up to the last of the rows."""
    [group], schema = fragments, parquet.schema_arrow
    names = schema.names if columns is None else columns
    large = parquet.large_columns(group.index).keys() & names
    others, first = [name for name in names if name not in large], 0
    pieces: dict[str, list[pa.Array]] = {}
    stored_rows = parquet.metadata.row_group(group.index).num_rows
    for batch in read_batches(parquet, fragments, others, stored_rows) if others else ():
        if len(own := among(rows, first, len(batch))):
            for name, column in dict(zip(batch.schema.names, batch.columns, strict=True)).items():
                pieces.setdefault(name, []).append(simplify(column).take(own))
        if (first := first + len(batch)) > rows[-1]:
            break
    for name in large:
        kind = simplify(pa.nulls(0, schema.field(name).type)).type
        pieces[name] = list(parquet.read_by_page(group.index, name, rows, kind))
    blank = {"": [pa.nulls(len(rows))]}  # a table of no columns has no rows
    table = pa.table({name: pa.chunked_array(own) for name, own in (pieces or blank).items()})
    yield from table.combine_chunks().to_batches()
