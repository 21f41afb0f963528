"""OpenTelemetry's OTLP JSON as one row for each span."""

from collections.abc import Iterator
from typing import Any

# OTLP leaves out a field that is empty, and a small file must not lack its column for that.
_SPAN_FIELDS: dict[str, Any] = dict.fromkeys(
    [
        *("traceId", "spanId", "parentSpanId", "name", "kind"),
        *("startTimeUnixNano", "endTimeUnixNano", "attributes", "events", "links", "status"),
    ]
)


def spans(batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for source in batch["resourceSpans"] or ():
        resource = _attributes((source.get("resource") or {}).get("attributes"))
        for scoped in source.get("scopeSpans") or source.get("instrumentationLibrarySpans") or ():
            scope = _with_attributes(scoped.get("scope") or {})
            for span in scoped.get("spans") or ():
                row = _SPAN_FIELDS | _with_attributes(span)
                for name in ("events", "links"):
                    row[name] = list(map(_with_attributes, row[name] or ()))
                yield row | {"resource": resource, "scope": scope}


def _with_attributes(holder: dict[str, Any]) -> dict[str, Any]:
    return holder | {"attributes": _attributes(holder.get("attributes"))}


def _attributes(pairs: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {str(pair.get("key", "")): _value(pair.get("value")) for pair in pairs or ()}


def _value(typed: dict[str, Any] | None) -> Any:
    for kind, value in (typed or {}).items():
        match kind:
            case "intValue":  # 64-bit numbers are written as text
                return int(value)
            case "arrayValue":
                return list(map(_value, value.get("values") or ()))
            case "kvlistValue":
                return _attributes(value.get("values"))
        return value
    return None
