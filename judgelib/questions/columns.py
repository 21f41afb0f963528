"""Which columns of the logs may be searched for a cause: those of few values, and no trace text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from judgelib.config import Config
from judgelib.config.logs import OVERALL
from judgelib.gathering import gather
from judgelib.judge.prompt import read_from_rows
from judgelib.judge.template import Template
from judgelib.logs.fields import outer_names
from judgelib.logs.index import as_names, redactor_of, series
from judgelib.logs.reading import read_rows
from judgelib.logs.source import Fragment
from judgelib.logs.sql import sources_of
from judgelib.logs.traces import ROWS, records

MOST_COLUMNS, MOST_VALUES, MOST_CHARACTERS = 64, 200, 80
KEYED_ROWS = 200_000  # beyond it, the keys of JSON text are too slow to read
_FRAGMENTS, _ROWS_OF_EACH = 8, 100  # in the sample that shows which keys there are
_MOST_DEPTH = 4
_ROWS_AT_ONCE = 100_000
_NO_NAME = r"^[\[{]|\n|^\d{4}[-/]\d\d[-/]\d\d([T ]|$)"  # a structure, prose or a date
# Tracing tools keep a span's text under names such as these, where `transcript` finds it.
_TEXT_NAME = re.compile(
    r"(?i)input|output|content|message|prompt|completion|argument|result|text|document|event|error"
    r"|exception|query|question|answer|response|request|reason|instruction|body|parameter"
)


def few_valued(
    config: Config, templates: Sequence[Template], days: Sequence[Sequence[Fragment]]
) -> list[str]:
    """Each such column that is not a configured segment. Those with the fewest values come first.

    `days` holds each day's fragments, and the first day says which columns there are.
    """
    logs = config.logs
    is_small = sum(f.rows for day in days for f in day) <= KEYED_ROWS
    every = _column_names(days[0], with_json=is_small)
    roles = {logs.id, logs.time, logs.cluster, logs.version, OVERALL, ROWS, *logs.segment_columns}
    roles |= {logs.group.row_id, *logs.group.order_by} if logs.group else set()
    redactor, text = redactor_of(logs, config.redact), _TraceText(config, templates, every)
    columns = {
        name: set[str]()
        for name, is_plain in every.items()
        if is_plain and name not in roles and name not in text.columns
        # A key may be a user's own text.
        if name.isprintable() and len(name) <= MOST_CHARACTERS and redactor.name(name) == name
    }
    for fragments in days:
        values = _values(fragments, list(columns))
        columns = {name: columns[name] | own for name, own in values.items()}
    sizes = {n: len(own) for n, own in columns.items() if own and not text.may_be_in(n, own)}
    return sorted(sizes, key=lambda name: (sizes[name] == 1, sizes[name]))


class _TraceText:
    """What the templates read, directly or by way of a derived column."""

    def __init__(
        self, config: Config, templates: Sequence[Template], names: Collection[str]
    ) -> None:
        self._derive = config.logs.derive
        known = {outer for name in names for outer in (name, *outer_names(name))}
        read, self._has_rows = set[str](), False
        for template in templates:
            for path in template.paths:
                # `a.items()` and `a.get("b")` read all of a.
                prefixes = (".".join(path[:length]) for length in range(len(path), 0, -1))
                read |= set(islice(filter(known.__contains__, prefixes), 1))
            if config.logs.group and ROWS in template.names:
                self._has_rows = True
                read |= set(read_from_rows(template.code, known))
        sources = sources_of(self._derive)
        read |= {source for column, source in sources if column in read}
        self.columns = {name for name in names if _lies_within(name, read)}
        self._made_of_text = {
            column
            for column, source in sources
            if source in known or not known.isdisjoint(outer_names(source))
            if _lies_within(source, read) or self._is_text_of_rows(source)
        }

    def may_be_in(self, name: str, values: Iterable[str]) -> bool:
        """A number is not text, and nor is a word that the user's own SQL spells."""
        if name not in self._made_of_text and not self._is_text_of_rows(name):
            return False
        sql = self._derive.get(name, "")
        return not all(re.fullmatch(r"true|false|-?\d{1,4}", v) or f"'{v}'" in sql for v in values)

    def _is_text_of_rows(self, name: str) -> bool:
        return self._has_rows and bool(_TEXT_NAME.search(name))


def _lies_within(name: str, columns: set[str]) -> bool:
    return not columns.isdisjoint([name, *outer_names(name)])


def _column_names(fragments: Sequence[Fragment], *, with_json: bool) -> dict[str, bool]:
    """Every column and field, and whether its values may be plain. Common keys come first."""
    names = dict.fromkeys((name for f in fragments for name in f.columns), True)
    names.pop(ROWS, None)
    seen, unfit = Counter[str](), set[str]()
    for fragment in fragments[:: -(-len(fragments) // _FRAGMENTS)]:
        for _, table in islice(read_rows([fragment], None), 1):
            spread = range(0, len(table), -(-len(table) // _ROWS_OF_EACH))
            for row in records(table.take(list(spread))):
                for name, value in _fields(row, "", with_json):
                    seen[name] += value is not None
                    if isinstance(value, dict | list) or len(str(value)) > MOST_CHARACTERS:
                        unfit.add(name)
    keys = (name for name, _ in seen.most_common() if name not in names and name not in unfit)
    names |= dict.fromkeys(islice(keys, 2 * MOST_COLUMNS), True)
    return names | dict.fromkeys(unfit, False)


def _fields(row: dict[str, Any], outer: str, with_json: bool) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        name, inner = f"{outer}{key}", value
        if with_json and isinstance(value, str) and value.startswith("{"):
            with suppress(msgspec.DecodeError, RecursionError):
                inner = msgspec.json.decode(value)
        yield name, inner
        if isinstance(inner, dict) and name.count(".") < _MOST_DEPTH:
            yield from _fields(inner, f"{name}.", with_json)


def _values(fragments: Sequence[Fragment], columns: Sequence[str]) -> dict[str, set[str]]:
    """A sample may make a column look small, so all its rows are seen before it is counted."""
    found = {name: set[str]() for name in columns}
    for some in gather(fragments, lambda fragment: fragment.rows, _ROWS_AT_ONCE):
        for _, table in read_rows(some, list(found)) if found else ():
            for name, known in list(found.items()):
                names = _distinct(table, name)
                known.update(() if names is None else names)
                if names is None or len(known) > MOST_VALUES:
                    del found[name]
    return found


def _distinct(table: pa.Table, name: str) -> pl.Series | None:
    """None unless they are few, and are names."""
    kind = table[name].type
    if kind.num_fields or pa.types.is_temporal(kind):
        return None
    with suppress(pa.ArrowNotImplementedError):  # far less is then left to convert
        table = pa.table({name: pc.unique(table[name])})
    if len(values := series(table, name).unique()) > MOST_VALUES + 1:
        return None
    names = as_names(values).drop_nulls()
    is_unfit = names.str.contains(_NO_NAME) | (names.str.len_chars() > MOST_CHARACTERS)
    return None if is_unfit.any() else names
