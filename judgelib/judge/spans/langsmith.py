"""LangSmith's runs."""

from typing import Any

from judgelib.judge.json_text import unpacked
from judgelib.judge.spans.span import Row, Span, error_text, kind_of


def is_run(row: Row) -> bool:
    return row.has("run_type") and row.has("dotted_order", "inputs")


def read(row: Row) -> Span:
    # `dotted_order` is a time, "Z" and an id for each ancestor, and then for the run itself.
    path = [part.partition("Z")[2] for part in row.text("dotted_order").split(".")]
    return Span(
        kind_of(row.get("run_type")),
        row.text("name"),
        _unboxed(row.get("inputs"), "input"),
        _unboxed(row.get("outputs"), "output"),
        error_text(row.get("error")) if row.get("error") else "",
        row.text("id") or path[-1],
        row.text("parent_run_id") or "".join(path[-2:-1]),
    )


def _unboxed(value: Any, key: str) -> Any:
    """LangSmith puts any value that is no object under this key."""
    fields = unpacked(value)
    if not isinstance(fields, dict):
        return value
    filled = [name for name, inner in fields.items() if inner is not None]
    return fields[key] if filled == [key] else value if filled else None
