"""Writing rows of plain values as CSV, JSONL or Parquet, in a file that appears whole."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.labels.files.writing import trace_cell, write_rows
from judgelib.logs.fields import json_text
from judgelib.logs.traces import Fields
from judgelib.store.bucket import Bucket

ENDINGS = ".csv", ".jsonl", ".parquet"
_CLASH = "logs."  # put before the name of a column of the logs that is also one of ours
_ROW_GROUP_BYTES = 8 << 20
_TYPES = {
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


class Row(NamedTuple):
    """One row of the file."""

    ours: Fields
    logged: Fields


@contextmanager
def new_file(config: Config, path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """It appears, whole, only if the block ends well."""

    def check_free() -> None:
        if os.path.lexists(target) and not overwrite:
            raise InputError(f"{target} exists. Name another file, or add --overwrite.")

    target = path.expanduser()
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"End the file's name in {', '.join(ENDINGS)}, not as {path.name}.")
    for what, location in {"logs": config.logs.path, "store": config.store}.items():
        if Bucket(location).is_local and _lies_in(target, Path(Bucket(location).root)):
            raise InputError(f"{path} would be part of the {what}. Name a file elsewhere.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no local folder {path.parent}.")
    check_free()
    draft = target.with_name(f".judgelib-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        check_free()
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


class RowFile:
    """Rows wait in a nameless file, beside the path, until their columns and types are known."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser()
        self.cut_cells = 0

    def write(self, ours: Mapping[str, pa.DataType], rows: Iterable[Row], to: IO[bytes]) -> None:
        with tempfile.TemporaryFile(dir=self._path.parent) as waiting:
            logged = _keep(rows, waiting)
            renamed = zip(_renamed(logged, ours), logged.values(), strict=True)
            self._convert(_kept(waiting, ours, logged), pa.schema([*ours.items(), *renamed]), to)

    def _convert(
        self, batches: Iterable[list[list[Any]]], schema: pa.Schema, to: IO[bytes]
    ) -> None:
        rows, names = chain.from_iterable(batches), schema.names
        match self._path.suffix.lower():
            case ".csv":
                sheet = io.TextIOWrapper(to, encoding="utf-8-sig", newline="")
                write_rows(sheet, chain([names], (map(self._cell, row) for row in rows)))
                sheet.detach()
            case ".jsonl":
                for row in rows:
                    to.write(msgspec.json.encode(dict(zip(names, row, strict=True))) + b"\n")
            case _:
                with pq.ParquetWriter(to, schema, compression="zstd") as writer:
                    for batch in batches:
                        columns = map(_column, zip(*batch, strict=True), schema.types, strict=True)
                        writer.write_table(pa.table(list(columns), schema=schema))

    def _cell(self, value: Any) -> Any:
        if value is None or type(value) in (int, float):
            return value
        cell = trace_cell(text := json_text(value), "A .jsonl file has all of it.")
        self.cut_cells += cell != text
        return cell


def _lies_in(path: Path, location: Path) -> bool:
    """The location may be a glob, and either may lead through links."""
    spellings = path.resolve(), path.parent.resolve() / path.name, Path(os.path.abspath(path))  # noqa: PTH100
    places = (place for own in spellings for place in (own, *own.parents))
    return any(place == location or place.full_match(location) for place in places)


def _keep(rows: Iterable[Row], waiting: IO[bytes]) -> dict[str, pa.DataType]:
    """Returns the type of each column of the logs: text, unless its values fit another."""
    seen = dict[tuple[str, type], None]()  # a set that keeps the columns' order
    for row in rows:
        waiting.write(msgspec.json.encode(row) + b"\n")
        seen |= dict.fromkeys(zip(row.logged, map(type, row.logged.values()), strict=True))
        for name, value in row.logged.items():
            if type(value) is int and abs(value) > 2**53:
                seen[name, _Long if value.bit_length() < 64 else str] = None
    kinds = dict[str, set[type]]()
    for name, kind in seen:
        kinds.setdefault(name, set()).add(kind)
    return {name: _type(own - {type(None)}) for name, own in kinds.items()}


class _Long:
    """The kind of a whole number that fits 64 bits, and that a float would round."""


def _type(kinds: set[type]) -> pa.DataType:
    is_long = _Long in kinds and kinds <= {int, _Long}
    return pa.int64() if is_long else _TYPES.get(frozenset(kinds), pa.large_string())


def _kept(
    waiting: IO[bytes], ours: Iterable[str], logged: Iterable[str]
) -> Iterator[list[list[Any]]]:
    waiting.seek(0)
    for lines in gather(waiting, len, _ROW_GROUP_BYTES):
        rows = map(Row._make, map(msgspec.json.decode, lines))
        yield [[*map(row.ours.get, ours), *map(row.logged.get, logged)] for row in rows]


def _renamed(logged: Iterable[str], ours: Iterable[str]) -> Iterator[str]:
    """SQL engines ignore the case of a name."""
    reserved = set(map(str.casefold, ours))
    taken = reserved | set(map(str.casefold, logged))
    for name in logged:
        new = name
        while name.casefold() in reserved and new.casefold() in taken:
            new = _CLASH + new
        taken.add(new.casefold())
        yield new


def _column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind):
        return pa.array([value and datetime.fromisoformat(value) for value in values], kind)
    if kind == pa.large_string() and not set(map(type, values)) <= {str, type(None)}:
        values = [None if value is None else json_text(value) for value in values]
    return pa.array(values, kind)
