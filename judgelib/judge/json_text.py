"""JSON that a string holds: parsing it, and writing it out with its escapes decoded."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self

from judgelib.cells.mixed import MAX_DEPTH, is_too_deep
from judgelib.judge.attachments import (
    may_hold_attachment,
    text_without_attachments,
    without_attachments,
)

may_be_json = re.compile(r'[ \t\r\n]*[\[{"]').match
_STRUCTURE_OPENING = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"|\[\s*"[^"]*(?:",|$))')
JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f][0-9a-f]{2})")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class BrokenJson(ValueError):
    """A string that starts as JSON and cannot be read as such. The message never quotes it."""


class NestedTooDeeply(BrokenJson):
    """JSON with more levels than can be shown."""

    def __init__(self) -> None:
        super().__init__(f"its JSON is nested more than {MAX_DEPTH} levels deep")


class _JsonObject(dict[str, Any]):
    """An object whose nulls were written by someone, unlike those of a Parquet struct."""


class _LongNumber(float):
    """A number that keeps the digits that a float would lose."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number


def _number(digits: str) -> float:
    number = float(digits)
    with suppress(ArithmeticError):
        if repr(number) == digits or Decimal(repr(number)) == Decimal(digits):
            return number
    return _LongNumber(digits)


_DECODER = json.JSONDecoder(object_hook=_JsonObject, parse_float=_number)


def from_json(text: str) -> Any:
    """What the text holds as JSON; plain text as it is."""
    try:
        value = _DECODER.decode(_whole_characters(text))
    except RecursionError:
        raise NestedTooDeeply from None
    except ValueError as error:
        if _STRUCTURE_OPENING.match(text) and not str(error).startswith("Extra data"):
            raise BrokenJson("its JSON is cut off or malformed") from None
        return text
    if text.count("[") + text.count("{") > MAX_DEPTH and is_too_deep(value):
        raise NestedTooDeeply
    return value


def _whole_characters(text: str) -> str:
    """JSON may hold half of an emoji, which no request, hash or page can."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda found: "?" if found["half"] else found[0], text)


def structure(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that the text holds, however many times it was encoded."""
    value = from_json(text) if may_be_json(text) else None
    if isinstance(value, str):
        return None if value is text else structure(value)
    return value


def unpacked(value: Any) -> Any:
    """The object or list, if this is a string that holds one. Anything else as it is."""
    if isinstance(value, str) and may_be_json(value):
        with suppress(BrokenJson):
            if (found := structure(value)) is not None:
                return found
    return value


def decoded(value: Any) -> str:
    """Text stays as it is, null is empty, and the rest is JSON without escapes or attachments."""
    if isinstance(value, str):
        return _decoded_text(value)
    if value is None or value == [] or value == {}:
        return ""
    if type(value) is float and value.is_integer():
        value = int(value)  # a whole number reads the same from any column type
    return _written(without_attachments(value))


def verbatim(value: Any) -> str:
    """Any text stays as it is, null is empty, and the rest is plain JSON."""
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _decoded_text(text: str) -> str:
    if not may_be_json(text):
        return text_without_attachments(text)
    if "\\" not in text and not may_hold_attachment(text):
        return text
    try:
        value = from_json(text)
    except BrokenJson:
        value = text
    if isinstance(value, str):
        # Without an escape, nothing says that the quotation marks are not the writer's own.
        is_encoded = value is not text and "\\" in text
        return _decoded_text(value) if is_encoded else text_without_attachments(text)
    if (cleaned := without_attachments(value)) != value:
        return _written(cleaned)
    # The JSON may be the answer being judged, so its order, numbers and spacing stay as written.
    return JSON_STRING.sub(_decoded_string, _whole_characters(text))


def _decoded_string(found: re.Match[str]) -> str:
    return _quoted(json.loads(found[0]) if "\\" in found[0] else found[0][1:-1])


def _written(value: Any) -> str:
    if isinstance(value, dict):
        # Parquet gives every struct all the fields of its schema, which varies between files.
        keys = [k for k in sorted(value) if value[k] is not None or type(value) is _JsonObject]
        return "{" + ", ".join([f"{_quoted(str(k))}: {_written(value[k])}" for k in keys]) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, _LongNumber):
        return value.digits
    return json.dumps(value) if isinstance(value, int | float | None) else _quoted(str(value))


def _quoted(text: str) -> str:
    """Three quotation marks enclose a string that JSON could only write with escapes."""
    text = _decoded_text(text)
    marks = '"""' if '"' in text or "\n" in text or "\\" in text else '"'
    return marks + _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text) + marks
