"""One version of a log file: the one that was listed. No other is ever read in its place."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.config.logs import Logs
from judgelib.errors import InputError, LogsChanged, cause_of
from judgelib.logs.arrow_types import simplify
from judgelib.logs.fields import columns_to_read, find_column
from judgelib.logs.kinds import GZIP, JSON, PARQUET, START_BYTES, Kind, kind_of
from judgelib.logs.partitions import folder_day, hive_values
from judgelib.logs.reading import BATCH_BYTES
from judgelib.logs.source import Fragment
from judgelib.store.bucket import Bucket, Entry, OtherVersion
from judgelib.store.day_counts import Source
from judgelib.store.parquet_pages import Rows, among, large_columns, read_by_page

_BUFFER_BYTES = 4 << 20
_BATCH_ROWS = 8192  # a footer understates the size of text that is dictionary-encoded
_HOST = platform.node()


class DiskState(NamedTuple):
    """What changes when a local file is replaced or written to."""

    size: int
    modified_ns: int
    inode: int
    changed_ns: int  # a copy can preserve the time of modification, but not this
    host: str

    @classmethod
    def of(cls, stat: os.stat_result) -> Self:
        return cls(stat.st_size, stat.st_mtime_ns, stat.st_ino, stat.st_ctime_ns, _HOST)

    def matches(self, stat: os.stat_result) -> bool:
        # Another machine's mount of the same folder may have inodes of its own.
        is_same_inode = self.inode == stat.st_ino and self.changed_ns == stat.st_ctime_ns
        is_alike = self.size == stat.st_size and self.modified_ns == stat.st_mtime_ns
        return is_alike and (is_same_inode or self.host != _HOST)


@dataclass(frozen=True)
class LogFile:
    """A file as it was when it was listed."""

    bucket: Bucket
    entry: Entry
    state: DiskState | None = None  # of a local file

    @property
    def location(self) -> str:
        return self.bucket.locate(self.entry.path)

    @property
    def version(self) -> Source:
        return Source(self.entry.path, self.entry.size, self.entry.tag)

    @property
    def reads_at_once(self) -> int:
        return self.bucket.reads_at_once

    @property
    def folder_values(self) -> dict[str, str | None]:
        """The `key=value` folders above the file, which act as columns."""
        return hive_values(self.location.rpartition("/")[0])

    def folder_day(self, logs: Logs) -> date | None:
        return folder_day(self.folder_values, logs)

    def may_be_parquet(self) -> bool:
        """By its name or else by its first bytes."""
        return is_named_parquet(self.entry.path) or self.kind() == PARQUET

    def kind(self) -> Kind | None:
        with reading(self):
            return _kind(self)

    def is_in_place(self, *, or_longer: bool = False) -> bool:
        """Whether a local file is still the one that was listed or, if allowed, that and more."""
        if not self.state:
            return True  # an object store checks every request itself
        with suppress(OSError):
            now = Path(self.location).stat()
            has_grown = now.st_ino == self.state.inode and now.st_size > self.state.size
            return self.state.matches(now) or (or_longer and has_grown)
        return False

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        from_folders = self.folder_values
        with open_log(self) as log:
            schema = log.parquet.schema_arrow
            names = columns or list(dict.fromkeys([*schema.names, *from_folders]))
            columns = columns and columns_to_read(columns, schema)
            for batch in log.batches(fragments, columns, sum(f.rows for f in fragments)):
                stored = dict(zip(batch.column_names, map(simplify, batch.columns), strict=True))
                yield pick_columns(stored, batch.num_rows, names, from_folders)


class OpenLog(NamedTuple):
    """A Parquet file of the logs, and the bytes that it is read from."""

    file: LogFile
    parquet: pq.ParquetFile
    source: Any

    def check_version(self) -> None:
        """An object store checks every request itself."""
        if self.file.state and not self.file.state.matches(os.fstat(self.source.fileno())):
            raise OtherVersion

    def batches(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None, rows: int
    ) -> Iterator[pa.RecordBatch]:
        """Some row groups, in which so many `rows` are stored."""
        batches = chain.from_iterable(
            self._few(own, own.only, columns) for own in fragments if own.only is not None
        )
        for batch in self._all(fragments, columns, rows) if fragments[0].only is None else batches:
            self.check_version()  # after the read, since a file may be rewritten in place
            yield batch

    def _all(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None, rows: int
    ) -> Iterator[pa.RecordBatch]:
        parquet, row_groups = self.parquet, [fragment.index for fragment in fragments]
        size = max(1, min(_BATCH_ROWS, BATCH_BYTES // max(f.bytes_per_row for f in fragments)))
        if rows <= size and columns != []:  # half the cost, for tiny files
            batches = parquet.read_row_groups(row_groups, columns, use_threads=False).to_batches()
        else:
            batches = parquet.iter_batches(size, row_groups, columns, use_threads=False)
        return filter(len, batches)

    def _few(
        self, fragment: Fragment, rows: Rows, columns: Sequence[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """Large columns are read by the page, and the others up to the last of the rows."""
        schema, place = self.parquet.schema_arrow, (self.parquet, fragment.index)
        names = schema.names if columns is None else columns
        large = {n: at for n, at in large_columns(*place, self.source).items() if n in names}
        others, first = [name for name in names if name not in large], 0
        pieces: dict[str, list[pa.Array]] = {}
        for batch in self._all([fragment], others, fragment.rows) if others or not large else ():
            if len(own := among(rows, first, len(batch))):
                for name, column in dict(zip(batch.schema.names, batch.columns, strict=True)).items():
                    pieces.setdefault(name, []).append(simplify(column).take(own))
            if (first := first + len(batch)) > rows[-1]:
                break
        for name, number in large.items():
            kind = simplify(pa.nulls(0, schema.field(name).type)).type
            pages = read_by_page(rows, *place, self.source, number)
            pieces[name] = [simplify(own).cast(kind, safe=False) for own in pages]
        blank = {"": [pa.nulls(len(rows))]}  # a table of no columns has no rows
        table = pa.table({name: pa.chunked_array(own) for name, own in (pieces or blank).items()})
        yield from table.combine_chunks().to_batches()


def is_named_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".parq", ".pq"))


def is_named_json(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))


def changed(location: str) -> LogsChanged:
    return LogsChanged(
        f"{location} changed or vanished while the logs were being read. What was paid for is "
        "kept: run again."
    )


@contextmanager
def open_log(file: LogFile) -> Iterator[OpenLog]:
    with (
        reading(file),
        open_bytes(file) as source,
        pq.ParquetFile(
            source,
            # Without a buffer, a whole column chunk is read at once.
            buffer_size=_BUFFER_BYTES if file.entry.size > _BUFFER_BYTES else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",  # nanoseconds overflow after 2262
            page_checksum_verification=True,
        ) as parquet,
    ):
        log = OpenLog(file, parquet, source)
        log.check_version()
        yield log


def open_bytes(file: LogFile) -> Any:
    if file.state:
        return pa.OSFile(os.open(file.location, os.O_RDONLY))  # quicker than by name
    return file.bucket.open_version(file.entry)


@contextmanager
def reading(
    file: LogFile, form: str = PARQUET.name, faults: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """A file is called damaged only if it is still the one that was listed."""
    try:
        yield
    except OtherVersion:
        raise changed(file.location) from None
    except (pa.ArrowException, OSError, UnicodeError, *faults) as error:
        if file.state and file.state.host != _HOST and not Path(file.bucket.root).exists():
            raise InputError(
                f"{_HOST} has no folder {file.bucket.root}. Every node must reach the logs."
            ) from None
        if not file.is_in_place():
            raise changed(file.location) from None
        raise InputError(
            f"Cannot read {file.location} as {form}: {_fault(file, form, error)}."
        ) from None


def _kind(file: LogFile) -> Kind | None:
    length = min(START_BYTES, file.entry.size)
    if not file.state:
        return kind_of(file.entry.path, file.bucket.get_version(file.entry, 0, length))
    with open_bytes(file) as source:
        start = source.read(length)
    if len(start) < length:
        raise OtherVersion
    return kind_of(file.entry.path, start)


def _fault(file: LogFile, form: str, error: Exception) -> str:
    with suppress(OSError, OtherVersion):
        expected = [PARQUET] if form == PARQUET.name else [JSON, GZIP]
        if (kind := _kind(file)) and kind not in expected:
            return f"it is {kind.name}. {kind.fix}"
    return f"{cause_of(error)}. Repair it or move it away"


def pick_columns(
    stored: dict[str, pa.Array], rows: int, names: Sequence[str], folder_values: dict[str, Any]
) -> pa.Table:
    def column(name: str) -> pa.Array:
        found = find_column(stored, name)
        if found is None:
            return pa.repeat(pa.scalar(folder_values.get(name), pa.string()), rows)
        return found

    return pa.Table.from_arrays(list(map(column, names)), names)
