"""Guessing what each column of some logs is for, from the schema and a few rows."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
import pyarrow as pa

from judgelib.config.logs import OVERALL, Logs
from judgelib.errors import InputError
from judgelib.judge.transcript import read_turns
from judgelib.logs.index import as_names, series
from judgelib.logs.specimen import specimen
from judgelib.logs.times import local_times
from judgelib.logs.values import UNCONVERTIBLE, plain_cells
from judgelib.project.trace_columns import is_speech, is_verdict, trace_columns

_ID = r"(.*\.)?((trace|request|row|record|span|event|run|log).?)?(id|uuid)"
_TIME = r".*(time|date|created|start|stamp).*|(.*[._ ])?(at|ts|dt|ds|day)"
_CLUSTER = r"(.*\.)?(conversation|session|thread|chat|dialog(ue)?).?id"


@dataclass(frozen=True)
class Proposal:
    """The columns that `init` guessed for each role."""

    id: str
    time: str
    segments: list[str]
    cluster: str | None
    text: list[str]
    json_text: list[str]  # those of `text` whose text is quoted as JSON
    latest_day: date | None


def propose(path: str) -> Proposal:
    table = specimen(path)
    columns, table = table.column_names, _with_fields(table)
    listed = ", ".join(columns[:30])
    names = {n: found for n in table.column_names if (found := _names(table, n)) is not None}
    times = {n: found for n in names if (found := _times(table, n)) is not None}
    own_times = [name for name in times if name in columns]  # `logs.time` cannot be a field
    if not own_times:
        raise InputError(
            f"None of the columns holds a time: {listed}. Add one, or "
            "put the files in folders named like dt=2027-01-31."
        )
    time = max(own_times, key=lambda n: (series(table, n).dtype.is_temporal(), times[n].n_unique()))
    free = {name: values for name, values in names.items() if name not in times}
    id_ = _find_id(free, columns)
    if not id_:
        raise InputError(f"None of the columns identifies a row: {listed}.")
    cluster = next((name for name in free if _is(_CLUSTER, name) and name != id_), None)
    rest = [
        name
        for column in columns
        for name in _opened(table, column, id_)
        if name not in (id_, cluster, *times) and not is_verdict(name)
    ]
    values = {n: [v for v in plain_cells(table[n]) if v is not UNCONVERTIBLE] for n in rest}
    wordy = [n for n in rest if any(isinstance(v, str | list | dict) for v in values[n])]
    text = trace_columns(values)
    if not text:
        raise InputError(f"None of the columns holds text to judge: {listed}.")
    segments = [
        name
        for name in wordy
        if name in free and name not in (*text, OVERALL) and not _is(r".*[._ ]id|human", name)
        if 2 <= free[name].n_unique() <= min(20, table.num_rows / 2)
    ]
    json_text = [name for name in text if _holds_json(values[name])]
    return Proposal(id_, time, segments[:3], cluster, text, json_text, times[time].dt.date().max())  # type: ignore[arg-type]


def _find_id(candidates: Mapping[str, pl.Series], columns: Collection[str]) -> str | None:
    """The likeliest by its name, among those whose values differ. A column before a field."""
    distinct = [n for n, values in candidates.items() if values.n_unique() > 0.9 * len(values)]
    ids = [n for n in candidates if _is(_ID, n)] + [n for n in distinct if _is(r".*id", n)]
    ids.sort(key=lambda name: name not in columns)
    ids += [n for n in distinct if not is_speech(n) and not candidates[n].str.contains(r"\s").any()]
    return max(ids, key=lambda name: name in distinct, default=None)


def _with_fields(table: pa.Table) -> pa.Table:
    """With each field of a struct as a further column, named `column.field`."""
    flat = table
    while any(map(pa.types.is_struct, flat.schema.types)):
        flat = flat.flatten()
        for name, column in zip(flat.column_names, flat.columns, strict=True):
            if name not in table.column_names:
                table = table.append_column(name, column)
    return table


def _opened(table: pa.Table, name: str, id_: str) -> list[str]:
    """The column or, for a struct that holds the id and is no conversation, its fields."""
    kind = table[name].type
    holds_id = pa.types.is_struct(kind) and id_.startswith(f"{name}.")
    if not holds_id or any(map(read_turns, plain_cells(table[name]))):
        return [name]
    return [inner for field in kind.names for inner in _opened(table, f"{name}.{field}", id_)]


def _is(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name, re.IGNORECASE) is not None


def _names(table: pa.Table, name: str) -> pl.Series | None:
    if table[name].type.num_fields or pa.types.is_duration(table[name].type):
        return None
    return as_names(series(table, name))


def _times(table: pa.Table, name: str) -> pl.Series | None:
    values = series(table, name)
    if not values.dtype.is_temporal() and not _is(_TIME, name):
        return None
    try:
        times = local_times(values, Logs(path="?", id="?", time=name)).drop_nulls()
    except InputError:
        return None
    # A small number is a duration, not a moment in 1970.
    return times if (times.dt.year() > 1990).any() else None


def _holds_json(values: list[Any]) -> bool:
    """Objects and lists are read unasked, but nothing in one quoted text says that it is JSON."""
    try:
        held = [json.loads(value) for value in values if value is not None]
    except TypeError, ValueError, RecursionError:
        return False
    return any(isinstance(value, str) for value in held)
