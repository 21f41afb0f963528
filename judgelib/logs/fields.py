"""Reaching into a column by a dotted name: a struct's field, a map's key, or one of JSON text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.cells.mixed import Mixed, exact_column
from judgelib.cells.values import is_text, plain_cells

ABSENT = object()
_SORTED = msgspec.json.Encoder(order="sorted")


def outer_names(name: str) -> list[str]:
    """`a.b.c` as `a.b` and `a`."""
    return [name[:at] for at in reversed(range(len(name))) if name[at] == "."]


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
        elif is_text(array.type) or isinstance(array.type, Mixed):
            values = (find_value(cell, rest) for cell in plain_cells(pa.chunked_array([array])))
            found = exact_column(list(map(as_cell, values)))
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


def as_cell(value: Any) -> Any:
    """An empty object is null, as no struct is empty."""
    return None if value is ABSENT or value == {} else value


def json_text(value: Any) -> str:
    """Text as it is, and any other value as JSON that is spelt one way."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return msgspec.json.format(_SORTED.encode(value), indent=0).decode()


def json_column(values: Sequence[Any]) -> pa.Array:
    """Values in one type, to be names or times. Unless all are numbers or booleans, it is text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        with suppress(OverflowError, pa.ArrowInvalid):  # a number that would lose digits
            return pa.array(values)
    return pa.array([None if value is None else json_text(value) for value in values], pa.string())


def _in_map(array: pa.MapArray, name: str) -> pa.Array:
    """In each row, under the whole name as a key, or else within the longest key that has it."""
    keys = (name, *outer_names(name))
    under = {key: pc.map_lookup(array, pa.scalar(key, array.type.key_type), "last") for key in keys}
    found = (find_column({key: own}, name) for key, own in under.items() if _has_values(own))
    first, *others = list(filter(_has_values, found)) or [under[name]]
    if not others:
        return first
    rows = zip(*(plain_cells(pa.chunked_array([own])) for own in (first, *others)), strict=True)
    return exact_column([next((v for v in row if v is not None), None) for row in rows])


def _has_values(array: pa.Array | None) -> bool:
    return array is not None and array.null_count < len(array)
