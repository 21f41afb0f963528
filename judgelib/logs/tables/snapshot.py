"""What a Delta or Iceberg table held at one moment, in terms that need neither library."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from judgelib.errors import InputError
from judgelib.logs.survey import Bounds
from judgelib.logs.tables.columns import Column
from judgelib.store.bucket import Bucket

_bucket = lru_cache(maxsize=1024)(Bucket)


class Place(NamedTuple):
    """Where one of a table's files is."""

    bucket: Bucket
    path: str
    is_absolute: bool = False  # and so perhaps outside the table's folder

    @property
    def location(self) -> str:
        return self.bucket.locate(self.path)

    @property
    def name(self) -> str:
        """What tells it from the table's other files, also after the table has moved."""
        return self.location if self.is_absolute else self.path

    def get(self) -> bytes:
        return self.bucket.get(self.path)


class DataFile(NamedTuple):
    """A Parquet file of a table, and what the table says of it."""

    place: Place
    size: int
    written: int  # higher for a later file; a rewrite of old rows is a later file
    partition: dict[str, pa.Scalar]  # the values of columns that the file need not store
    times: Bounds | None
    deletes: Any = None  # plain values that change whenever the deleted rows do
    deleted_rows: Callable[[], NDArray[np.int64]] | None = None


class Snapshot(NamedTuple):
    """A table's columns and its files."""

    location: str
    columns: tuple[Column, ...]
    files: list[DataFile]


def place_of(root: Bucket, path: str) -> Place:
    """A path within the table's folder, or a URL as Hadoop may spell it."""
    if not re.match(r"/|\w+:/", path):
        return Place(root, path)
    folder, _, name = re.sub(r"^s3[an]:", "s3:", re.sub(r"^file:/*", "/", path)).rpartition("/")
    bucket = _bucket(folder or "/")
    if bucket.is_local and not root.is_local:
        raise InputError(f"The table at {root.root} names a file on a local disk, {path}.")
    return Place(bucket, name, is_absolute=True)


def unsupported(location: str, what: str, fix: str = "Export it as plain Parquet") -> InputError:
    return InputError(f"logs.path: {location} has {what}, which judgelib cannot read. {fix}.")
