"""How records and tables are kept. Every stored file carries the format version."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.errors import InputError, Stopped, cause_of
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.parquet_pages import PagedFile

log = logging.getLogger(__name__)

FORMAT = 4
_FORMAT_KEY = b"judgelib.format"
_MISSHAPEN = (AttributeError, KeyError, TypeError, ValueError)  # a migration met a damaged record


class DamagedFile(InputError):
    """A stored file cannot be decoded."""


class _Stamp(msgspec.Struct):
    format: int


class Migration(NamedTuple):
    """One step from a format to the next. It is applied on reading: stored files never change."""

    format: int  # that it starts from
    paths: str  # a glob, whose * matches / too
    change: Callable[[Any, str], Any]  # takes a dict or a table, and its path; gives the new one


def rename(field: str, to: str) -> Callable[[Any, str], Any]:
    """The change that renames a record's field. A nested one is given as `outer.inner`."""
    *outer, name = field.split(".")

    def change(record: Any, _path: str) -> Any:
        holder = reduce(getitem, outer, record)
        holder[to] = holder.pop(name)
        return record

    return change


def _counts_from_1(counts: dict[str, Any], _path: str) -> dict[str, Any]:
    return counts | dict.fromkeys(["listed_at", "bought_until"], time_of(counts["name"]))


def _publication_from_1(record: dict[str, Any], path: str) -> dict[str, Any]:
    record["basis"]["tally"] = _counts_from_1(record["basis"]["tally"], path)
    return record | {"as_of": record["computed_at"], "estimator_version": 1}


def _replies_from_1(replies: pa.Table, path: str) -> pa.Table:
    written = pa.scalar(time_of(path), pa.timestamp("us", "UTC"))
    return replies.append_column("bought_at", pa.repeat(written, replies.num_rows))


def _publication_from_3(record: dict[str, Any], _path: str) -> dict[str, Any]:
    """An audit stood alone in its day's overall row, and test labels in every other."""
    basis, none = record["basis"], [0, 0, 0, 0]
    if test := basis["test"]:
        audit, source = basis["audit"], basis["counted"]["counts"][0][6:8]
        overall = [none, audit, source] if audit else [test["overall"]]
        segments = [[dimension, name, [own]] for dimension, name, own in test["segments"]]
        test["readings"] = [{"overall": overall, "segments": segments, "is_source": bool(audit)}]
        test["used"] = {"drawn": sum(audit or none), "imported": sum(test["overall"])}
    return record


def _journal_from_3(file: dict[str, Any], _path: str) -> dict[str, Any]:
    for change in file["changes"]:
        change["audit_samples"] = change.pop("draws", [])
    return file


# Applied in this order. A new field whose default is right for old files needs no entry.
MIGRATIONS = [
    Migration(1, "tallies/*.json", _counts_from_1),
    Migration(1, "publications/*.json", _publication_from_1),
    Migration(1, "cache/*.parquet", _replies_from_1),
    Migration(2, "publications/*.json", rename("basis.tally", "counted")),
    Migration(3, "publications/*.json", _publication_from_3),
    Migration(3, "labels/journal/*.json", _journal_from_3),
]


def hashed_fields(record: Any, names: str, **added: Any) -> dict[str, Any]:
    """The fields that go into a stored hash. Released `names` must never change.

    A later field goes in `added`, with its default. At that value it leaves the hash as it was.
    """
    changed = [name for name, default in added.items() if getattr(record, name) != default]
    return {name: getattr(record, name) for name in [*names.split(), *changed]}


def digest(value: Any) -> str:
    """Sixteen hex digits that depend on a value's content alone, not on the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def unique_name() -> str:
    """A name that sorts by time and that no other writer will take."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{os.urandom(4).hex()}"


def time_of(path: str) -> datetime:
    """When the `unique_name` that begins a file's name was made."""
    stamp = path.rpartition("/")[2].partition("-")[0]
    return datetime.strptime(f"{stamp}Z", "%Y%m%dT%H%M%S%f%z")


def write_record(store: Bucket, path: str, record: Any) -> None:
    """Store a dataclass or a dict as JSON."""
    store.put(path, msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(record)))


def read_record[T](store: Bucket, path: str, kind: type[T]) -> T | None:
    """The record in today's format; None if there is none."""
    try:
        content = store.get(path)
    except FileNotFoundError:
        return None
    try:
        for step in _migrations(store, path, msgspec.json.decode(content, type=_Stamp).format):
            content = msgspec.json.encode(step.change(msgspec.json.decode(content), path))
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, *_MISSHAPEN) as error:
        raise DamagedFile(f"{store.locate(path)} is damaged ({error}). Restore it.") from None


def read_if_sound[T](store: Bucket, path: str, kind: type[T]) -> T | None:
    """For a record that can be made again, or done without. A damaged one counts as missing."""
    try:
        return read_record(store, path, kind)
    except DamagedFile:
        log.warning("%s is damaged, and is passed over.", store.locate(path))
        return None


@contextmanager
def table_writer(store: Bucket, path: str, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Write a table in parts. It appears in the store, whole, only if the block ends well."""
    with store.scratch() as scratch:
        with pq.ParquetWriter(
            scratch,
            schema.with_metadata((schema.metadata or {}) | {_FORMAT_KEY: str(FORMAT)}),
            compression="zstd",
            use_dictionary=False,
            write_page_checksum=True,
        ) as writer:
            yield writer
        store.put(path, scratch)


def write_table(store: Bucket, path: str, table: pa.Table) -> None:
    with table_writer(store, path, table.schema) as writer:
        writer.write_table(table)


@contextmanager
def open_table(store: Bucket, file: Entry | str) -> Iterator[PagedFile]:
    """Open a table, in today's format. One that is migrated, or has no size, is fetched whole."""
    path, size = (file, 0) if isinstance(file, str) else (file.path, file.size)
    try:
        with PagedFile(store.open(path, size), page_checksum_verification=True) as parquet:
            stamp = (parquet.schema_arrow.metadata or {}).get(_FORMAT_KEY, b"")
            if not stamp.isdigit():
                raise pa.ArrowInvalid("it has no format version")
            if steps := _migrations(store, path, int(stamp)):
                table, migrated = parquet.read(), pa.BufferOutputStream()
                for step in steps:
                    table = step.change(table, path)
                pq.write_table(table, migrated, compression="none", use_dictionary=False)
            yield PagedFile(migrated.getvalue()) if steps else parquet
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = cause_of(error)
        if getattr(error, "errno", None):  # the system failed, and the file may be sound
            raise Stopped(f"Cannot read {store.locate(path)}: {cause}.") from None
        raise DamagedFile(f"{store.locate(path)} is damaged ({cause}).") from None


def read_table(store: Bucket, file: Entry | str, columns: Sequence[str] | None = None) -> pa.Table:
    with open_table(store, file) as parquet:
        return parquet.read(columns)


def _migrations(store: Bucket, path: str, found: int) -> list[Migration]:
    if found > FORMAT:
        raise InputError(
            f"{store.locate(path)} has format {found}, and this judgelib reads up to {FORMAT}. "
            "Upgrade judgelib."
        )
    return [step for step in MIGRATIONS if step.format >= found and fnmatchcase(path, step.paths)]
