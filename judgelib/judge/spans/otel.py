"""OpenTelemetry spans, as the SDK, OTLP, ClickHouse and Phoenix lay them out in a row."""

from typing import Any

from judgelib.judge.json_text import decoded, unpacked
from judgelib.judge.parts import Fields
from judgelib.judge.spans import genai, langfuse, openinference
from judgelib.judge.spans.span import Event, Row, Span, error_text, field, is_given, items

_ATTRIBUTES = ("attributes", "span_attributes")
_COLUMN_PREFIXES = ("attributes.", "span_attributes.", "SpanAttributes.")
_NAMESPACES = ("gen_ai.", "openinference.", "llm.", "traceloop.")
_FAILED = ("2", "ERROR", "STATUS_CODE_ERROR")


def is_span(row: Row) -> bool:
    return row.has(*_ATTRIBUTES, "start_time_unix_nano") or any(
        name.startswith((*_COLUMN_PREFIXES, *_NAMESPACES)) for name in row.fields
    )


def read(row: Row) -> Span | None:
    """None unless its attributes follow a convention that we know."""
    attributes, events = _attributes(row), _events(row)
    span = (
        openinference.read(attributes, row.text("span_kind"))
        or genai.read(attributes, events)
        or langfuse.from_attributes(attributes)
    )
    return span and placed(span, row)


def placed(span: Span, row: Row) -> Span:
    """With what OpenTelemetry itself says of any span."""
    span.name = span.name or row.text("name", "span_name")
    span.id = row.text("span_id") or decoded(field(row.fields, "context.span_id"))
    span.parent = row.text("parent_id", "parent_span_id")
    status = field(row.fields, "status")
    code = row.get("status_code") or field(status, "code", "status_code") or status
    if str(code).upper() in _FAILED:
        raised = (field(e.attributes, "exception.message") for e in _events(row))
        message = row.get("status_message") or field(status, "message", "description")
        span.error = error_text(
            message or next(filter(None, raised), None) or field(_attributes(row), "error.type")
        )
    return span


def _attributes(row: Row) -> Fields:
    found = _as_fields(row.get(*_ATTRIBUTES))
    for name, value in row.fields.items():
        if is_given(value) and name not in _ATTRIBUTES:
            is_prefixed = name.startswith(_COLUMN_PREFIXES)
            if is_prefixed or "." in name:
                found[name.partition(".")[2] if is_prefixed else name] = value
    return found


def _events(row: Row) -> list[Event]:
    if names := items(row.get("events.name")):  # ClickHouse has a list for each field
        pairs = list(zip(names, items(row.get("events.attributes")), strict=False))
    else:
        events = (Row(event) for event in items(row.get("events")) if isinstance(event, dict))
        pairs = [(event.get("name"), event.get("attributes")) for event in events]
    return [Event(str(name), _as_fields(attributes)) for name, attributes in pairs]


def _as_fields(attributes: Any) -> Fields:
    """From an object, or from OTLP's list of keys and typed values."""
    attributes = unpacked(attributes)
    if isinstance(attributes, dict):
        return dict(attributes)
    pairs = (pair for pair in items(attributes) if isinstance(pair, dict))
    return {str(pair.get("key")): _untyped(pair.get("value")) for pair in pairs}


def _untyped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    typed = Row(value)
    if pairs := typed.get("kvlist_value"):
        return _as_fields(field(pairs, "values"))
    if array := typed.get("array_value"):
        return [_untyped(inner) for inner in items(field(array, "values"))]
    return typed.get("string_value", "int_value", "double_value", "bool_value")
