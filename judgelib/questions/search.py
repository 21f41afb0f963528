"""The search for a day's causes: which days and columns it reads, and their counts."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from statistics import median_high

import numpy as np

from judgelib.config import Config
from judgelib.config.logs import crossed
from judgelib.dates import Period
from judgelib.days.pooling import pooled_counts
from judgelib.errors import InputError
from judgelib.judge.template import compile_template
from judgelib.questions.baseline import baseline_of
from judgelib.questions.columns import MOST_COLUMNS, few_valued
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.query import Query
from judgelib.questions.slices import Slicing
from judgelib.questions.unanswered import LogsExpired
from judgelib.stats.causes import NEW, Finding, Slice, Table, find_causes
from judgelib.stats.drop import WEEK
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.threads import map_ahead

BASELINE_ROWS = 1_500_000  # the most that are read, unless one day has more
_DAYS_AT_ONCE = 2
_NEARLY_ALL = 0.95


class Search:
    """One criterion's day against the week before. `query` has a breakdown for each column."""

    def __init__(self, whole: Query, counted: DayCounts, *, reads_logs: bool = True) -> None:
        self.whole, self.counted = whole, counted
        self.baseline = baseline_of(whole, counted.day)
        self.notes: list[str] = []
        self._config: Config = whole.config
        self._reads_logs = reads_logs
        if reads_logs:
            try:
                self._start(*self._in_the_logs())
                return
            except InputError as error:  # They have expired, perhaps with their folder.
                self._reads_logs = False
                self.notes = [f"{error} Only the stored segments were searched."]
        stored = self._config.logs.segment_columns
        self._start(self.baseline, [name for name in stored if self._is_stored([name])])

    def findings(self) -> list[Finding]:
        return find_causes(self._table, self._recount)

    def newcomers(self) -> list[Slice]:
        """New values that took over from steady ones. They leave no rest to stand out from."""
        days = self.counted, *self.days
        rows = self._table.counts[3, list(map(self._age, days))]
        shares = rows / [[day.counts[0].applicable_rows or 1] for day in days]
        slices, today, before = self._table.slices, shares[0], shares[1:]
        steady = {s.column for s in compress(slices, (before > 0).sum(0) > 1)}
        is_new = (today >= _NEARLY_ALL) & (before.max(0) < NEW)
        return [s for s in compress(slices, is_new) if s.column in steady]

    def _start(self, days: list[DayCounts], columns: list[str]) -> None:
        self.days, self.columns = days, columns
        self.query = self._query([[column] for column in columns])
        self._table = self._count(self.query, [])

    def _in_the_logs(self) -> tuple[list[DayCounts], list[str]]:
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
        inputs = [criterion.input for criterion in config.criteria.values()]
        templates = [self.whole.criterion(self.counted.version).judge.template]
        found = few_valued(config, [*templates, *map(compile_template, inputs)], fragments)
        if more := found[MOST_COLUMNS:]:
            self.notes.append(
                f"Not searched, beyond the first {MOST_COLUMNS} columns: {', '.join(more)}. "
                "Name any that matter in logs.segments."
            )
        days.sort(key=lambda day: day.day)
        return days, [*config.logs.segment_columns, *found[:MOST_COLUMNS]]

    def _most_ordinary_first(self) -> list[DayCounts]:
        """Where only some can be read, they must not be those of an earlier outage."""
        rates = {day.day: day.counts[0].observed.rate or 0 for day in self.baseline}
        usual = median_high(rates.values())
        return sorted(self.baseline, key=lambda day: abs(rates[day.day] - usual))

    def _is_stored(self, columns: Sequence[str]) -> bool:
        slicing = Slicing([columns])
        return all(map(slicing.from_segments, (self.counted, *self.baseline)))

    def _query(self, breakdowns: list[list[str]]) -> Query:
        query = Query(self._config, self.whole.name, Slicing(breakdowns or [()]))
        query.read_together(Period(self.days[0].day, self.counted.day))
        return query

    def _recount(self, without: Sequence[Slice], columns: Sequence[str]) -> Table | None:
        """Each column is crossed with those of the slices, whose rows can then be left out."""
        taken = [part.column for part in without]
        crosses = {column: list(dict.fromkeys([*taken, column])) for column in columns}
        if self._reads_logs or all(map(self._is_stored, crosses.values())):
            with suppress(InputError):  # a cross may have too many slices
                return self._count(self._query(list(crosses.values())), without, crosses)
        others = ", ".join(column for column in columns if column != taken[-1])
        self.notes.append(f"Slices of {others} also moved, perhaps only as shadows of a cause.")
        return None

    def _count(
        self, query: Query, without: Sequence[Slice], crosses: dict[str, list[str]] | None = None
    ) -> Table:
        days = list(map_ahead(query.sliced, [self.counted, *self.days], _DAYS_AT_ONCE))
        cells: dict[Slice, dict[int, Counts]] = {}
        for day in days:
            for column, own in (crosses or {name: [name] for name in self.columns}).items():
                for c in _by_one_column(query.slicing, day, own, column, without):
                    cells.setdefault(Slice(column, c.segment), {})[self._age(day)] = c
        table = np.zeros((4, WEEK + 1, len(cells)))
        for place, by_age in enumerate(cells.values()):
            for age, c in by_age.items():
                table[:, age, place] = *c.observed, c.applicable_rows
        return Table(list(cells), table)

    def _age(self, day: DayCounts) -> int:
        return (self.counted.day - day.day).days


def _by_one_column(
    slicing: Slicing, day: DayCounts, cross: list[str], column: str, without: Sequence[Slice]
) -> list[Counts]:
    own = [counts for counts in day.counts if counts.dimension == crossed(cross)]
    kept = (
        counts._replace(dimension=column, segment=values[column])
        for counts in own
        if (values := slicing.values_of(counts[:2]))
        if not any(values[part.column] == part.value for part in without)
    )
    return pooled_counts(kept)
