"""`failures`: the failed rows of a day, slice or theme, in a file to hand to an engineer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow as pa

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError, suggest
from judgelib.logs.traces import Fields
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.failed_rows import VERDICT, draw, with_safe_reasoning
from judgelib.questions.failures.selection import SelectedRows, Selection
from judgelib.questions.logged_rows import LoggedRows
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.row_file import Row, RowFile
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import Themes, no_such_theme, themes_on
from judgelib.questions.unanswered import NoRows


@dataclass
class Failures:
    """What `failures` wrote of one criterion."""

    criterion: str
    path: str
    judge_version: str | None = None  # None if the day is not published
    n_matching: int = 0  # judged rows that were asked for
    n_written: int = 0  # fewer only under a limit
    n_without_trace: int = 0  # of those written
    theme: str | None = None  # its name
    notes: list[str] = field(default_factory=list)


def failures(
    config: Config,
    day: date | str,
    out: str | Path,
    *,
    where: str | None = None,
    segments: Sequence[tuple[str, str]] = (),
    in_row: Literal["any", "no"] | None = None,
    theme: str | None = None,
    criterion: str | None = None,
    label: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> list[Failures]:
    """Write a day's failed rows with their traces and reasoning, as CSV, JSONL or Parquet.

    `where` is SQL, and `segments` are columns, each with a value as `rate` and `why` spell it.
    `theme` is an id from `why`, and `label` one to take in place of the failing ones.
    `limit` keeps a random sample, the same each time, in which the criteria have equal parts.
    """
    values = tuple(ColumnValue(column, str(own), in_row=in_row) for column, own in segments)
    selection = Selection(where, values, theme, label)
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be 1 or more, not {limit}.")
    file = RowFile.at(config, Path(out), overwrite=overwrite)
    return write_failures(config, day, selection, criterion, file, limit=limit)


def write_failures(
    config: Config,
    day: date | str,
    selection: Selection,
    criterion: str | None,
    file: RowFile,
    *,
    limit: int | None = None,
    is_withheld: Callable[[str, str | None], bool] = lambda _id, _trace: False,
) -> list[Failures]:
    """`is_withheld` is given each row's id and trace."""
    path = file.path
    queries, unpublished, period = list[Query](), list[Failures](), Period.of(day)
    for name in _with_label(config, criteria_asked(config, criterion), selection.label):
        try:
            (query := Query(config, name, Slicing())).days(period)
            queries.append(query)
        except NoRows as error:
            unpublished.append(Failures(name, str(path), notes=[str(error)]))
    if not queries:
        raise NoRows(unpublished[0].notes[0])
    themes = None
    if selection.theme is not None:
        query, themes = _with_theme(queries, period.first, selection.theme)
        queries, unpublished = [query], []
    asked = [_Asked(query, period, selection, themes, path, is_withheld) for query in queries]
    file.write(_columns(config), _rows(asked, limit))
    if file.cut_cells:
        note = f"Cells that were cut to fit a spreadsheet: {file.cut_cells:,}. JSONL cuts none."
        asked[-1].result.notes.append(note)
    return [own.result for own in asked] + unpublished


class _Asked:
    """The rows that are asked for of one criterion."""

    def __init__(
        self,
        query: Query,
        day: Period,
        selection: Selection,
        themes: Themes | None,
        path: Path,
        is_withheld: Callable[[str, str | None], bool],
    ) -> None:
        [counted] = query.days(day)
        self._query, self._themes, self._is_withheld = query, themes, is_withheld
        self._selected = SelectedRows(query.config, counted, selection)
        self.result = Failures(query.name, str(path), counted.version)
        if themes and selection.theme:
            self.result.theme = themes.named(selection.theme).name

    def rows(self, limit: int | None) -> Iterator[Row]:
        result = self.result
        parts: Iterable[pl.DataFrame] = map(self._narrowed, self._selected.parts(list(VERDICT)))
        if limit is not None:
            parts = [draw(parts, limit)]
        for row in chain.from_iterable(map(self._with_traces, parts)):
            if not self._is_withheld(row.ours["id"], row.ours.get("trace")):
                result.n_written += 1
                result.n_without_trace += "trace" not in row.ours
                yield row
        lacking = result.n_without_trace
        result.notes += self._selected.cautions(has_traces=result.n_written > lacking)
        if lacking:
            note = f"Rows that have only their id, label, reasoning and weight: {lacking:,}."
            result.notes.append(note)

    def _narrowed(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = with_safe_reasoning(self._query.config, rows)
        if self._themes and (theme := self._selected.selection.theme):
            rows = rows.filter(self._themes.has(theme, rows["reasoning"]))
        self.result.n_matching += rows.height
        return rows

    def _with_traces(self, rows: pl.DataFrame) -> Iterator[Row]:
        query, selected = self._query, self._selected
        rows = rows.with_columns(criterion=pl.lit(query.name))
        if "position" in rows.columns and len(index := rows.drop_nulls("position")):
            judge, index = query.judge(selected.counted.version), index.sort("position")
            logged = LoggedRows(query.config, judge, selected.fragments).read(index)
            for verdict, own in zip(_verdicts(index), logged, strict=True):
                yield Row(verdict | {"time": own.time, "trace": own.trace}, own.fields)
            rows = rows.filter(pl.col("position").is_null())
        yield from (Row(verdict, {}) for verdict in _verdicts(rows))


def _verdicts(rows: pl.DataFrame) -> Iterator[Fields]:
    return rows.select("criterion", *VERDICT).iter_rows(named=True)


def _rows(asked: list[_Asked], limit: int | None) -> Iterator[Row]:
    for done, own in enumerate(asked):
        yield from own.rows(limit and math.ceil(limit / (len(asked) - done)))
        limit = limit and limit - own.result.n_written


def _columns(config: Config) -> dict[str, pa.DataType]:
    names = "criterion", "id", "time", "label", "reasoning", "weight", "trace"
    others = {"time": pa.timestamp("us", config.logs.timezone), "weight": pa.float64()}
    return {name: others.get(name, pa.large_string()) for name in names}


def _with_label(config: Config, names: list[str], label: str | None) -> list[str]:
    """Those of the criteria that have the label."""
    labels = {name: config.criteria[name].labels for name in names}
    if found := [n for n in names if label is None or Choices(labels[n]).match(label) is not None]:
        return found
    known = dict.fromkeys(own for name in names for own in labels[name])
    raise InputError(f"--label: {label!r} is no label. {suggest(str(label), known)}")


def _with_theme(queries: list[Query], day: date, theme: str) -> tuple[Query, Themes]:
    """The criterion that has the theme."""
    for query in queries:
        if theme in (themes := themes_on(query, day)):
            return query, themes
    raise no_such_theme(day, theme)
