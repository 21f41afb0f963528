"""Which columns of the logs may be searched for a cause: those of few values, and no trace text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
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
from judgelib.logs.reading import BATCH_BYTES, read_rows
from judgelib.logs.source import Fragment
from judgelib.logs.sql import sources_of
from judgelib.logs.traces import ROWS, records
from judgelib.redaction.search import WITH_DIGEST

MOST_COLUMNS, MOST_VALUES, MOST_CHARACTERS = 64, 200, 80
KEYED_ROWS = 200_000  # beyond it, the keys of JSON text are too slow to read
_FRAGMENTS, _ROWS_OF_EACH = 8, 100  # in the sample that shows which keys there are
_SAMPLED_OF_EACH = 5000  # in the one that shows which columns have few values
_MOST_DEPTH = 4
_ROWS_AT_ONCE = 100_000
_NO_NAME = re.compile(r"^[\[{]|\n|^\d{4}[-/]\d\d[-/]\d\d([T ]|$)")  # a structure, prose or a date
# Tracing tools keep a span's text under names such as these, where `transcript` finds it.
TEXT_NAME = re.compile(
    r"(?i)input|output|content|message|prompt|completion|argument|result|text|document|event|error"
    r"|exception|query|question|answer|response|request|reason|instruction|body|parameter"
)


class Candidates:
    """The columns that may be searched, other than the configured segments, as a sample shows them.

    `days` holds each day's fragments, and the first day says which keys there are.
    """

    def __init__(
        self, config: Config, templates: Sequence[Template], days: Sequence[Sequence[Fragment]]
    ) -> None:
        logs, self._days = config.logs, days
        is_small = sum(f.rows for day in days for f in day) <= KEYED_ROWS
        every = _column_names(days[0], with_json=is_small)
        every |= {name: True for f in chain(*days[1:]) for name in f.columns if name not in every}
        roles = {logs.id, logs.time, logs.cluster, logs.version, OVERALL, ROWS}
        roles |= {*logs.segment_columns}
        roles |= {logs.group.row_id, *logs.group.order_by} if logs.group else set()
        self._redactor = redactor_of(logs, config.redact)
        self._text = _TraceText(config, templates, every)
        self._trace_id = logs.id if logs.group else None
        self._values = {
            name: set[str]()
            for name, is_plain in every.items()
            if is_plain and name not in roles and name not in self._text.columns
            # A key may be a user's own text.
            if name.isprintable() and len(name) <= MOST_CHARACTERS
            if self._redactor.name(name) == name
        }
        self._varying = set[str]()
        self.is_whole = False  # whether every row has been seen
        self.read(in_full=is_small)

    def read(self, *, in_full: bool) -> None:
        """Drop the columns that the rows, or a sample of them, show to be unfit."""
        self.is_whole = in_full
        for fragments in self._days:
            found = {name: set[str]() for name in self._values}
            for table in self._tables(fragments, found):
                for name, known in list(found.items()):
                    names = _distinct(table, name)
                    known.update(() if names is None else names)
                    if names is None or not self.is_fit(name, known):
                        del found[name]
                    elif len(known) > 1 and self._varies(table, name):
                        self._varying.add(name)
            self._values = {name: self._values[name] | own for name, own in found.items()}

    def names(self) -> list[str]:
        """Those with the fewest values first. One that a sample shows empty may have rare ones."""
        sizes = {name: len(own) for name, own in self._values.items() if own or not self.is_whole}
        return sorted(sizes, key=lambda name: (not sizes[name], sizes[name] == 1, sizes[name]))

    @property
    def values(self) -> dict[str, set[str]]:
        """Those that were seen of each of the `names`, as they were logged."""
        return {name: self._values[name] for name in self.names()}

    def within_traces(self, name: str) -> list[str]:
        """A column's values, if the rows of one trace differ in it. None is redacted."""
        values = sorted(self._values[name]) if name in self._varying else []
        return [value for value in values if self._redactor.name(value, name) == value]

    def is_fit(self, name: str, values: Collection[str]) -> bool:
        """Whether one day's values are few, and are names. They may have been redacted."""
        plain = (WITH_DIGEST.sub(b"-", value.encode()).decode() for value in values)
        return (
            len(values) <= MOST_VALUES
            and not any(len(value) > MOST_CHARACTERS or _NO_NAME.search(value) for value in plain)
            and not self._text.may_be_in(name, values)
        )

    def _tables(self, fragments: Sequence[Fragment], names: Collection[str]) -> Iterator[pa.Table]:
        """`names` shrinks as they are read."""
        parts = gather(fragments, lambda fragment: fragment.rows, _ROWS_AT_ONCE)
        for some in parts if self.is_whole else ([own] for own in _spread(fragments)):
            columns = [*names, *filter(None, [self._trace_id])]
            batches = read_rows(some, columns, batch_bytes=BATCH_BYTES * self.is_whole)
            for _, table in islice(batches, None if self.is_whole else 1) if names else ():
                yield table if self.is_whole else table.slice(0, _SAMPLED_OF_EACH)

    def _varies(self, table: pa.Table, name: str) -> bool:
        if not self._trace_id or name in self._varying:
            return False
        pairs = {"id": series(table, self._trace_id), "value": as_names(series(table, name))}
        return bool(pl.DataFrame(pairs).drop_nulls().unique()["id"].is_duplicated().any())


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
        return self._has_rows and bool(TEXT_NAME.search(name))


def _lies_within(name: str, columns: set[str]) -> bool:
    return not columns.isdisjoint([name, *outer_names(name)])


def _column_names(fragments: Sequence[Fragment], *, with_json: bool) -> dict[str, bool]:
    """Every column and field, and whether its values may be plain. Common keys come first."""
    names = dict.fromkeys((name for f in fragments for name in f.columns), True)
    names.pop(ROWS, None)
    seen, unfit = Counter[str](), set[str]()
    for fragment in _spread(fragments):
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


def _spread(fragments: Sequence[Fragment]) -> Sequence[Fragment]:
    return fragments[:: -(-len(fragments) // _FRAGMENTS) or 1]


def _distinct(table: pa.Table, name: str) -> pl.Series | None:
    """None unless they are few and plain."""
    kind = table[name].type
    if kind.num_fields or pa.types.is_temporal(kind):
        return None
    with suppress(pa.ArrowNotImplementedError):  # far less is then left to convert
        table = pa.table({name: pc.unique(table[name])})
    if len(values := series(table, name).unique()) > MOST_VALUES + 1:
        return None
    return as_names(values).drop_nulls()
