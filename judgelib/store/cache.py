"""Paid replies, in immutable Parquet files under `cache/<version>/<partition>/`.

A partition is a day, the labelled items, or the checked files. The names of its files sort by age,
and say which parser's verdicts they hold.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from judgelib.gathering import gather
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.formats import DamagedFile, open_table, unique_name, write_table
from judgelib.threads import map_ahead

log = logging.getLogger(__name__)

GOLD = "gold"
CHECK = "check"  # of all the files that were checked: any of them may be a baseline one day
DRIFT = "drift"  # holds a drift check's fresh replies, until it has its result
ERASED = b""  # in place of a reply that `forget` has erased
FILE_BYTES = 32 << 20  # once decoded; it bounds a reader's memory
VERDICT_FIELDS = [
    ("outcome", pa.string()),
    ("label", pa.string()),
    ("confidence", pa.float64()),
    ("reasoning", pa.string()),
    ("model", pa.string()),
    ("input_tokens", pa.int64()),
    ("output_tokens", pa.int64()),
]
_MOMENT = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    [("key", pa.binary(16)), ("reply", pa.binary()), *VERDICT_FIELDS, ("bought_at", _MOMENT)]
)
_FULL = ".full.parquet"


def day_partition(day: date) -> str:
    return f"dt={day}"


def is_day_partition(partition: str) -> bool:
    return partition.startswith("dt=")


def as_table(records: Sequence[tuple[Any, ...]]) -> pa.Table:
    """Records of key, raw reply and the fields of a verdict."""
    now = pa.repeat(pa.scalar(datetime.now(UTC), _MOMENT), len(records))
    return pa.table([*zip(*records, strict=True), now], schema=SCHEMA)


def successor_path(path: str) -> str:
    """For a file that is to replace this one, and to keep its place in the order."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/{name.partition('-')[0]}-{os.urandom(4).hex()}.{name.partition('.')[2]}"


class Parser(NamedTuple):
    """What made the verdicts that are stored, and how it redoes those of another version."""

    version: int = 0
    reread: Callable[[pa.Table], pa.Table] = lambda table: table


class Cache:
    """The stored replies of one judge version."""

    def __init__(self, store: Bucket, version: str, parser: Parser | None = None) -> None:
        self._store, self._parser = store, parser or Parser()
        self._root = f"cache/{version}"

    def append(self, partition: str, table: pa.Table) -> None:
        table = table.select(SCHEMA.names).cast(SCHEMA)
        # A file of some thousands of replies is not worth writing a second time.
        self._write(f"{self._root}/{partition}/{unique_name()}", table, FILE_BYTES // 16)

    def drop(self, partition: str) -> None:
        self._store.delete([file.path for file in self.files(partition)])

    def partitions(self) -> list[str]:
        return [folder.rpartition("/")[2] for folder in self._store.children(self._root)[0]]

    def files(self, partition: str) -> list[Entry]:
        """Oldest first."""
        files = self._store.files(f"{self._root}/{partition}")
        return [file for file in files if file.path.endswith(".parquet")]

    def read_files(self, files: Sequence[Entry], columns: Sequence[str]) -> Iterator[pa.Table]:
        """A table for each. FileNotFoundError means that another run has merged one of them."""
        ahead = 2 if self._store.is_local else 8
        return map_ahead(partial(self._load, columns), files, min(ahead, len(files)))

    def compact(self, partition: str) -> None:
        """Merge runs of small files, and store again those that an earlier parser wrote.

        Nothing is deleted before its copy is stored.
        """
        for is_finished, run in groupby(self.files(partition), key=self._is_finished):
            files = list(run)
            if is_finished or (len(files) == 1 and self._is_current(files[0])):
                continue
            with suppress(FileNotFoundError):  # another run got there first
                read = zip(files, self.read_files(files, SCHEMA.names), strict=True)
                for group in gather(read, lambda pair: pair[1].nbytes, FILE_BYTES):
                    members, tables = zip(*group, strict=True)
                    # The first file's time keeps the replies in their place in the order.
                    age = members[0].path.rpartition("-")[0]
                    self._write(
                        f"{age}-{os.urandom(4).hex()}", pa.concat_tables(tables), FILE_BYTES
                    )
                    self._store.delete([file.path for file in members])

    def _is_current(self, file: Entry) -> bool:
        return f".p{self._parser.version}." in file.path.rpartition("/")[2]

    def _is_finished(self, file: Entry) -> bool:
        return file.path.endswith(_FULL) and self._is_current(file)

    def _load(self, columns: Sequence[str], file: Entry) -> pa.Table:
        try:
            with open_table(self._store, file) as parquet:
                if self._is_current(file):
                    return parquet.read(columns, use_threads=False)
                table = parquet.read()
        except DamagedFile as error:
            self._store.copy(file.path, f"quarantine/{file.path}")
            self._store.delete([file.path])
            log.warning("%s It is now in quarantine/, and its rows will be judged again.", error)
            return SCHEMA.empty_table().select(columns)
        # An erased reply cannot be read again, and must not be bought again.
        is_erased = pc.equal(table["reply"], ERASED).fill_null(False)
        reread = self._parser.reread(table)
        return pa.table({c: pc.if_else(is_erased, table[c], reread[c]) for c in columns})

    def _write(self, stem: str, table: pa.Table, full_bytes: int) -> None:
        """A full file is never merged again."""
        suffix = _FULL if table.nbytes >= full_bytes else ".parquet"
        if table.num_rows:
            write_table(self._store, f"{stem}.p{self._parser.version}{suffix}", table)
