"""Which of an Iceberg snapshot's delete files apply to a data file, and which rows they remove."""

import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyroaring import BitMap64

from judgelib.logs.tables.iceberg_manifests import EQUALITY_DELETES, Entry
from judgelib.logs.tables.snapshot import Place, unsupported

_PATH_FIELD = 2147483546  # the id of a position delete's `file_path`
_VECTOR_START = b"\xd1\xd3\x39\x64"
_COMPACT = "Compact the table, as with Spark's rewrite_data_files, which applies them"


class Deletes:
    """The delete files of one snapshot."""

    def __init__(self, table: str, entries: Iterable[Entry], place: Callable[[str], Place]) -> None:
        self._table, self._place = table, place
        self._get = lru_cache(maxsize=8)(lambda path: place(path).get())
        self._by_scope: dict[Any, list[Entry]] = {}
        for entry in entries:
            self._by_scope.setdefault(_scope(entry), []).append(entry)

    def of(self, data: Entry) -> list[Entry]:
        scopes = data.file["file_path"], (data.spec, data.partition), None
        return [
            entry
            for scope in scopes
            for entry in self._by_scope.get(scope, ())
            # An equality delete spares the rows of its own commit.
            if entry.sequence >= data.sequence + (entry.content == EQUALITY_DELETES)
        ]

    def rows(self, data: Entry) -> NDArray[np.int64]:
        return np.concatenate(
            [self._rows(entry, data.file["file_path"]) for entry in self.of(data)]
        )

    def _rows(self, entry: Entry, data_path: str) -> Any:
        path, form = entry.file["file_path"], entry.file["file_format"].upper()
        if entry.content == EQUALITY_DELETES:
            raise unsupported(self._table, "equality deletes", _COMPACT)
        if form == "PARQUET":
            table = pq.ParquetFile(pa.BufferReader(self._get(path))).read(["file_path", "pos"])
            return table["pos"].filter(pc.equal(table["file_path"], data_path)).to_numpy()
        if form != "PUFFIN":
            raise unsupported(self._table, f"delete files in {form}", _COMPACT)
        start = entry.file["content_offset"]
        blob = self._get(path)[start : start + entry.file["content_size_in_bytes"]]
        # A length, four fixed bytes, a bitmap, and a checksum of the middle two.
        if blob[4:8] != _VECTOR_START or zlib.crc32(blob[4:-4]) != int.from_bytes(blob[-4:]):
            raise ValueError(f"a deletion vector in {path} is damaged")
        return np.array(BitMap64.deserialize(blob[8:-4]).to_array(), np.int64)


def _scope(entry: Entry) -> Any:
    """One data file's path, a partition, or None for the whole table."""
    if entry.content != EQUALITY_DELETES:
        low, high = (
            (entry.file.get(ends) or {}).get(_PATH_FIELD)
            for ends in ("lower_bounds", "upper_bounds")
        )
        if path := entry.file.get("referenced_data_file") or (low and low == high and low.decode()):
            return path
    is_global = all(value is None for value in entry.partition)
    return None if is_global else (entry.spec, entry.partition)
