"""From JSON text to rows, and from those to the values of a column."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from judgelib.logs.fields import ABSENT, as_cell, find_value
from judgelib.logs.json import otlp

Row = dict[str, Any]

_PAGE_LISTS = {"data", "items", "results", "records", "rows", "runs", "spans", "traces"}
# An object with any other key, such as an id, is a row that happens to hold a list.
_PAGE_KEY = re.compile(
    r"meta|object|links|errors|count|limit|offset|cursors?|pag(e|es|ing|ination)|page_?(size|info)"
    r"|(has|next|prev|previous|total)(_\w+|[A-Z]\w*)?|(first|last)_id|pageSize|pageInfo"
).fullmatch
_OTHER_SIGNALS = {"resourceLogs"}, {"resourceMetrics"}  # a collector may write all to one file
_VALUE_START = re.compile(r"[^ \t\r\n\ufeff]")  # files that were joined keep their BOMs
_STRICT = msgspec.json.Decoder()
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None)


class BrokenLine(ValueError):
    """Text that gives no rows. The message never quotes it."""

    def __init__(self, fault: str, first: int = 1, line: int | None = None) -> None:
        super().__init__(fault)
        self.first = first  # the line on which the value begins
        self.line = line or first  # the line of the fault


def parse_rows(text: bytes) -> list[Row]:
    """The rows of any number of JSON values."""
    try:
        return [
            row
            for value in _STRICT.decode_lines(text.removeprefix(BOM_UTF8))
            for row in _rows(value)
        ]
    except ValueError, RecursionError:
        return list(_parse_leniently(text.decode(errors="replace")))


def _parse_leniently(text: str) -> Iterator[Row]:
    """Python writes NaN, and a cut text may end in half an emoji. This also finds a bad line."""
    end = 0
    while found := _VALUE_START.search(text, end):
        try:
            value, end = _LENIENT.raw_decode(text, found.start())
            whole = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            yield from _rows(_LENIENT.decode(whole.decode()))
        except (ValueError, RecursionError) as error:
            faults = {BrokenLine: str(error), RecursionError: "is nested too deeply"}
            fault = faults.get(type(error), "is cut off or is not valid JSON")
            first = text.count("\n", 0, found.start()) + 1
            raise BrokenLine(fault, first, getattr(error, "lineno", None)) from None


def _rows(value: Any) -> Sequence[Row]:
    if isinstance(value, list):
        return [row for inner in value for row in _rows(inner)]
    if not isinstance(value, dict):
        raise BrokenLine("holds a value that is not an object")
    if "resourceSpans" in value:
        try:
            return list(otlp.spans(value))
        except AttributeError, TypeError, ValueError:
            raise BrokenLine("has resourceSpans that are not as OTLP defines them") from None
    if not _PAGE_LISTS.isdisjoint(value):
        own, *others = (inner for key, inner in value.items() if not _PAGE_KEY(key))
        if not others and isinstance(own, list) and all(isinstance(row, dict) for row in own):
            return _rows(own)
    return [] if len(value) == 1 and value.keys() in _OTHER_SIGNALS else [value]


def column_values(rows: Sequence[Row], name: str, folder_values: Mapping[str, Any]) -> list[Any]:
    """Each row's value under a name, which may be dotted."""
    default = folder_values.get(name)
    if "." in name:
        values = [default if (v := find_value(row, name)) is ABSENT else v for row in rows]
    else:
        values = [row.get(name, default) for row in rows]
    return list(map(as_cell, values)) if {} in values else values
