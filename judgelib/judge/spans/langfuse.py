"""Langfuse's observations and traces, in camelCase or snake_case."""

from judgelib.judge.json_text import unpacked
from judgelib.judge.parts import Fields
from judgelib.judge.spans.span import Row, Span, error_text, field, items, kind_of, unquoted


def is_observation(row: Row) -> bool:
    return row.has("parent_observation_id") or (
        row.has("trace_id") and row.get("type") in ("GENERATION", "SPAN", "EVENT")
    )


def is_trace(row: Row) -> bool:
    """One that holds its observations, or a row of an export of traces."""
    if row.has("observations"):
        return row.has("trace", "html_path", "project_id") or any(
            isinstance(inner, dict) and is_observation(Row(inner))
            for inner in items(row.get("observations"))
        )
    is_exported = row.has("bookmarked", "html_path") and row.has("project_id", "public", "release")
    return is_exported and row.has("input") and not is_observation(row)


def read_observation(row: Row) -> Span:
    failed = row.get("level") == "ERROR"
    return Span(
        kind_of(row.get("type")),
        row.text("name"),
        unquoted(row.get("input")),
        unquoted(row.get("output")),
        error_text(row.get("status_message")) if failed else "",
        row.text("id"),
        row.text("parent_observation_id"),
    )


def read_trace(row: Row) -> list[Span]:
    """The trace has an input and an output of its own, and so is the span around the others."""
    trace = Row(inner) if isinstance(inner := unpacked(row.get("trace")), dict) else row
    listed = items(row.get("observations") or trace.get("observations"))
    rows = [Row(inner) for inner in listed if isinstance(inner, dict)]
    rows.sort(key=lambda own: (own.text("start_time"), own.text("end_time"), own.text("id")))
    spans = [read_observation(own) for own in rows]
    root = read_observation(trace)
    root.id, known = f"trace {root.id}", {span.id for span in spans}
    for span in spans:
        span.parent = span.parent if span.parent in known else root.id
    return [root, *spans]


def from_attributes(attributes: Fields) -> Span | None:
    """An observation as Langfuse's SDK sends it, which is as an OpenTelemetry span."""
    observation = field(attributes, "langfuse.observation")
    return read_observation(Row(observation)) if isinstance(observation, dict) else None
