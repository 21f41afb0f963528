"""Guessing what each column of some logs is for, from the schema and a few rows."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl
import pyarrow as pa

from judgelib.cells.values import UNCONVERTIBLE, plain_cells
from judgelib.config.logs import OVERALL
from judgelib.errors import InputError
from judgelib.judge.spans.span import plain_name
from judgelib.judge.transcript import read_turns
from judgelib.logs.index import as_names, series
from judgelib.logs.specimen import specimen
from judgelib.project.environments import ENVIRONMENT
from judgelib.project.flat_rows import FlatRows
from judgelib.project.layouts import may_hold_traces, recognise
from judgelib.project.proposal import MOST_SEGMENTS, MOST_VALUES, Proposal
from judgelib.project.time_columns import (
    has_names,
    latest_day,
    likeliest_time,
    no_time,
    time_columns,
)
from judgelib.project.trace_columns import is_speech, is_verdict, trace_columns
from judgelib.project.trace_proposal import for_traces

_ID = r"(.*\.)?((trace|request|row|record|span|event|run|log).?)?(id|uuid)"
_CLUSTER = r"(.*\.)?(conversation|session|thread|chat|dialog(ue)?).?id"
_SPANS_TO_SEE = 2000


def propose(path: str, day: date | None = None) -> Proposal:
    """With a `day`, every row is taken to be of that day."""
    table = specimen(path)
    constant = _unused("day", table.column_names) if day else None
    proposal = None
    if may_hold_traces(table.column_names):
        spans = specimen(path, _SPANS_TO_SEE, consecutive=True)
        found = FlatRows(spans)
        if layout := recognise(found):
            proposal = for_traces(spans, found, layout, constant)
    proposal = proposal or _for_rows(table, constant)
    if constant:
        return replace(proposal, derive={constant: f"'{day}'"}, latest_day=day)
    return proposal


def _for_rows(table: pa.Table, constant: str | None) -> Proposal:
    columns, table = table.column_names, _with_fields(table)
    listed = ", ".join(columns[:30])
    names = {n: as_names(series(table, n)) for n in table.column_names if has_names(table, n)}
    times = time_columns(table, names)
    own_times = {name: times[name] for name in times if name in columns}
    time = constant or likeliest_time(table, own_times or times) or no_time(columns)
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
        if 2 <= free[name].n_unique() <= min(MOST_VALUES, table.num_rows / 2)
    ]
    json_text = [name for name in text if _holds_json(values[name])]
    environment = next((n for n in segments if re.fullmatch(ENVIRONMENT, plain_name(n))), None)
    segments = [n for at, n in enumerate(segments) if at < MOST_SEGMENTS or n == environment]
    return Proposal(
        id_,
        time,
        segments,
        cluster,
        text,
        json_text,
        latest_day(times, time),
        environments=sorted(free[environment].drop_nulls().unique()) if environment else [],
    )


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"fixed_{name}", taken) if name in taken else name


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
    return [inner for key in kind.names for inner in _opened(table, f"{name}.{key}", id_)]


def _is(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name, re.IGNORECASE) is not None


def _holds_json(values: list[Any]) -> bool:
    """Objects and lists are read unasked, but nothing in one quoted text says that it is JSON."""
    try:
        held = [json.loads(value) for value in values if value is not None]
    except TypeError, ValueError, RecursionError:
        return False
    return any(isinstance(value, str) for value in held)
