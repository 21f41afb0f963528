"""The types that an item's values lose as plain ones. They decide which slice it is in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import polars as pl
import pyarrow as pa

from judgelib.logs.index import series

TYPES = "_types"  # the field of an item that has them, by column
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d+):([\d.]+)")
_LOSSY = pa.types.is_float32, pa.types.is_decimal128, pa.types.is_timestamp, pa.types.is_duration


def lossy_types(schema: Iterable[pa.Field], prefix: str = "") -> dict[str, str]:
    """By column, with a struct's fields as `column.field`."""
    found: dict[str, str] = {}
    for field in schema:
        if pa.types.is_struct(field.type):
            found |= lossy_types(field.type, f"{prefix}{field.name}.")
        elif any(is_lossy(field.type) for is_lossy in _LOSSY):
            found[prefix + field.name] = str(field.type)
    return found


def types_of(fields: Mapping[str, Any]) -> dict[str, str]:
    return found if isinstance(found := fields.get(TYPES), dict) else {}


def as_logged(column: str, values: Sequence[Any], type_name: str | None) -> pl.Series | None:
    """As the logs' index reads them. None without a type, or if a sheet's text does not fit it."""
    if type_name:
        with suppress(ValueError, TypeError, pa.ArrowException):
            kind = _type(type_name)
            plain = list(map(_duration, values)) if pa.types.is_duration(kind) else values
            return series(pa.table({column: pa.array(plain).cast(kind)}), column)
    return None


def _type(name: str) -> pa.DataType:
    if zoned := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*zoned.groups())
    if decimal := re.fullmatch(r"decimal128\((\d+), (-?\d+)\)", name):
        return pa.decimal128(*map(int, decimal.groups()))
    return pa.type_for_alias(name)


def _duration(value: Any) -> Any:
    if not (parts := _DURATION.fullmatch(str(value))):
        return value
    days, hours, minutes, seconds = map(float, parts.groups("0"))
    return timedelta(days, seconds, minutes=minutes, hours=hours)
