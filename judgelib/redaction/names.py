"""The names that say what a value is, and where the values that are given to a name lie."""

import re
from collections.abc import Callable, Iterator

from judgelib.redaction.spans import Shape, Span

_WHICH = (
    r"s?(?:[_-]?(?:\d\d?|base|value|prod(?:uction)?|staging|dev|test|live|old|new"
    r"|confirm(?:ation)?))?"
)
PASSWORD = rf"(?:(?i:(?:pass(?:word|wd|phrase|code)|pwd|db_pass){_WHICH})|_PASS)"
KEY = (
    r"(?i:(?:secret|(?:api|app|auth|secret|access|private|account|subscription|encryption|signing"
    rf"|master|licen[sc]e)[ _-]?key){_WHICH})"
)
TOKEN = rf"(?i:(?:token|authorization|credential){_WHICH})"
PHONE = (
    r"(?:(?i:(?:\b|_)(?:(?:tele|cell|mobile)?phones?|tel|mobile|cell|fax|whatsapp|msisdn"
    r"|contact[ _-]?number|(?:call|text|reach) (?:me|us) (?:at|on)))|Phones?)"
    r"(?i:[ _-]?(?:numbers?|num|no))?"
)
# From a name to its value: in code, JSON, YAML, a URL, XML, Markdown and its tables, or prose.
IS = r"""["'`*_]{0,3}\]?(?:[ \t]*(?::=|=>|[:=|])| (?:is|are)(?::| ))(?:[*_]{1,2}[ \t\r\n])?[ \t]*"""
# The fields that hold what their object is named for, as `number` does under `phone`.
_INNER = (
    r"(?i:number|value|raw|text|e164|(?:inter)?national|formatted|home|work|office|main|primary"
    r"|secondary|key|old|new|current|prod(?:uction)?|staging|dev|test|live|\d+)"
)
_TELLING = re.compile(rf"(.*(?:{PASSWORD}|{KEY}|{TOKEN}|{PHONE}|(?i:cookie)))(?:\.{_INNER})*")
is_inner = re.compile(_INNER).fullmatch

# Each of these ends where another name's could begin, so that time stays linear.
_BRACKETED = re.compile(rb"\[[^\[\]]*|\{[^{}\[\]]*")
_LINE = rb"(?![^\n]*:[*_ \t\r]*(?:\n|\Z))[^\n]*+"
_LINES = re.compile(rb"\s*+(?:```\w*\n)?%b(?:\n[-* \t]%b)*+" % (_LINE, _LINE))
_ELEMENT = re.compile(rb"[\[,]\s*")
_FIELD = re.compile(rb"""[{,]\s*+["']?%b["']?\s*[:=]\s*""" % _INNER.encode())
_ENTRY = re.compile(rb"(?m)^[ \t]*(?:[-*] +)?(?:%b: +)?" % _INNER.encode())
_ends_line = re.compile(rb"""["'`*]{0,3}[ \t\r]*(?:\n|\Z)""").match
_opens_lines = re.compile(rb":[*_ \t]*\r?\n").search
_is_plural = re.compile(rb"(?i)(?:phone|number|key|token|word|secret)s").search
_NEXT = re.compile(rb"""["'`*]{0,3}(?:[,;/]| and| or){1,2} *""")

type ValueAt = Callable[[bytes, int], Span | None]


def telling_name(field: str) -> str | None:
    """The part of a field's name that may make a match of a value that is none by itself."""
    found = _TELLING.fullmatch(field[-64:])
    return found[1] if found else None


def given_to(name: str, value_at: ValueAt, *, unless: str = "") -> Shape:
    """The value after a name, or each of a list of them. `unless` are names that end alike."""
    is_other = re.compile(unless.encode()).search if unless else None

    def take(text: bytes, start: int, end: int) -> list[Span]:
        if is_other and is_other(text, max(0, start - 16), end):
            return []
        if group := _BRACKETED.match(text, end):
            items = (_FIELD if b"{" in group[0] else _ELEMENT).finditer(text, *group.span())
            return [span for item in items if (span := value_at(text, item.end()))]
        if opening := _opens_lines(text, start, end + 2):
            return list(_on_lines(text, opening.end(), value_at))
        spans, span = [], value_at(text, end)
        while span:
            spans.append(span)
            more = _is_plural(text, start, end) and _NEXT.match(text, span[1])
            span = value_at(text, more.end()) if more else None
        return spans

    return Shape(name + IS, take)


def after(head: str, ahead: str, value_at: ValueAt) -> Shape:
    """The one value that follows `head`, where the text goes on as `ahead` does."""
    find_head = re.compile(head.encode()).match

    def take(text: bytes, start: int, end: int) -> list[Span]:
        span = (found := find_head(text, start, end)) and value_at(text, found.end())
        return [span] if span else []

    return Shape(head + ahead, take)


def _on_lines(text: bytes, at: int, value_at: ValueAt) -> Iterator[Span]:
    """Values with a line each, as in YAML, a Markdown list or a code block."""
    lines = _LINES.match(text, at)
    for entry in _ENTRY.finditer(text, *lines.span()) if lines else ():
        if (span := value_at(text, entry.end())) and _ends_line(text, span[1]):
            yield span
