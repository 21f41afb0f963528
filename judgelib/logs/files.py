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

from judgelib.errors import InputError, LogsChanged, cause_of
from judgelib.logs.arrow_types import simplify
from judgelib.logs.fields import find_column, stored_names
from judgelib.logs.partitions import folder_day, hive_values
from judgelib.logs.reading import BATCH_BYTES
from judgelib.logs.source import Fragment
from judgelib.store.bucket import Bucket, Entry, OtherVersion
from judgelib.store.day_counts import Source

_BUFFER_BYTES = 4 << 20
_BATCH_ROWS = 8192  # a footer understates the size of text that is dictionary-encoded
_MAGIC = b"PAR1", b"PARE"  # the second is encrypted, and is refused when it is opened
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
    """A Parquet file as it was when it was listed."""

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

    def folder_day(self, time_column: str) -> date | None:
        return folder_day(self.folder_values, time_column)

    def may_be_parquet(self) -> bool:
        """By its name or else by its first bytes."""
        if is_named_parquet(self.entry.path):
            return True
        length = min(4, self.entry.size)
        with _reading(self):
            if not self.state:
                return self.bucket.get_version(self.entry, 0, length) in _MAGIC
            with _open(self) as source:
                start = source.read(length)
            if len(start) < length:
                raise OtherVersion
            return start in _MAGIC

    def read(
        self, fragments: Sequence[Fragment], columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        row_groups, from_folders = [fragment.index for fragment in fragments], self.folder_values
        size = max(1, min(_BATCH_ROWS, BATCH_BYTES // max(f.bytes_per_row for f in fragments)))
        with open_log(self) as (parquet, check_version):
            names = columns or list(dict.fromkeys([*parquet.schema_arrow.names, *from_folders]))
            columns = columns and stored_names(columns, parquet.schema_arrow)
            if sum(f.rows for f in fragments) <= size:  # half the cost, for tiny files
                whole = parquet.read_row_groups(row_groups, columns, use_threads=False)
                batches = whole.to_batches()
            else:
                batches = parquet.iter_batches(size, row_groups, columns, use_threads=False)
            for batch in filter(len, batches):
                check_version()  # after the read, since a file may be rewritten in place
                yield _as_table(batch, names, from_folders)


def is_named_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".parq", ".pq"))


def changed(location: str) -> LogsChanged:
    return LogsChanged(
        f"{location} changed or vanished while the logs were being read. What was paid for is "
        "kept: run again."
    )


@contextmanager
def open_log(file: LogFile) -> Iterator[tuple[pq.ParquetFile, Callable[[], None]]]:
    """The file, and a check to call between reading rows and using them."""
    with _reading(file), _open(file) as source:

        def check_version() -> None:
            # An object store checks every request itself.
            if file.state and not file.state.matches(os.fstat(source.fileno())):
                raise OtherVersion

        with pq.ParquetFile(
            source,
            # Without a buffer, a whole column chunk is read at once.
            buffer_size=_BUFFER_BYTES if file.entry.size > _BUFFER_BYTES else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",  # nanoseconds overflow after 2262
            page_checksum_verification=True,
        ) as parquet:
            check_version()
            yield parquet, check_version


def _open(file: LogFile) -> Any:
    if file.state:
        return pa.OSFile(os.open(file.location, os.O_RDONLY))  # quicker than by name
    return file.bucket.open_version(file.entry)


@contextmanager
def _reading(file: LogFile) -> Iterator[None]:
    """A file is called damaged only if it is still the one that was listed."""
    try:
        yield
    except OtherVersion:
        raise changed(file.location) from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if file.state and file.state.host != _HOST and not Path(file.bucket.root).exists():
            raise InputError(
                f"{_HOST} has no folder {file.bucket.root}. Every node must reach the logs."
            ) from None
        if file.state and not _is_in_place(file.location, file.state):
            raise changed(file.location) from None
        raise InputError(
            f"Cannot read {file.location} as Parquet: {cause_of(error)}. Repair it or move it away."
        ) from None


def _is_in_place(location: str, state: DiskState) -> bool:
    with suppress(OSError):
        return state.matches(Path(location).stat())
    return False


def _as_table(
    batch: pa.RecordBatch, names: Sequence[str], folder_values: dict[str, Any]
) -> pa.Table:
    stored = dict(zip(batch.column_names, batch.columns, strict=True))

    def column(name: str) -> pa.Array:
        found = find_column(stored, name)
        if found is None:
            return pa.repeat(pa.scalar(folder_values.get(name), pa.string()), batch.num_rows)
        return simplify(found)

    return pa.Table.from_arrays(list(map(column, names)), names)
