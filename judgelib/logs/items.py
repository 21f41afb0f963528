"""The derived columns of an item that was stored, perhaps under another `logs.derive`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa

from judgelib.cells.values import plain_cells
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.derived import Derivation
from judgelib.logs.fields import ABSENT, find_value
from judgelib.logs.index import KEPT, trace_filters
from judgelib.logs.item_types import TYPES, as_logged, lossy_types, types_of
from judgelib.logs.mixed_sql import evaluate_by_type
from judgelib.logs.sql import compile_sql
from judgelib.logs.traces import ROWS, Fields, filled, trace_value
from judgelib.store.formats import digest

_MADE_BY = "_derived"  # a digest of the SQL behind each of an item's derived columns
_PRINTED_TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{6})?([+-]\d\d:\d\d)?)?")


def sql_behind(derive: Mapping[str, str], names: list[str]) -> dict[str, str]:
    """The entries of `logs.derive` that these columns rest on."""
    needed = set(names)
    for name, sql in reversed(list(derive.items())):
        if name in needed:
            needed.update(compile_sql(f"logs.derive.{name}", sql).columns(derive))
    return {name: sql for name, sql in derive.items() if name in needed}


def row_sql(logs: Logs) -> dict[str, str]:
    """All the SQL that shapes an item. In a trace, that is the filter of its rows too."""
    return logs.derive | ({KEPT: logs.where} if logs.group and logs.where else {})


def stamped(fields: Fields, logs: Logs) -> Fields:
    """A row or trace of the logs, with a record of the SQL that shaped it."""
    sql = row_sql(logs)
    made_by = {name: _stamp(sql, name) for name in sql} | ({ROWS: "group"} if logs.group else {})
    return fields | {_MADE_BY: made_by} if made_by else fields


def sql_digests(logs: Logs) -> dict[str, str]:
    """Of what chooses the traffic, under KEPT, and of each derived column that segments need."""
    found = {
        name: _stamp(logs.derive, name) for name in logs.segment_columns if name in logs.derive
    }
    filters = trace_filters(logs) | ({KEPT: logs.where} if logs.where else {})
    if filters or logs.group:
        found[KEPT] = digest([sql_behind(logs.derive | filters, list(filters)), bool(logs.group)])
    return found


def is_trace(fields: Mapping[str, Any]) -> bool:
    return ROWS in _made_by(fields)


def with_derived(fields: Mapping[str, Any], derive: Mapping[str, str]) -> Mapping[str, Any]:
    """With each derived column that it lacks or that other SQL made, if it can be worked out."""
    made_by = _made_by(fields)
    for name, sql in derive.items():
        stamp = _stamp(derive, name)
        if made_by.get(name, stamp if name in fields else None) == stamp:
            continue
        fields = {column: value for column, value in fields.items() if column != name}
        with suppress(InputError):  # a sheet has only some columns, and has them as text
            if is_trace(fields):
                fields = _trace_with(fields, name, sql)
            elif name != KEPT:
                [value], types = _evaluate(name, sql, [fields], types_of(fields))
                fields = fields | {name: value} | types
    return fields


def _trace_with(fields: Fields, name: str, sql: str) -> Fields:
    # A trace's rows lack the columns that they leave null, and the trace has them all.
    rows, blank = fields.get(ROWS) or [], dict.fromkeys(fields.keys() - {ROWS, _MADE_BY, TYPES})
    values, types = _evaluate(name, sql, [blank | row for row in rows], types_of(fields))
    pairs = zip(rows, values, strict=True)
    if name == KEPT:
        rows, changed = [row for row, is_kept in pairs if is_kept], [*blank, ROWS]
    else:
        rows, changed = [filled(row | {name: value}) for row, value in pairs], [name, ROWS]
    return fields | {column: trace_value(rows, column) for column in changed} | types


def _made_by(fields: Mapping[str, Any]) -> dict[str, str]:
    return found if isinstance(found := fields.get(_MADE_BY), dict) else {}


def _stamp(derive: Mapping[str, str], name: str) -> str:
    return digest(sql_behind(derive, [name]))[:8]


def _evaluate(
    name: str, sql: str, rows: list[Fields], types: dict[str, str]
) -> tuple[list[Any], Fields]:
    """A column's values, and the item's field of types if it has to change."""
    columns = tuple({key: None for row in rows for key in row})
    cells = {
        column: [None if (value := find_value(row, column)) is ABSENT else value for row in rows]
        for column in Derivation.of({name: sql}, columns, {}).inputs[name]
    }
    made = _evaluate_cells(name, sql, columns, msgspec.json.encode([cells, types]), len(rows))
    others = {column: kind for column, kind in types.items() if column != name}
    updated = others | lossy_types([pa.field(name, made.type)])
    return plain_cells(pa.chunked_array([made])), {TYPES: updated} if updated != types else {}


@lru_cache(maxsize=256)  # Each costs milliseconds, and most labelled items share their values.
def _evaluate_cells(
    name: str, sql: str, columns: tuple[str, ...], packed: bytes, rows: int
) -> pa.Array:
    derivation, (cells, types) = (
        Derivation.of({name: sql}, columns, {}),
        msgspec.json.decode(packed),
    )
    restored = ((n, as_logged(n, own, types.get(n))) for n, own in cells.items())
    typed = {column: own for column, own in restored if own is not None}

    def evaluate(restore: Callable[[Any], Any]) -> pa.Array:
        inputs = {column: list(map(restore, own)) for column, own in cells.items()}
        return evaluate_by_type(partial(derivation.evaluate, name), inputs | typed, rows)

    with suppress(InputError):
        return evaluate(_as_time)
    return evaluate(lambda value: value)  # the logs hold those times as text too


def _as_time(value: Any) -> Any:
    """Times and dates are stored with an item as Python prints them."""
    if isinstance(value, str) and _PRINTED_TIME.fullmatch(value):
        with suppress(ValueError):
            return (datetime if ":" in value else date).fromisoformat(value)
    return value
