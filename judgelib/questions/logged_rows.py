"""Judged rows as the logs hold them and as their judge saw them, under today's `redact`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice, product
from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo

import polars as pl

from judgelib.config import Config
from judgelib.config.redact import Kind
from judgelib.judge.prompt import Judge
from judgelib.logs.few_rows import narrowed
from judgelib.logs.fields import as_cell, find_value, json_column
from judgelib.logs.index import redactor_of
from judgelib.logs.items import row_sql, stamped, with_derived
from judgelib.logs.reading import read_rows
from judgelib.logs.source import Fragment
from judgelib.logs.times import local_times
from judgelib.logs.traces import ROWS, SPANS, Fields, PlainTable, read_traces, records, trace_value
from judgelib.questions.slices import SEGMENT, WHERE
from judgelib.redaction.redactor import Found, rule_names


class LoggedRow(NamedTuple):
    """One row of the logs, or one trace."""

    time: datetime | None
    trace: str | None
    fields: Fields


def under_todays_rules(config: Config, judge: Judge) -> Judge:
    """A stored judge has only a digest of each pattern, so those come from the config alone."""
    kinds = (rule for rule in judge.redact if rule in get_args(Kind))
    return replace(judge, redact=tuple(sorted({*kinds, *rule_names(config.redact)})))


class LoggedRows:
    """Reads rows of one day. The config is the user's own, without a question's filter."""

    def __init__(self, config: Config, judge: Judge, fragments: Sequence[Fragment]) -> None:
        self._logs, self._fragments = config.logs, fragments
        self._redactor = redactor_of(config.logs, config.redact)
        self._judge = under_todays_rules(config, judge)
        names = set(chain(dict(judge.derived), *{fragment.columns for fragment in fragments}))
        self._shown = judge.template.columns(names)
        self._asked = [name for name in names if name.startswith((WHERE, SEGMENT))]

    def read(self, index: pl.DataFrame) -> Iterator[LoggedRow]:
        """One for each row of an index, which is in the order of its positions."""
        for items in self._items(self._fragments, index, None):
            fields = list(map(self._fields, items))
            safe = map(self._redacted, fields) if self._redactor.rules else fields
            yield from map(LoggedRow, self._times(items), self._traces(fields), safe, strict=True)

    def for_the_judge(self, index: pl.DataFrame) -> Iterator[tuple[datetime | None, Fields]]:
        """Of a few rows: each one's time, and all that the judge needs, not yet redacted."""
        logs = self._logs
        is_enough = dict(self._judge.derived).items() <= row_sql(logs).items()
        columns = list({*self._shown, logs.time}) if is_enough and ROWS not in self._shown else None
        lacking = dict.fromkeys(set(self._shown) - dict(self._judge.derived).keys())
        positions = index[SPANS].explode() if logs.group else index["position"]
        fragments = narrowed(self._fragments, positions.unique().sort().to_numpy())
        for items in self._items(fragments, index, columns):
            fields = (stamped(lacking | self._fields(rows), logs) for rows in items)
            yield from zip(self._times(items), fields, strict=True)

    def _redacted(self, fields: Fields) -> Fields:
        return {name: self._redactor.value(value, Found(), name) for name, value in fields.items()}

    def _items(
        self, fragments: Sequence[Fragment], index: pl.DataFrame, columns: list[str] | None
    ) -> Iterator[list[list[Fields]]]:
        """Batches, in which an item is a trace's rows or a single row."""
        if self._logs.group:
            return (traces for _, traces in read_traces(fragments, index, columns))
        batches = read_rows(fragments, columns, index["position"].to_numpy())
        return ([[row] for row in records(table)] for _, table in batches)

    def _fields(self, rows: list[Fields]) -> Fields:
        for row, name in product(rows, self._asked):
            row.pop(name, None)
        if not self._logs.group:
            return rows[0]
        return {name: trace_value(rows, name) for name in dict.fromkeys(chain(*rows, [ROWS]))}

    def _times(self, items: list[list[Fields]]) -> list[datetime | None]:
        """A trace has that of its earliest row."""
        logs = self._logs
        cells = [as_cell(find_value(row, logs.time)) for rows in items for row in rows]
        times = iter(local_times(pl.Series(json_column(cells)), logs))
        firsts = (min(filter(None, islice(times, len(rows))), default=None) for rows in items)
        return [time and time.replace(tzinfo=ZoneInfo(logs.timezone)) for time in firsts]

    def _traces(self, fields: list[Fields]) -> list[str | None]:
        rows: Sequence[Mapping[str, Any]] = fields
        if derived := dict(self._judge.derived):  # which the config may since have changed
            rows = [with_derived(stamped(own, self._logs), derived) for own in fields]
        columns = {name: [as_cell(find_value(row, name)) for row in rows] for name in self._shown}
        texts = self._judge.render(PlainTable(columns, len(rows))).texts
        return [text or None for text in texts.to_pylist()]
