"""A config for logs whose layout of traces is recognised."""

import re
from typing import Any

import pyarrow as pa

from judgelib.errors import InputError
from judgelib.judge.spans.span import plain_name
from judgelib.judge.spans.trace import trace_turns
from judgelib.logs.fields import json_column
from judgelib.logs.traces import ROWS
from judgelib.project.environments import find_environments
from judgelib.project.flat_rows import FlatRows
from judgelib.project.layouts import Layout
from judgelib.project.proposal import MOST_SEGMENTS, MOST_VALUES, Proposal
from judgelib.project.time_columns import latest_day, likeliest_time, no_time, time_columns

# Most columns of a span say something of that span alone, so only these are taken for its trace's.
_OF_A_TRACE = (
    r"((trace|extra|metadata|(span)?attributes|app|user|customer)\.?)*"
    r"(product|plan|tier|locale|language|lang|region|country|channel|tenant|feature|variant|app)"
)


def for_traces(table: pa.Table, found: FlatRows, layout: Layout, constant: str | None) -> Proposal:
    traces = found.grouped_by(layout.id)
    if not any(trace_turns([found.rows[n] for n in numbers]) for numbers in traces):
        raise InputError(
            f"These are {layout.source}, but the latest hold no messages. Have the tracer record "
            "inputs and outputs, and the export include them. OpenTelemetry's instrumentations "
            "do so only with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    if layout.time and layout.time not in table.column_names:
        table = pa.table({layout.time: json_column(list(found.values[layout.time].values()))})
    times = time_columns(table, [layout.time] if layout.time else table.column_names)
    own_time = likeliest_time(table, times)
    time = constant or own_time or no_time(found.columns)
    environments = find_environments(found, layout.id, layout.environment)
    production = environments and environments.production
    is_on_rows = environments and environments.is_on_every_row
    guessed = [name for name in found.values if re.fullmatch(_OF_A_TRACE, plain_name(name))]
    segments = [
        name
        for name in [*guessed, *layout.segments]
        if name and 2 <= len(_first_values(found, traces, name, time)) <= MOST_VALUES
    ][:MOST_SEGMENTS]
    if environments and not production:  # even if these rows show only one
        segments.insert(0, environments.column)
    tests = list(filter(None, [None if is_on_rows else production, layout.has_model_call]))
    group = {
        "order_by": list(filter(None, [own_time, *layout.ties])) or [time],
        "row_id": layout.row_id,
        "where": tests if len(tests) > 1 else "".join(tests),
    }
    return Proposal(
        layout.id,
        time,
        segments,
        layout.cluster,
        [ROWS],
        [],
        latest_day(times, time),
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
