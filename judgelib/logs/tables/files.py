"""A table's data file, read by our own Parquet reader: today's columns, and no deleted row."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from judgelib.logs.arrow_types import simplify
from judgelib.logs.fields import outer_names
from judgelib.logs.files import (
    BatchReader,
    DiskState,
    LogFile,
    changed,
    open_log,
    pick_columns,
    read_batches,
)
from judgelib.logs.source import Fragment
from judgelib.logs.survey import Footer, row_groups
from judgelib.logs.tables.columns import (
    Column,
    conform_all,
    dotted_names,
    names_in_file,
    paths_in_file,
)
from judgelib.logs.tables.snapshot import DataFile, Snapshot, unsupported
from judgelib.store.bucket import Entry
from judgelib.store.day_counts import Source
from judgelib.store.formats import digest

_UNDATED = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, eq=False)
class TableFile:
    """A SourceFile. Its fragments count only the rows that are left."""

    stored: LogFile
    version: Source
    columns: tuple[Column, ...]  # with its partition values as their defaults
    names_in_file: dict[str, str]
    kept: dict[int, bytes]  # where a file has deletes, a compressed mask for each row group

    @property
    def location(self) -> str:
        return self.stored.location

    @property
    def reads_at_once(self) -> int:
        return self.stored.reads_at_once

    def read(
        self,
        fragments: Sequence[Fragment],
        columns: Sequence[str] | None,
        read_batches: BatchReader = read_batches,
    ) -> Iterator[pa.Table]:
        names = columns or [column.name for column in self.columns]
        holders = {holder for name in names for holder in (name, *outer_names(name))}
        wanted = [column for column in self.columns if column.name in holders]
        own = {name: stored for name, stored in self.names_in_file.items() if name in holders}
        masks = b"".join(zlib.decompress(self.kept[f.index]) for f in fragments if self.kept)
        is_kept, done = np.frombuffer(masks, np.bool_), 0
        with open_log(self.stored) as (parquet, check_version):
            rows = len(is_kept) or sum(fragment.rows for fragment in fragments)
            paths = paths_in_file(wanted, parquet.schema_arrow, names)
            for batch in read_batches(parquet, fragments, paths, rows):
                check_version()
                stored = {name: simplify(batch[as_stored]) for name, as_stored in own.items()}
                table = pick_columns(conform_all(wanted, stored, len(batch)), len(batch), names, {})
                if self.kept:
                    table = table.filter(is_kept[done : (done := done + len(batch))])
                if table:
                    yield table


def by_version(snapshot: Snapshot) -> dict[Source, DataFile]:
    """A file never changes, but its deletes do, and so may the names of its columns."""

    def plain(column: Column) -> list[object]:
        return [column.name, column.type, column.id, column.stored_as, *map(plain, column.parts)]

    schema = digest(list(map(plain, snapshot.columns)))
    return {Source(f.place.name, f.size, digest([schema, f.deletes])): f for f in snapshot.files}


def table_footers(
    snapshot: Snapshot, version: Source, file: DataFile, time_column: str
) -> list[Footer]:
    """The file's row groups that have rows left."""
    stored, kept = _as_log_file(file), dict[int, bytes]()
    columns = tuple(
        column._replace(default=file.partition.get(column.name, column.default))
        for column in snapshot.columns
        if not column.has_variant()
    )
    with open_log(stored) as (parquet, _):
        metadata, names = parquet.metadata, names_in_file(columns, parquet.schema_arrow)
    if not names:
        raise unsupported(snapshot.location, f"a file without field ids, {stored.location}")
    source = TableFile(stored, version, columns, names, kept)
    is_instant = any(column.is_instant for column in columns if column.name == time_column)
    masks = _masks(file, [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)])
    footers = []
    for group, times in row_groups(
        stored, metadata, tuple(dotted_names(columns)), names.get(time_column, "")
    ):
        fragment = replace(group, file=source, written=file.written)
        if masks:
            fragment.rows = int(masks[group.index].sum())
            kept[group.index] = zlib.compress(masks[group.index].tobytes(), 1)
        if not times or (is_instant and not getattr(times.kind, "time_zone", None)):
            times = file.times
        footers.append(Footer(fragment, times))
    return [footer for footer in footers if footer.fragment.rows]


def _masks(file: DataFile, sizes: list[int]) -> list[NDArray[np.bool_]]:
    if not file.deleted_rows:
        return []
    is_kept, deleted = np.ones(sum(sizes), np.bool_), file.deleted_rows()
    is_kept[deleted[(deleted >= 0) & (deleted < len(is_kept))]] = False
    return np.split(is_kept, list(accumulate(sizes[:-1])))


def _as_log_file(file: DataFile) -> LogFile:
    """With no request to an object store, where its size is check enough."""
    bucket, path, _ = file.place
    try:
        state = DiskState.of(Path(file.place.location).stat()) if bucket.is_local else None
    except FileNotFoundError:
        raise changed(file.place.location) from None
    return LogFile(bucket, Entry(path, file.size, _UNDATED, _UNDATED.isoformat()), state)
