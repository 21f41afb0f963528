"""How much of a slice's name an alert may hold. It leaves the machine, and stays in the record."""

import re
from dataclasses import replace
from itertools import takewhile

import polars as pl

from judgelib.logs.index import NO_SEGMENT, redactor_of, segment_columns
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.columns import TEXT_NAME
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.logged_rows import LoggedRows
from judgelib.questions.search import IN_A_ROW, Search
from judgelib.stats.causes import Slice

# ASCII alone, since other scripts write whole sentences with no spaces.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_./:][A-Za-z0-9]+)*")
_NUMBER = re.compile(r"-?\d{1,4}(\.\d{1,4}){0,2}")  # or a version
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_MOST_CHARACTERS, _MOST_WORDS = 40, 4
_TRACES = 200


def safe_name(search: Search, part: Slice) -> tuple[str, str | None]:
    """Its column, and its value if that is a segment's, or is plainly a name and not text."""
    name, config = search.named(part), search.whole.config
    if name.column in config.logs.segment_columns:  # A stored one may be older than a rule.
        return name.column, redactor_of(config.logs, config.redact).name(name.value, name.column)
    outer, *keys = name.column.split(".")  # A key of a map or of JSON may be a user's text too.
    column = ".".join([outer, *takewhile(lambda key: is_name(key.strip("_")), keys)])
    if column != name.column:
        return column, None
    is_safe = name.value in (NO_SEGMENT, "true", "false") or (
        _is_among_names(search, name) and not _was_shown(search, part)
    )
    return column, name.value if is_safe else None


def is_name(value: str) -> bool:
    """Such as pro, eu-west-1, gpt-4o-mini or 2.1. Many digits may be an account or a phone."""
    if not _NAME.fullmatch(value):
        return bool(_NUMBER.fullmatch(value))
    digits = sum(map(str.isdigit, re.sub(r"20\d\d-?[01]\d-?[0-3]\d$", "", value)))
    is_short = len(value) <= _MOST_CHARACTERS and len(_WORD.findall(value)) <= _MOST_WORDS
    return is_short and digits <= 5


def _is_among_names(search: Search, name: ColumnValue) -> bool:
    """One word may be all of a message, as its column's name or its other values give away."""
    values = search.values(name.column, [search.counted, *search.days])
    is_text = TEXT_NAME.search(name.column) or not all(re.fullmatch("[!-~]+", v) for v in values)
    return is_name(name.value) and not is_text


def _was_shown(search: Search, part: Slice) -> bool:
    """Whether the value is a word of any of some traces that have it, or lies within most."""
    name = search.named(part)
    value = name.value.lower()
    traces = _traces(search, part._replace(value=IN_A_ROW) if name.in_row else part)
    word = re.compile(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])")
    return any(map(word.search, traces)) or 2 * sum(value in t for t in traces) >= len(traces)


def _traces(search: Search, part: Slice) -> list[str]:
    """In lower case, as this criterion's judge saw them, and as each other's would."""
    config, query = search.whole.config, search.slicing_by([[part.column]])
    judge = search.whole.criterion(search.counted.version).judge
    inputs = dict.fromkeys([judge.input, *(own.input for own in config.criteria.values())])
    [segment] = segment_columns(query.config.logs).values()
    for counted in search.counted, *search.days:
        if part.value in search.values(part.column, [counted]):
            day = JudgedDay(query.config, counted)
            found = (rows.filter(pl.col(segment) == part.value) for rows in day.rows())
            rows = next(rows for rows in found if rows.height).sort("position").head(_TRACES)
            readers = (LoggedRows(config, replace(judge, input=i), day.fragments) for i in inputs)
            shown = zip(*(reader.read(rows) for reader in readers), strict=True)
            return ["\n".join(row.trace or "" for row in own).lower() for own in shown]
    return []
