"""Arrow values as plain Python: what JSON can hold, so that logs and stored labels render alike."""

import math
from typing import Any

import pyarrow as pa

from judgelib.cells.binary import is_binary, placeholder
from judgelib.cells.mixed import Mixed
from judgelib.errors import InputError

UNCONVERTIBLE = object()


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def valid_text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column with "" for null; None unless it is text, and all of it UTF-8."""
    if not is_text(column.type):
        return None
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return None
    text = column.cast(pa.large_string())
    return text.fill_null("") if text.null_count else text  # filling copies it


def plain_values(column: pa.ChunkedArray, name: str) -> list[Any]:
    values = plain_cells(column)
    if UNCONVERTIBLE in values:
        raise InputError(f"Column {name!r} holds a value that cannot be read as {column.type}.")
    return values


def plain_cells(column: pa.ChunkedArray) -> list[Any]:
    """The values, with UNCONVERTIBLE for any that Python cannot hold, such as the year 50,000."""
    is_plain = _is_plain(column.type)
    try:
        # Asking for maps as dicts takes a slower path, even where there is no map.
        values: list[Any] = column.to_pylist(maps_as_pydicts=None if is_plain else "lossy")
    except OverflowError, ValueError, pa.ArrowException:
        if is_text(column.type):  # and so not UTF-8
            texts = column.cast(pa.large_binary()).to_pylist()
            return [text if text is None else text.decode(errors="replace") for text in texts]
        if (coarser := _without_nanoseconds(column.type)) != column.type:
            return plain_cells(column.cast(coarser, safe=False))
        if len(column) == 1:
            return [UNCONVERTIBLE]
        half = len(column) // 2
        return plain_cells(column[:half]) + plain_cells(column[half:])
    return values if is_plain else [plain(value) for value in values]


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return placeholder(value) if is_binary(text) else text
    if isinstance(value, dict):
        return {str(plain(key)): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return str(value)


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    """Python's times stop at microseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_nanoseconds(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = _without_nanoseconds(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _is_plain(kind: pa.DataType) -> bool:
    if isinstance(kind, Mixed):
        return True
    if pa.types.is_map(kind):
        return False
    if kind.num_fields:
        return all(_is_plain(kind.field(index).type) for index in range(kind.num_fields))
    return is_text(kind) or pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null())
