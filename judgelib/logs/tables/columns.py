"""A table's columns as they are named today, and finding them in a file of any age."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

_FIELD_ID = b"PARQUET:field_id"


class Column(NamedTuple):
    """A column, or a part of one."""

    name: str
    type: str  # in the table format's own words
    id: int | None = None
    stored_as: tuple[str, ...] = ()  # its names, in a file that has no field ids
    parts: tuple[Column, ...] = ()  # a struct's fields; a list's element; a map's key and value
    is_instant: bool = False  # a time in UTC, even where a file gives no zone
    default: pa.Scalar | None = None  # in a file that is older than it

    def has_variant(self) -> bool:
        return self.type == "variant" or any(part.has_variant() for part in self.parts)


def dotted_names(columns: Iterable[Column]) -> Iterator[str]:
    """Every column, and every field of a struct as `column.field`."""
    for column in columns:
        yield column.name
        if column.type == "struct":
            yield from (f"{column.name}.{inner}" for inner in dotted_names(column.parts))


def names_in_file(columns: Iterable[Column], fields: Iterable[pa.Field]) -> dict[str, str]:
    """What a file calls each of the columns that it has."""
    fields = list(fields)
    by_id = {int(id_): f.name for f in fields if (id_ := (f.metadata or {}).get(_FIELD_ID))}
    by_name = {f.name.lower(): f.name for f in fields} | {f.name: f.name for f in fields}

    def find(column: Column) -> str | None:
        if by_id and column.id is not None:
            return by_id.get(column.id)
        spellings = (*column.stored_as, *map(str.lower, column.stored_as))
        return next(filter(None, map(by_name.get, spellings)), None)

    return {column.name: name for column in columns if (name := find(column))}


def paths_in_file(
    columns: Sequence[Column], fields: pa.Schema | pa.StructType, names: Collection[str]
) -> list[str]:
    """What to read of a file for these dotted names: of a struct, only the fields they need."""
    paths, stored_as = [], names_in_file(columns, fields)
    for column in (column for column in columns if column.name in stored_as):
        own, prefix = stored_as[column.name], f"{column.name}."
        inner = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        if column.name in names or (inner and column.type != "struct"):
            paths.append(own)
        elif inner:
            found = paths_in_file(column.parts, fields.field(own).type, inner)
            paths += [f"{own}.{path}" for path in found] or [own]
    return paths


def conform_all(
    columns: Iterable[Column], stored: Mapping[str, pa.Array], rows: int
) -> dict[str, pa.Array]:
    """Each column's values, given the arrays of those that a file has."""

    def values(column: Column) -> pa.Array:
        if column.name in stored:
            return _conform(stored[column.name], column)
        absent = pa.scalar(None, pa.string()) if column.default is None else column.default
        return pa.repeat(absent, rows)

    return {column.name: values(column) for column in columns}


def _conform(array: pa.Array, column: Column) -> pa.Array:
    """With today's names at every level, and without the fields that were dropped."""
    kind = array.type
    if column.is_instant and pa.types.is_timestamp(kind) and not kind.tz:
        return array.cast(pa.timestamp(kind.unit, "UTC"))
    if not column.parts:
        return array
    if pa.types.is_struct(kind):
        stored = {name: array.field(own) for name, own in names_in_file(column.parts, kind).items()}
        fields = conform_all(column.parts, stored, len(array))
        return pa.StructArray.from_arrays(fields.values(), list(fields), mask=array.is_null())
    if pa.types.is_map(kind):
        keys, items = map(_conform, array.values.flatten(), column.parts, strict=True)
        kind = pa.map_(keys.type, items.type)
        inner = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = _conform(array.values, column.parts[0])
        kind = (pa.list_ if pa.types.is_list(kind) else pa.large_list)(inner.type)
    else:  # another of Arrow's layouts of a list
        return _conform(pa.array(array.to_pylist(), pa.large_list(kind.value_type)), column)
    return pa.Array.from_buffers(kind, len(array), array.buffers()[:2], -1, array.offset, [inner])
