"""One version of a log file: the one that was listed. No other is ever read in its place."""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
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
from judgelib.store.parquet_pages import PagedFile

_BUFFER_BYTES = 4 << 20
_BATCH_ROWS = 8192  # a footer understates the size of text that is dictionary-encoded
_HOST = platform.node()


def read_batches(
    parquet: pq.ParquetFile, fragments: Sequence[Fragment], columns: Sequence[str] | None, rows: int
) -> Iterator[pa.RecordBatch]:
    """Some row groups, in which so many `rows` are stored."""
    row_groups = [fragment.index for fragment in fragments]
    size = max(1, min(_BATCH_ROWS, BATCH_BYTES // max(f.bytes_per_row for f in fragments)))
    if rows <= size and columns != []:  # half the cost, for tiny files
        batches = parquet.read_row_groups(row_groups, columns, use_threads=False).to_batches()
    else:
        batches = parquet.iter_batches(size, row_groups, columns, use_threads=False)
    return filter(len, batches)


type BatchReader = Callable[
    [PagedFile, Sequence[Fragment], Sequence[str] | None, int], Iterator[pa.RecordBatch]
]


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
        self,
        fragments: Sequence[Fragment],
        columns: Sequence[str] | None,
        read_batches: BatchReader = read_batches,
    ) -> Iterator[pa.Table]:
        from_folders = self.folder_values
        with open_log(self) as (parquet, check_version):
            names = columns or list(dict.fromkeys([*parquet.schema_arrow.names, *from_folders]))
            columns = columns and columns_to_read(columns, parquet.schema_arrow)
            for batch in read_batches(parquet, fragments, columns, sum(f.rows for f in fragments)):
                check_version()  # after the read, since a file may be rewritten in place
                stored = dict(zip(batch.column_names, map(simplify, batch.columns), strict=True))
                yield pick_columns(stored, batch.num_rows, names, from_folders)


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
def open_log(file: LogFile) -> Iterator[tuple[PagedFile, Callable[[], None]]]:
    """The file, and a check to call between reading rows and using them."""
    with reading(file), open_bytes(file) as source:

        def check_version() -> None:
            # An object store checks every request itself.
            if file.state and not file.state.matches(os.fstat(source.fileno())):
                raise OtherVersion

        with PagedFile(
            source,
            # Without a buffer, a whole column chunk is read at once.
            buffer_size=_BUFFER_BYTES if file.entry.size > _BUFFER_BYTES else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",  # nanoseconds overflow after 2262
            page_checksum_verification=True,
        ) as parquet:
            check_version()
            yield parquet, check_version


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
