"""`failures`: the failed rows of a day, slice or theme, in a file to hand to an engineer."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl
import pyarrow as pa

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError, suggest
from judgelib.logs.index import NO_SEGMENT, segment_columns
from judgelib.logs.traces import PLACE_IN_LOGS, Fields
from judgelib.questions.baseline import NoBaseline, baseline_of
from judgelib.questions.failed_rows import (
    VERDICT,
    draw,
    is_failure,
    judged_rows,
    with_safe_ids,
    with_safe_reasoning,
)
from judgelib.questions.judged_day import JudgedDay
from judgelib.questions.logged_rows import LoggedRows
from judgelib.questions.query import Query, criteria_asked
from judgelib.questions.row_file import Row, RowFile
from judgelib.questions.slices import WHERE, Slicing
from judgelib.questions.themes import Themes, themes_of
from judgelib.questions.unanswered import LogsExpired, NoRows
from judgelib.store.day_counts import DayCounts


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
    theme: str | None = None,
    criterion: str | None = None,
    label: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> list[Failures]:
    """Write a day's failed rows with their traces and reasoning, as CSV, JSONL or Parquet.

    `where` is SQL, `theme` an id from `why`, and `label` one to take in place of the failing ones.
    `limit` keeps a random sample, the same each time, in which the criteria have equal parts.
    """
    file, slicing = RowFile(config, Path(out), overwrite=overwrite), Slicing(where=where)
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be 1 or more, not {limit}.")
    asked, unpublished, period = list[_Asked](), list[Failures](), Period.of(day)
    for name in _with_label(config, criteria_asked(config, criterion), label):
        query, result = Query(config, name, slicing), Failures(name, str(out))
        try:
            asked.append(_Asked(config, query, query.days(period)[0], label, result))
        except NoRows as error:
            result.notes.append(str(error))
            unpublished.append(result)
    if not asked:
        raise NoRows(unpublished[0].notes[0])
    if theme is not None:
        asked, unpublished = [_with_theme(asked, theme)], []
    file.write(_columns(config), _rows(asked, limit))
    if file.cut_cells:
        note = f"Cells that were cut to fit a spreadsheet: {file.cut_cells:,}. JSONL cuts none."
        asked[-1].result.notes.append(note)
    return [own.result for own in asked] + unpublished


class _Asked:
    """The rows that are asked for of one criterion."""

    def __init__(
        self, config: Config, query: Query, counted: DayCounts, label: str | None, result: Failures
    ) -> None:
        self._config, self._query, self.counted, self.result = config, query, counted, result
        result.judge_version = counted.version
        self._criterion = criterion = config.criteria[query.name]
        self._is_wanted = is_failure(criterion, counted)
        if label is not None:
            self._is_wanted = pl.col("label") == Choices(criterion.labels).match(label)
        self._theme: tuple[Themes, str] | None = None

    def keep_to(self, theme: str) -> bool:
        """Whether the theme is one of this criterion's, as `why` finds them."""
        query, baseline = Query(self._config, self._query.name, Slicing()), []
        with suppress(NoBaseline):
            baseline = baseline_of(query, self.counted.day)
        themes = themes_of(query, self.counted, baseline)
        self.result.theme = next((own.name for own in themes.found if own.id == theme), None)
        self._theme = themes, theme
        self._is_wanted &= is_failure(self._criterion, self.counted)
        return self.result.theme is not None

    def rows(self, limit: int | None) -> Iterator[Row]:
        day = self._open()
        parts: Iterable[pl.DataFrame] = map(self._narrowed, self._wanted(day))
        if limit is not None:
            parts = [draw(parts, limit)]
        for part in parts:
            self.result.n_written += part.height
            yield from self._with_traces(part, day)
        self.result.notes += self._notes(day)

    def _open(self) -> JudgedDay | None:
        try:
            return JudgedDay(self._query.config, self.counted)
        except InputError as error:  # Even their folder may be gone.
            if self._query.slicing.where:
                raise _for_the_filter(error) from None
            self.result.notes.append(str(error))
            return None

    def _wanted(self, day: JudgedDay | None) -> Iterator[pl.DataFrame]:
        """Those that the logs have, with their positions. Then, with no filter, any others."""
        found, in_slice, where = pl.Series(dtype=pl.UInt64), 0, self._query.slicing.where
        try:
            for rows in day.rows(["reasoning"]) if day else ():
                if where:
                    column = segment_columns(self._query.config.logs)[WHERE]
                    rows = rows.filter(pl.col(column) != NO_SEGMENT)
                in_slice += rows.height
                wanted = rows.filter(self._is_wanted)
                found.append(wanted["id"].hash())
                yield wanted.filter(~pl.col("is_forgotten")).select(*VERDICT, PLACE_IN_LOGS)
        except LogsExpired as error:
            if where:
                raise _for_the_filter(error) from None
            self.result.notes.append(str(error))
        if where and not in_slice:
            raise NoRows(f"--where is true of no row of {self.counted.day}: {where}")
        for rows in () if where else judged_rows(self._config, self.counted):
            wanted = with_safe_ids(self._config, rows.filter(self._is_wanted))
            yield wanted.filter(~pl.col("id").hash().is_in(found.implode()))

    def _narrowed(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = with_safe_reasoning(self._config, rows)
        if self._theme and rows.height:
            themes, theme = self._theme
            rows = rows.filter(themes.has(theme, rows["reasoning"]))
        self.result.n_matching += rows.height
        return rows

    def _with_traces(self, rows: pl.DataFrame, day: JudgedDay | None) -> Iterator[Row]:
        rows = rows.with_columns(criterion=pl.lit(self._query.name))
        if day and "position" in rows.columns:
            judge = self._query.criterion(self.counted.version).judge
            index = rows.drop_nulls("position").sort("position")
            logged = LoggedRows(self._config, judge, day.fragments).read(index)
            for verdict, own in zip(_verdicts(index), logged, strict=True):
                yield Row(verdict | {"time": own.time, "trace": own.trace}, own.fields)
            rows = rows.filter(pl.col("position").is_null())
        self.result.n_without_trace += rows.height
        yield from (Row(verdict, {}) for verdict in _verdicts(rows))

    def _notes(self, day: JudgedDay | None) -> Iterator[str]:
        if lacking := self.result.n_without_trace:
            yield f"Rows that have only their id, label, reasoning and weight: {lacking:,}."
        files = {fragment.file.version for fragment in day.fragments} if day else set()
        if self.result.n_written > lacking and not files <= set(self.counted.sources):
            yield "The logs have changed since the day was judged, so a trace may differ too."
        if not self._criterion.passing:
            high = self._criterion.upper_side
            low = [label for label in self._criterion.applicable if label not in high]
            yield f"There is no `passing`, so failures are the low scores: {', '.join(low)}."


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


def _with_theme(asked: list[_Asked], theme: str) -> _Asked:
    if found := next((own for own in asked if own.keep_to(theme)), None):
        return found
    day = asked[0].counted.day
    raise InputError(
        f"{day} has no theme {theme!r}. Ids change when that day or the week before it is judged "
        f"again, or a row is forgotten. `judgelib why CONFIG --date {day}` gives the current "
        "ones."
    )


def _for_the_filter(error: InputError) -> InputError:
    if not isinstance(error, LogsExpired):
        return error
    return LogsExpired(f"{error} --where needs them. Without it, ids and reasoning are written.")
