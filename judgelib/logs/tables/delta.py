"""Listing a Delta table, with deltalake."""

import json
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from numpy.typing import NDArray

from judgelib.errors import InputError, cause_of
from judgelib.logs.survey import Bounds
from judgelib.logs.tables.columns import Column
from judgelib.logs.tables.snapshot import DataFile, Snapshot, place_of, unsupported
from judgelib.store.bucket import Bucket
from judgelib.store.clients import storage_options

_READER_VERSION = 3
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantType", "variantShredding"),
}
_PARTS = {"array": ["elementType"], "map": ["keyType", "valueType"]}


def snapshot(location: str, time_column: str) -> Snapshot:
    root = Bucket(location)
    with _reading(root):
        table = DeltaTable(root.root, storage_options=storage_options(root.root))
        _check_protocol(root, table)
        metadata, fields = table.metadata(), json.loads(table.schema().to_json())["fields"]
        actions = pa.table(table.get_add_actions())
    mode = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    columns = _columns(fields, mode, metadata.partition_columns)
    # Partition values go by a column's name, and statistics by the one that it is stored under.
    time = next((c.stored_as[0] for c in columns if c.name == time_column and c.stored_as), None)
    partitions, lows, highs = (_fields(actions, name) for name in ("partition", "min", "max"))
    lows, highs = (partitions.get(time_column, ends.get(time)) for ends in (lows, highs))
    vectors, files = _Vectors(root, table), []
    plain = {"path", "size_bytes", "modification_time", "deletion_vector"}
    for n, action in enumerate(actions.select(list(plain & {*actions.column_names})).to_pylist()):
        place, vector = place_of(root, unquote(action["path"])), action.get("deletion_vector")
        files.append(
            DataFile(
                place,
                action["size_bytes"],
                written=action["modification_time"],
                partition={name: values[n] for name, values in partitions.items()},
                times=Bounds.of(lows[n], highs[n]) if lows and highs else None,
                deletes=vector,
                deleted_rows=vector
                and partial(vectors.rows, place.location, vector["cardinality"]),
            )
        )
    return Snapshot(root.root, columns, files)


class _Vectors:
    """deltalake gives the deletion vectors of all files at once, so they are read only at need."""

    def __init__(self, root: Bucket, table: DeltaTable) -> None:
        self._root, self._table = root, table
        self._lock, self._all = Lock(), cache(self._read)

    def rows(self, location: str, count: int) -> NDArray[np.int64]:
        with self._lock:
            packed = self._all().get(location, zlib.compress(b""))
        rows = np.flatnonzero(np.frombuffer(zlib.decompress(packed), np.bool_))
        if len(rows) != count:
            raise unsupported(self._root.root, f"a deletion vector for {location}")
        return rows

    def _read(self) -> dict[str, bytes]:
        found = {}
        with _reading(self._root):
            for batch in pa.RecordBatchReader.from_stream(self._table.deletion_vectors()):
                for url, is_kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                    is_deleted = ~is_kept.values.to_numpy(zero_copy_only=False)
                    location = place_of(self._root, unquote(url.as_py())).location
                    found[location] = zlib.compress(is_deleted.tobytes(), 1)
        return found


@contextmanager
def _reading(root: Bucket) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and not root.is_local:
            raise root.explain("_delta_log", error) from None
        raise InputError(f"Cannot read the Delta table {root.root}: {cause_of(error)}.") from None


def _check_protocol(root: Bucket, table: DeltaTable) -> None:
    protocol = table.protocol()
    if protocol.min_reader_version > _READER_VERSION:
        raise unsupported(root.root, f"Delta reader version {protocol.min_reader_version}")
    for feature in protocol.reader_features or ():
        if feature.removesuffix("-preview") not in _READER_FEATURES:
            raise unsupported(root.root, f"the Delta feature {feature}")


def _columns(
    fields: list[dict[str, Any]], mode: str, partitions: Collection[str] = ()
) -> tuple[Column, ...]:
    def column(field: dict[str, Any]) -> Column:
        name, notes = field["name"], field["metadata"] if mode != "none" else {}
        found = _column(name, field["type"], mode)
        if name in partitions:  # the log's value counts, whatever a file holds
            return found
        return found._replace(
            id=notes.get("delta.columnMapping.id") if mode == "id" else None,
            stored_as=(notes.get("delta.columnMapping.physicalName", name),),
        )

    return tuple(map(column, fields))


def _column(name: str, kind: Any, mode: str) -> Column:
    if isinstance(kind, str):
        return Column(name, kind, is_instant=kind == "timestamp")
    parts = tuple(_column(key, kind[key], mode) for key in _PARTS.get(kind["type"], ()))
    return Column(name, kind["type"], parts=parts or _columns(kind["fields"], mode))


def _fields(actions: pa.Table, name: str) -> Any:
    if name not in actions.column_names:
        return {}
    return dict(zip(actions[name].type.names, actions[name].flatten(), strict=True))
