"""Guessing what each column of some logs is for, from the schema and a few rows."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NoReturn

import polars as pl
import pyarrow as pa

from judgelib.config.logs import OVERALL, Logs
from judgelib.errors import InputError
from judgelib.judge.spans.span import plain_name
from judgelib.judge.spans.trace import trace_turns
from judgelib.judge.transcript import read_turns
from judgelib.logs.fields import json_column
from judgelib.logs.index import as_names, series
from judgelib.logs.specimen import specimen
from judgelib.logs.times import local_times
from judgelib.logs.traces import ROWS
from judgelib.logs.values import UNCONVERTIBLE, plain_cells
from judgelib.project.environments import ENVIRONMENT, find_environments
from judgelib.project.flat_rows import FlatRows
from judgelib.project.layouts import Layout, may_hold_traces, recognise
from judgelib.project.trace_columns import is_speech, is_verdict, trace_columns

_ID = r"(.*\.)?((trace|request|row|record|span|event|run|log).?)?(id|uuid)"
_TIME = r".*(time|date|created|start|stamp).*|(.*[._ ])?(at|ts|dt|ds|day)"
_CLUSTER = r"(.*\.)?(conversation|session|thread|chat|dialog(ue)?).?id"
_SPANS_TO_SEE = 2000
_MOST_SEGMENTS, _MOST_VALUES = 3, 20
# Most columns of a span say something of that span alone, so only these are taken for its trace's.
_OF_A_TRACE = (
    r"((trace|extra|metadata|(span)?attributes|app|user|customer)\.?)*"
    r"(product|plan|tier|locale|language|lang|region|country|channel|tenant|feature|variant|app)"
)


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
    source: str | None = None  # what was recognised, if several rows make a trace
    group: dict[str, Any] | None = None  # this and the next three are the keys under `logs`
    version: str | None = None
    where: str | None = None
    derive: dict[str, str] = field(default_factory=dict)
    environments: list[str] = field(default_factory=list)


def propose(path: str, day: date | None = None) -> Proposal:
    """With a `day`, every row is taken to be of that day."""
    table = specimen(path)
    constant = _unused("day", table.column_names) if day else None
    proposal = None
    if may_hold_traces(table.column_names):
        spans = specimen(path, _SPANS_TO_SEE, consecutive=True)
        found = FlatRows(spans)
        if layout := recognise(found):
            proposal = _for_traces(spans, found, layout, constant)
    proposal = proposal or _for_rows(table, constant)
    if constant:
        return replace(proposal, derive={constant: f"'{day}'"}, latest_day=day)
    return proposal


def _for_traces(table: pa.Table, found: FlatRows, layout: Layout, constant: str | None) -> Proposal:
    traces = found.grouped_by(layout.id)
    if not any(trace_turns([found.rows[n] for n in numbers]) for numbers in traces):
        raise InputError(
            f"These are {layout.source}, but the latest hold no messages. Have the tracer record "
            "inputs and outputs, and the export include them. OpenTelemetry's instrumentations "
            "do so only with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    if layout.time and layout.time not in table.column_names:
        table = pa.table({layout.time: json_column(list(found.values[layout.time].values()))})
    times = _time_columns(table, [layout.time] if layout.time else table.column_names)
    own_time = _likeliest_time(table, times)
    time = constant or own_time or _no_time(found.columns)
    environments = find_environments(found, layout.id, layout.environment)
    production = environments and environments.production
    is_on_rows = environments and environments.is_on_every_row
    guessed = [name for name in found.values if re.fullmatch(_OF_A_TRACE, plain_name(name))]
    segments = [
        name
        for name in [*guessed, *layout.segments]
        if name and 2 <= len(_first_values(found, traces, name, time)) <= _MOST_VALUES
    ][:_MOST_SEGMENTS]
    if environments and not production:  # even if these rows show only one
        segments.insert(0, environments.column)
    group = {
        "order_by": list(filter(None, [own_time, *layout.ties])) or [time],
        "row_id": layout.row_id,
        "where": production if production and not is_on_rows else layout.has_model_call,
    }
    return Proposal(
        layout.id, time, segments, layout.cluster, [ROWS], [], _latest(times, time),
        source=layout.source,
        group={key: value for key, value in group.items() if value},
        version=layout.version if layout.row_id else None,
        where=production if is_on_rows else None,
        environments=environments.names if environments else [],
    )


def _first_values(found: FlatRows, traces: list[list[int]], name: str, time: str) -> set[Any]:
    """The value that each trace would have."""
    values, starts = found.values[name], found.values.get(time, {})
    having = filter(None, ([n for n in numbers if n in values] for numbers in traces))
    return {values[min(numbers, key=lambda n: str(starts.get(n)))] for numbers in having}


def _for_rows(table: pa.Table, constant: str | None) -> Proposal:
    columns, table = table.column_names, _with_fields(table)
    listed = ", ".join(columns[:30])
    names = {n: found for n in table.column_names if (found := _names(table, n)) is not None}
    times = _time_columns(table, names)
    own_times = {name: times[name] for name in times if name in columns}
    time = constant or _likeliest_time(table, own_times or times) or _no_time(columns)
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
        if 2 <= free[name].n_unique() <= min(_MOST_VALUES, table.num_rows / 2)
    ]
    json_text = [name for name in text if _holds_json(values[name])]
    environment = next((n for n in segments if re.fullmatch(ENVIRONMENT, plain_name(n))), None)
    segments = [n for at, n in enumerate(segments) if at < _MOST_SEGMENTS or n == environment]
    return Proposal(
        id_, time, segments, cluster, text, json_text, _latest(times, time),
        environments=sorted(free[environment].drop_nulls().unique()) if environment else [],
    )


def _time_columns(table: pa.Table, names: Collection[str]) -> dict[str, pl.Series]:
    flat = (name for name in names if not table[name].type.num_fields)
    return {name: found for name in flat if (found := _times(table, name)) is not None}


def _likeliest_time(table: pa.Table, times: Mapping[str, pl.Series]) -> str | None:
    def fitness(name: str) -> tuple[bool, int]:
        return series(table, name).dtype.is_temporal(), times[name].n_unique()

    return max(times, key=fitness, default=None)


def _no_time(columns: list[str]) -> NoReturn:
    raise InputError(
        f"None of the columns holds a time: {', '.join(columns[:30])}. Add one, or put the files "
        "in folders named like dt=2027-01-31. For a fixed data set, name a day with --date."
    )


def _latest(times: Mapping[str, pl.Series], name: str) -> date | None:
    return times[name].dt.date().max() if name in times else None  # type: ignore[return-value]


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
