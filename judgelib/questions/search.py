"""The search for a day's causes: which days and columns it reads, and their counts."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from statistics import median_high

import numpy as np

from judgelib import gate
from judgelib.config import Config
from judgelib.config.logs import crossed
from judgelib.dates import Period
from judgelib.days.pooling import pooled_counts
from judgelib.errors import InputError
from judgelib.judge.template import compile_template
from judgelib.logs.index import NO_SEGMENT, redactor_of
from judgelib.logs.source import Fragment
from judgelib.metrics.grades import as_rate
from judgelib.questions.baseline import baseline_of
from judgelib.questions.column_values import ColumnValue, sql_for
from judgelib.questions.columns import MOST_COLUMNS, Candidates
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.questions.unanswered import LogsExpired
from judgelib.questions.wide_query import WideQuery
from judgelib.stats.causes import NEW, Finding, Slice, Table, find_causes
from judgelib.stats.class_measures import Measure
from judgelib.stats.drop import WEEK
from judgelib.store.classes import Classes
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.threads import map_ahead

BASELINE_ROWS = 1_500_000  # the most that are read, unless one day has more
IN_A_ROW = "yes"  # in a column that says whether any row of a trace has some value
_DAYS_AT_ONCE = 2
_MOST_MISPLACED = 0.02  # of a day's passes or failures; with more, its logs no longer stand for it
_NEARLY_ALL, _FAR = 0.95, 0.5


class Search:
    """One criterion's day against the week before. `query` has a breakdown for each column.

    Under `logs.group`, each value of a column that varies within a trace is a column too.
    """

    def __init__(self, whole: Query, counted: DayCounts, *, reads_logs: bool = True) -> None:
        self.whole, self.counted = whole, counted
        self.baseline = baseline_of(whole, counted.day)
        self.notes: list[str] = []
        self._config: Config = whole.config
        self._redactor = redactor_of(whole.config.logs, whole.config.redact)
        criterion = whole.config.criteria[whole.name]
        classes = Classes.of(criterion) if criterion.ordered and not criterion.passing else None
        self.mean = classes and Measure.mean(classes.values)  # what is searched, if not a rate
        self._in_any_row: dict[str, Slice] = {}
        self.reads_logs = reads_logs
        if reads_logs:
            try:
                self._search_the_logs()
                return
            except InputError as error:  # They have expired or changed, or their folder has gone.
                self.reads_logs = False
                self.notes = [f"{error} Only the stored segments were searched."]
        self.days, self._in_any_row = self.baseline, {}
        self._start([name for name in self._config.logs.segment_columns if self._is_stored([name])])

    @property
    def columns(self) -> list[str]:
        """Those of the logs that were searched."""
        return [name for name in self._columns if name not in self._in_any_row]

    def findings(self) -> list[Finding]:
        return find_causes(self._table, self._recount)

    def as_rate(self, counts: Counts) -> Counts:
        return as_rate(counts, self.mean) if self.mean else counts

    def named(self, part: Slice) -> ColumnValue:
        if own := self._in_any_row.get(part.column):
            return ColumnValue(*own, in_row="no" if part.value == NO_SEGMENT else "any")
        # A stored segment may be older than a `redact` rule.
        return ColumnValue(part.column, self._redactor.name(part.value, part.column))

    def values(self, column: str, days: Sequence[DayCounts]) -> set[str]:
        """Those that are not blank."""
        rows = (counts for day in days for counts in self.query.sliced(day).counts[1:])
        return {c.segment for c in rows if c.dimension == column} - {NO_SEGMENT}

    def newcomers(self) -> list[ColumnValue]:
        """New values that took over from steady ones. They leave no rest to stand out from."""
        days = self.counted, *self.days
        rows = self._table.counts[3, list(map(self._age, days))]
        shares = rows / [[day.counts[0].applicable_rows or 1] for day in days]
        slices, today, before = self._table.slices, shares[0], shares[1:]
        steady = {s.column for s in compress(slices, (before > 0).sum(0) > 1)}
        is_new = (today >= _NEARLY_ALL) & (before.max(0) < NEW)
        return [self.named(s) for s in compress(slices, is_new) if s.column in steady]

    def most_unjudged(self) -> tuple[ColumnValue, float] | None:
        """On an incomplete day, a slice with far more than its share of them, and that share."""
        whole = self.counted.counts[0]
        if not (self._table.slices and gate.is_incomplete(whole)):
            return None
        judged, unjudged = self._table.counts[1:3, 0]
        shares = (unjudged / whole.unjudged).clip(max=1)
        excess = shares - judged / (whole.judged or 1)
        n = int(excess.argmax())
        return (self.named(self._table.slices[n]), float(shares[n])) if excess[n] > _FAR else None

    def slicing_by(self, breakdowns: list[list[str]], where: str | None = None) -> Query:
        """The same days by other slices. The columns may be the search's own."""
        config = self._config_for(list(chain(*breakdowns)))
        return self._together(Query(config, self.whole.name, Slicing(breakdowns, where)))

    def _config_for(self, columns: Sequence[str]) -> Config:
        derive = {
            name: f"CASE WHEN {sql_for(*part)} THEN '{IN_A_ROW}' END"
            for name, part in self._in_any_row.items()
            if name in columns
        }
        logs = self._config.logs
        logs = logs.model_copy(update={"derive": logs.derive | derive})
        return self._config.model_copy(update={"logs": logs})

    def _together[Q: Query](self, query: Q) -> Q:
        query.read_together(Period(self.days[0].day, self.counted.day))
        return query

    def _start(self, columns: list[str]) -> None:
        self._columns = columns
        self.query = self._together(WideQuery(self._config_for(columns), self.whole.name, columns))
        self._table = self._count(self.query.sliced, columns)

    def _search_the_logs(self) -> None:
        config = self._config
        inputs = [criterion.input for criterion in config.criteria.values()]
        templates = [self.whole.criterion(self.counted.version).judge.template]
        found = Candidates(
            config, [*templates, *map(compile_template, inputs)], self._choose_days()
        )
        try:
            self._start(self._chosen(found))
        except InputError as error:
            if found.is_whole or isinstance(error, LogsExpired):
                raise
            found.read(in_full=True)  # One that the sample let through cannot be counted.
            self._start(self._chosen(found))
        days = self.counted, *self.days
        for day in days:
            self._check_logs_of(day)
        for name in set(self.columns).difference(config.logs.segment_columns):
            values = [self.values(name, [day]) for day in days]
            if not any(values) or not all(found.is_fit(name, own) for own in values):
                gone = {name, *(n for n, part in self._in_any_row.items() if part.column == name)}
                self._columns = [column for column in self._columns if column not in gone]
        self._table = self._table.only(self._columns)

    def _check_logs_of(self, day: DayCounts) -> None:
        """Rows may have been forgotten or rewritten since. The stored segments show how many."""
        stored, found = self.whole.sliced(day), self.query.sliced(day)
        whole = stored.counts[0]
        for column in self._config.logs.segment_columns:
            if published := Slicing([[column]]).from_segments(stored):
                passes, others = Counter[str](), Counter[str]()
                for sign, own in (1, published), (-1, found):
                    for c in (c for c in own.counts if c.dimension == column):
                        value = self._redactor.name(c.segment, column)
                        passes[value] += sign * c.n_passed
                        others[value] += sign * (c.n_judged - c.n_passed)
                sides = (passes, whole.n_passed), (others, whole.n_judged - whole.n_passed)
                if any((+gone).total() > 1 + _MOST_MISPLACED * size for gone, size in sides):
                    raise LogsExpired(
                        f"Rows of {day.day} were forgotten or changed after it was judged, so the "
                        "logs no longer give its published figures."
                    )
        placed = sum(c.n_judged for c in found.counts if [c.dimension] == self._columns[:1])
        if self._columns and (lost := whole.n_judged - placed) > 0:
            self.notes.append(
                f"Judged rows of {day.day} that are forgotten, have no id or have left the logs, "
                f"and so are in no slice: {lost:,}."
            )
        if day is self.counted and day.day in self.query.rewritten:
            self.notes.append(
                "The logs have changed since the day was judged. Slices use them as they are."
            )

    def _choose_days(self) -> list[list[Fragment]]:
        """Gives the fragments of the day, and then of each of `days`."""
        config, source = self._config, logs_of(self._config, [self.counted, *self.baseline])
        days, fragments = list[DayCounts](), [JudgedDay(config, self.counted, source).fragments]
        for day in self._most_ordinary_first():
            if days and sum(own.counts[0].n_rows for own in (*days, day)) > BASELINE_ROWS:
                break
            with suppress(LogsExpired):
                fragments.append(JudgedDay(config, day, source).fragments)
                days.append(day)
        if not days:
            raise LogsExpired("The logs no longer have the days before.")
        self.days = sorted(days, key=lambda day: day.day)
        return fragments

    def _chosen(self, found: Candidates) -> list[str]:
        names, self.notes, self._in_any_row = found.names(), [], {}
        if more := names[MOST_COLUMNS:]:
            self.notes.append(
                f"Not searched, beyond the first {MOST_COLUMNS} columns: {', '.join(more)}. "
                "Name any that matter in logs.segments."
            )
        for name in (names := names[:MOST_COLUMNS]):
            values = [value for value in found.within_traces(name) if sql_for(name, value)]
            if len(self._in_any_row) + len(values) > MOST_COLUMNS:
                self.notes.append(f"Of {name}, only each trace's first value was searched.")
                continue
            for value in values:
                self._in_any_row[f"(any row {len(self._in_any_row)})"] = Slice(name, value)
        # Those of any row go before first values, since `--where` can ask for them.
        return [*self._config.logs.segment_columns, *self._in_any_row, *names]

    def _most_ordinary_first(self) -> list[DayCounts]:
        """Where only some can be read, they must not be those of an earlier outage."""
        rates = {day.day: self.as_rate(day.counts[0]).observed.rate or 0 for day in self.baseline}
        usual = median_high(rates.values())
        return sorted(self.baseline, key=lambda day: abs(rates[day.day] - usual))

    def _is_stored(self, columns: Sequence[str]) -> bool:
        slicing = Slicing([columns])
        return all(map(slicing.from_segments, (self.counted, *self.baseline)))

    def _recount(self, without: Sequence[Slice], columns: Sequence[str]) -> Table | None:
        """Unless its rows were kept, a column is crossed with those of the slices to leave out."""
        if all(map(self.query.has_rows, (self.counted, *self.days))):
            return self._count(partial(self.query.without, without, columns), columns)
        taken = [part.column for part in without]
        crosses = {column: list(dict.fromkeys([*taken, column])) for column in columns}
        if self.reads_logs or all(map(self._is_stored, crosses.values())):
            with suppress(InputError):  # a cross may have too many slices
                query = self.slicing_by(list(crosses.values()))
                return self._count(partial(_uncrossed, query, crosses, without), columns)
        moved = (self.named(Slice(name, "")).column for name in columns if name != taken[-1])
        others = ", ".join(dict.fromkeys(moved))
        self.notes.append(f"Slices of {others} also moved, perhaps only as shadows of a cause.")
        return None

    def _count(self, sliced: Callable[[DayCounts], DayCounts], columns: Sequence[str]) -> Table:
        cells: dict[Slice, dict[int, Counts]] = {}
        for day in map_ahead(sliced, [self.counted, *self.days], _DAYS_AT_ONCE):
            for c in (c for c in day.counts if c.dimension in columns):
                cells.setdefault(Slice(c.dimension, c.segment), {})[self._age(day)] = c
        # Of slices with the same rows the first leads, and a blank makes a poor name.
        slices = sorted(cells, key=lambda s: (s.value == NO_SEGMENT, columns.index(s.column)))
        table = np.zeros((4, WEEK + 1, len(cells)))
        for place, part in enumerate(slices):
            for age, c in cells[part].items():
                table[:, age, place] = *self.as_rate(c).observed, c.applicable_rows
        return Table(slices, table)

    def _age(self, day: DayCounts) -> int:
        return (self.counted.day - day.day).days


def _uncrossed(
    query: Query, crosses: dict[str, list[str]], without: Sequence[Slice], counted: DayCounts
) -> DayCounts:
    """The day by each column alone, less the rows of some slices."""
    day = query.sliced(counted)
    kept = (
        counts._replace(dimension=column, segment=values[column])
        for column, cross in crosses.items()
        for counts in day.counts
        if counts.dimension == crossed(cross) and (values := query.slicing.values_of(counts[:2]))
        if not any(values[part.column] == part.value for part in without)
    )
    return replace(day, counts=pooled_counts(kept))
