"""Reaching into a column by a dotted name: a struct's field, a map's key, or one of JSON text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.cells.values import is_text, plain_cells

ABSENT = object()


def outer_names(name: str) -> list[str]:
    """`a.b.c` as `a.b` and `a`."""
    return [name[:at] for at in reversed(range(len(name))) if name[at] == "."]


def top_columns(columns: Collection[str]) -> list[str]:
    """Those that are no field of another."""
    return [name for name in columns if not any(outer in columns for outer in outer_names(name))]


def may_have(columns: Collection[str], name: str) -> bool:
    """`columns` name the fields of structs too. What a map or JSON holds, only its rows say."""
    outer = next((outer for outer in outer_names(name) if outer in columns), None)
    is_open = outer is not None and not any(other.startswith(f"{outer}.") for other in columns)
    return is_open or name in columns


def columns_to_read(names: Sequence[str], schema: pa.Schema) -> list[str]:
    """What to read for these columns: a struct's field by itself, but a map or JSON whole."""
    if not any("." in name for name in names):
        return list(names)
    own = set(column_names(schema))
    found = (next((n for n in (name, *outer_names(name)) if n in own), name) for name in names)
    return list(dict.fromkeys(found))


def column_names(schema: Iterable[pa.Field]) -> list[str]:
    """Every column, and every field of a struct as `column.field`."""
    names = []
    for field in schema:
        names.append(field.name)
        if pa.types.is_struct(field.type):
            names += [f"{field.name}.{inner}" for inner in column_names(field.type)]
    return names


def find_column(arrays: Mapping[str, pa.Array], name: str) -> pa.Array | None:
    if name in arrays:
        return arrays[name]
    for outer in filter(arrays.__contains__, outer_names(name)):
        array, rest = arrays[outer], name.removeprefix(f"{outer}.")
        if pa.types.is_struct(array.type):
            found = find_column(dict(zip(array.type.names, array.flatten(), strict=True)), rest)
        elif pa.types.is_map(array.type) and is_text(array.type.key_type):
            found = _in_map(array, rest)
        elif is_text(array.type):
            values = (find_value(cell, rest) for cell in plain_cells(pa.chunked_array([array])))
            found = json_column([None if value is ABSENT else value for value in values])
        else:
            found = None
        if found is not None:
            return found
    return None


def find_value(value: Any, name: str) -> Any:
    """The same in a plain value. ABSENT where it has no such field."""
    while isinstance(value, str):
        try:
            value = msgspec.json.decode(value)
        except msgspec.DecodeError, RecursionError:
            return None
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    outers = list(filter(value.__contains__, outer_names(name)))
    found = (find_value(value[outer], name.removeprefix(f"{outer}.")) for outer in outers)
    return next((inner for inner in found if inner is not ABSENT), ABSENT)


def json_column(values: Sequence[Any]) -> pa.Array:
    """Values that JSON held. Where they are not all text, numbers or booleans, they are text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        with suppress(OverflowError, pa.ArrowInvalid):  # a number that would lose digits
            return pa.array(values)
    texts = [v if isinstance(v, str | None) else msgspec.json.encode(v) for v in values]
    return pa.array(texts, pa.string())


def _in_map(array: pa.MapArray, name: str) -> pa.Array | None:
    def under(key: str) -> pa.Array:
        return pc.map_lookup(array, pa.scalar(key, array.type.key_type), "last")

    found = under(name)
    if found.null_count < len(found):
        return found
    outers = {key: under(key) for key in outer_names(name)}
    inner = find_column({k: a for k, a in outers.items() if a.null_count < len(a)}, name)
    return found if inner is None else inner
