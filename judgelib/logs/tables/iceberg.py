"""Listing an Iceberg table."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from judgelib.errors import InputError, JudgelibError, cause_of
from judgelib.logs.survey import Bounds
from judgelib.logs.tables.columns import Column
from judgelib.logs.tables.iceberg_deletes import Deletes
from judgelib.logs.tables.iceberg_manifests import DATA, Entry, live_entries
from judgelib.logs.tables.iceberg_metadata import Metadata, read_metadata
from judgelib.logs.tables.snapshot import DataFile, Place, Snapshot, place_of, unsupported
from judgelib.store.bucket import Bucket

_FORMAT_VERSION = 3
_PARTS = {"list": ["element"], "map": ["key", "value"]}
# The types that manifests hold as whole numbers.
_NUMBERED = {
    "int": pa.int64(),
    "long": pa.int64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
}
_TYPES = _NUMBERED | {"time": pa.time64("us")}


def snapshot(location: str, time_column: str) -> Snapshot:
    with _reading(location):
        root, metadata = read_metadata(location)
        if metadata["format-version"] > _FORMAT_VERSION:
            raise unsupported(location, f"Iceberg format version {metadata['format-version']}")
        schemas = {schema["schema-id"]: schema for schema in metadata.get("schemas", ())}
        schema = schemas.get(metadata.get("current-schema-id")) or metadata["schema"]
        mapping = metadata.get("properties", {}).get("schema.name-mapping.default", "[]")
        columns = _columns(schema["fields"], dict(_mapped_names(json.loads(mapping))))
        time = next((column for column in columns if column.name == time_column), None)
        return Snapshot(location, columns, list(_data_files(root, metadata, columns, time)))


def _data_files(
    root: Bucket, metadata: Metadata, columns: tuple[Column, ...], time: Column | None
) -> Iterator[DataFile]:
    snapshots = {own["snapshot-id"]: own for own in metadata.get("snapshots") or ()}
    if metadata.get("current-snapshot-id") in (None, -1):
        return
    manifest_list = snapshots[metadata["current-snapshot-id"]]["manifest-list"]
    place = _places(root, metadata["location"].rstrip("/"), manifest_list)
    entries = list(live_entries(manifest_list, place))
    deletes = Deletes(root.root, (entry for entry in entries if entry.content != DATA), place)
    specs = {own["spec-id"]: own["fields"] for own in metadata.get("partition-specs", ())}
    by_id = {column.id: column for column in columns}
    for entry in (entry for entry in entries if entry.content == DATA):
        if (form := entry.file["file_format"].upper()) != "PARQUET":
            raise unsupported(root.root, f"data files in {form}", "Rewrite them as Parquet")
        spec = specs[entry.spec] if specs else metadata["partition-spec"]
        partition = {
            column.name: pa.scalar(value, _TYPES.get(column.type))
            for field, value in zip(spec, entry.partition, strict=True)
            if field["transform"] == "identity" and (column := by_id.get(field["source-id"]))
        }
        written = entry.sequence
        if metadata["format-version"] == 1:  # which has no sequence numbers
            written = snapshots.get(entry.snapshot, {}).get("timestamp-ms", 0)
        own = sorted(
            (e.file["file_path"], e.file.get("content_offset") or 0) for e in deletes.of(entry)
        )
        yield DataFile(
            place(entry.file["file_path"]),
            entry.file["file_size_in_bytes"],
            written,
            partition,
            times=_times(entry, time, partition) if time else None,
            deletes=own,
            deleted_rows=partial(_deleted_rows, root, deletes, entry) if own else None,
        )


def _deleted_rows(root: Bucket, deletes: Deletes, entry: Entry) -> NDArray[np.int64]:
    with _reading(root.root):
        return deletes.rows(entry)


def _places(root: Bucket, written_at: str, manifest_list: str) -> Callable[[str], Place]:
    """Iceberg's paths are absolute. A table that was copied or moved is read where it now is."""
    inside = f"{written_at}/" if manifest_list.startswith(f"{written_at}/metadata/") else ""
    return lambda path: place_of(root, path.removeprefix(inside))


def _times(entry: Entry, time: Column, partition: dict[str, pa.Scalar]) -> Bounds | None:
    if time.name in partition:
        return Bounds.of(partition[time.name], partition[time.name])
    low, high = ((entry.file.get(e) or {}).get(time.id) for e in ("lower_bounds", "upper_bounds"))
    if low is None or high is None:
        return None
    if time.type == "string":
        return Bounds(low.decode(), high.decode(), str)
    if time.type not in _NUMBERED or (time.type.startswith("timestamp") and len(low) < 8):
        return None  # the second was a date when the file was written
    numbers = (int.from_bytes(end, "little", signed=True) for end in (low, high))
    return Bounds.of(*(pa.scalar(number, _NUMBERED[time.type]) for number in numbers))


def _columns(fields: list[dict[str, Any]], names: dict[int, list[str]]) -> tuple[Column, ...]:
    def column(field: dict[str, Any]) -> Column:
        found = _column(field["name"], field["type"], names)
        if (default := field.get("initial-default")) is not None and not found.parts:
            value = pa.scalar(default)
            found = found._replace(default=value.cast(_NUMBERED.get(found.type, value.type)))
        return found._replace(id=field["id"], stored_as=tuple(names.get(field["id"], ())))

    return tuple(map(column, fields))


def _column(name: str, kind: Any, names: dict[int, list[str]]) -> Column:
    if isinstance(kind, str):
        return Column(name, kind, is_instant=kind.startswith("timestamptz"))
    parts = tuple(_column(key, kind[key], names) for key in _PARTS.get(kind["type"], ()))
    return Column(name, kind["type"], parts=parts or _columns(kind["fields"], names))


def _mapped_names(mapping: list[dict[str, Any]]) -> Iterator[tuple[Any, list[str]]]:
    """Each field id's names in files that were added to the table without ids."""
    for field in mapping:
        yield field.get("field-id"), field["names"]
        yield from _mapped_names(field.get("fields") or [])


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except JudgelibError:
        raise
    except (OSError, EOFError, LookupError, TypeError, ValueError, zlib.error) as error:
        cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise InputError(f"Cannot read the Iceberg table {location}: {cause}.") from None
