"""A day's causes, with their figures corrected as each slice's own labels have it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from math import hypot
from typing import Literal, NamedTuple

import numpy as np

from judgelib import gate
from judgelib.dates import Period
from judgelib.days.pooling import pool_days
from judgelib.logs.index import NO_SEGMENT
from judgelib.metrics.class_estimator import ClassEstimator
from judgelib.metrics.estimate import Row, compute_rows
from judgelib.questions.column_values import ColumnValue, sql_for
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.stats.causes import Finding, Kind, Slice, rank
from judgelib.stats.change import Change, paired_change
from judgelib.stats.class_measures import Measure
from judgelib.stats.counts import tail_of
from judgelib.stats.draws import DRAWS, JudgeDraws
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.store.metrics import Basis

_WEEK = "change_week"
_CHANGE = _WEEK, f"{_WEEK}_low", f"{_WEEK}_high"
_KEPT_BY_LABELS = 2 / 3  # of a raw gap. With less, and no sure gap, it is the judge's doing
_NO_ROWS = Counts("", "", 0, 0, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Cause(ColumnValue):
    """A slice whose `rate` moved, or whose share did, and so the `mix`.

    Rates are fractions. For a scale with no `passing` they are mean grades.
    """

    # It is `new` where its column had no value before, so that neither can be known.
    kind: Kind | Literal["new"]
    contribution: float  # to the day's change
    share_before: float  # of the applicable traffic
    share_after: float
    rate_before: float | None
    rate_after: float | None
    # For `rate`, its change. Else its rate less that of the traffic it traded places with.
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    same_rows: list[ColumnValue]  # in other columns, and so as good a name for it
    where: str | None  # SQL for its rows; None where the value is redacted, or no SQL gives them
    not_applicable_before: float = 0.0  # the share of its rows that the judge called so
    not_applicable_after: float = 0.0


class _Figures(NamedTuple):
    """Of one slice in one period."""

    counts: Counts = _NO_ROWS
    share: float = 0.0
    rate: float | None = None
    low: float = 0.0
    high: float = 1.0
    change: Change = Change()


class Causes:
    """A search's findings in corrected points, or in raw ones if the day has no such change.

    Until they are given out, a scale's grades run from 0 to 1.
    """

    def __init__(self, search: Search) -> None:
        self._search = search
        self.judged_unevenly: list[ColumnValue] = []  # shifts that moved only the raw rate
        self.slices: dict[ColumnValue, Slice] = {}  # the search's own name for each that was found
        least, most = search.mean.ends if search.mean else (0.0, 1.0)
        self._least, self._reach = least, most - least
        today, _ = _bases(search.whole, search.counted, search.baseline)
        row = self._rows(_only(today, None) if search.mean else today)[0]
        self.status: str = row["status"]
        self.is_corrected = row.get(_WEEK) is not None
        has_rates = self.is_corrected and not search.mean
        self._youden = (row["tpr"] or 0) + (row["tnr"] or 0) - 1 if has_rates else 1
        self._options = tail_of(today.confidence), today.seed
        before, after = map(search.as_rate, (today.baselines[_WEEK][0], today.counted.counts[0]))
        change = _change(row) if self.is_corrected else self._raw_change(before, after)
        self.change = Change(*self._in_units(change))

    def ranked(self) -> list[Cause]:
        search = self._search
        if not (findings := search.findings()):
            return []
        columns = list(dict.fromkeys(finding.slice.column for finding in findings))
        bases = _bases(search.query.narrowed(columns), search.counted, search.days)
        figures = {column: self._of_column(column, bases) for column in columns}
        found = filter(None, (self._cause(own, *figures[own.slice.column]) for own in findings))
        return sorted(found, key=lambda cause: rank(cause.contribution, self.change.estimate or 0))

    def _cause(
        self, finding: Finding, earlier: dict[str, _Figures], today: dict[str, _Figures]
    ) -> Cause | None:
        search, value = self._search, finding.slice.value
        before, after = earlier.get(value, _Figures()), today.get(value, _Figures())
        name, *same_rows = names = list(map(search.named, (finding.slice, *finding.same_rows)))
        self.slices |= zip(names, (finding.slice, *finding.same_rows), strict=True)
        if finding.kind == "rate":
            difference, weight = after.change, after.share
            plain = _raw(after) - _raw(before)
        else:
            own, weight = after if finding.is_new else before, after.share - before.share
            others = [(earlier[other], w) for other, w in finding.traded_with if other in earlier]
            difference, plain = _gap(own, others)
            if self.is_corrected and _is_the_judge(difference, plain / self._youden):
                self.judged_unevenly.append(name)
                return None
        size = plain / self._youden if difference.estimate is None else difference.estimate
        # A column that is set only for some rows, such as an error's code, is blank for the rest.
        is_new = not search.values(name.column, search.days) and NO_SEGMENT not in today
        estimate, low, high = self._in_units(difference)
        return Cause(
            *(name.column, name.value, "new" if is_new else finding.kind),
            *(weight * size * self._reach, before.share, after.share),
            *(self._in_grades(before.rate), self._in_grades(after.rate), estimate, low, high),
            in_row=name.in_row,
            same_rows=same_rows,
            where=None if name.in_row == "no" else sql_for(name.column, name.value),
            not_applicable_before=_not_applicable(before.counts),
            not_applicable_after=_not_applicable(after.counts),
        )

    def _in_grades(self, rate: float | None) -> float | None:
        return None if rate is None else self._least + rate * self._reach

    def _in_units(self, change: Change) -> list[float | None]:
        ends = change.estimate, change.ci_low, change.ci_high
        return [end and end * self._reach for end in ends]

    def _rows(self, basis: Basis) -> list[Row]:
        if not (self._search.mean and (classes := basis.counted.classes)):
            return compute_rows(basis)
        if status := gate.status_without_estimate(basis, of_classes=True):
            return [{"status": status}] * len(basis.counted.counts)
        grades = [v if v is None else (v - self._least) / self._reach for v in classes.values]
        estimator, means = ClassEstimator(basis, classes), [Measure.mean(grades)]

        def row(counts: Counts) -> Row:
            found = vars(estimator.estimates(counts[:2], means)[0])
            if _WEEK in basis.baselines and found["estimate"] is not None:
                change = estimator.changes(_WEEK, counts[:2], means)[0]
                found = found | dict(zip(_CHANGE, astuple(change), strict=True))
            return gate.mark(found, counts, basis)

        return list(map(row, basis.counted.counts))

    def _of_column(
        self, column: str, bases: Sequence[Basis]
    ) -> tuple[dict[str, _Figures], dict[str, _Figures]]:
        """By value, before the day and on it."""
        today, before = (_only(basis, column) for basis in bases)
        as_rate = self._search.as_rate
        earlier = {counts.segment: as_rate(counts) for counts in before.counted.counts[1:]}

        def figures(basis: Basis) -> dict[str, _Figures]:
            slices = list(map(as_rate, basis.counted.counts[1:]))
            total = sum(c.applicable_rows for c in slices) or 1
            rows = self._rows(basis)[1:] if self.is_corrected else [{}] * len(slices)
            return {
                c.segment: self._one(c, c.applicable_rows / total, row, earlier.get(c.segment))
                for c, row in zip(slices, rows, strict=True)
            }

        return figures(before), figures(today)

    def _one(self, counts: Counts, share: float, row: Row, before: Counts | None) -> _Figures:
        if self.is_corrected:
            limits = row.get("ci_low") or 0.0, 1.0 if row.get("ci_high") is None else row["ci_high"]
            return _Figures(counts, share, row.get("estimate"), *limits, _change(row))
        never_passes = _NO_ROWS._replace(judged=1e9)
        level = self._raw_change(never_passes, counts._replace(unjudged=0))
        change = self._raw_change(before or _NO_ROWS, counts)
        return _Figures(
            counts, share, counts.observed.rate, level.ci_low or 0, level.ci_high or 1, change
        )

    def _raw_change(self, before: Counts, after: Counts) -> Change:
        perfect = JudgeDraws(np.ones(DRAWS), np.zeros(DRAWS))
        return paired_change(before.observed, after.observed, perfect, 1, *self._options)


def _bases(query: Query, counted: DayCounts, days: Sequence[DayCounts]) -> tuple[Basis, Basis]:
    """The day with these days as its baseline, and those as one day, which the middle one dates."""
    today, middle = (_two_sided(query, day) for day in (counted, days[len(days) // 2]))
    pooled = pool_days([query.sliced(day) for day in days]).counts
    today = replace(
        today,
        baselines={_WEEK: pooled},
        common_shares=today.common_shares + [(_WEEK, *own[1:]) for own in middle.common_shares],
        common_classes=today.common_classes + [(_WEEK, *own[1:]) for own in middle.common_classes],
    )
    test = middle.test and replace(
        middle.test,
        readings=[replace(own, is_source=False) for own in middle.test.readings],
        class_readings=[replace(own, is_source=False) for own in middle.test.class_readings],
    )
    return today, replace(middle, counted=replace(middle.counted, counts=pooled), test=test)


def _two_sided(query: Query, day: DayCounts) -> Basis:
    """With no `passing`, the upper side stands in for it."""
    basis = query.basis(Period.of(day.day))
    return replace(basis, counted=replace(basis.counted, passing=basis.counted.upper_side))


def _only(basis: Basis, column: str | None) -> Basis:
    def own(counts: Sequence[Counts]) -> list[Counts]:
        return [counts[0], *(row for row in counts[1:] if row.dimension == column)]

    baselines = {name: own(counts) for name, counts in basis.baselines.items()}
    counted = replace(basis.counted, counts=own(basis.counted.counts))
    return replace(basis, counted=counted, baselines=baselines)


def _change(row: Row) -> Change:
    return Change(*map(row.get, _CHANGE))


def _not_applicable(counts: Counts) -> float:
    return 1 - counts.classes.applicable_share if counts.classes else 0.0


def _raw(figures: _Figures) -> float:
    return figures.counts.observed.rate or 0.0


def _gap(own: _Figures, others: Sequence[tuple[_Figures, float]]) -> tuple[Change, float]:
    """One rate less the weighted mean of others, and the same of the raw rates."""
    judged = [(other, weight) for other, weight in others if other.counts.judged]
    known = [(other, weight) for other, weight in judged if other.rate is not None]
    if not judged:
        return Change(), 0.0
    raw = _raw(own) - np.average([_raw(o) for o, _ in judged], weights=[w for _, w in judged])
    if own.rate is None or not known:
        return Change(), float(raw)
    theirs = [(other.rate, other.low, other.high) for other, _ in known]
    rate, low, high = np.average(np.array(theirs), 0, [weight for _, weight in known]).tolist()
    gap = own.rate - rate
    down, up = hypot(own.rate - own.low, high - rate), hypot(own.high - own.rate, rate - low)
    return Change(gap, max(-1, gap - down), min(1, gap + up)), float(raw)


def _is_the_judge(gap: Change, plain: float) -> bool:
    """Whether labels undo the gap that one judge for all slices would give."""
    if gap.estimate is None or gap.ci_low is None or gap.ci_high is None:
        return False
    is_sure = gap.ci_low * plain > 0 and gap.ci_high * plain > 0
    return not is_sure and gap.estimate * plain < _KEPT_BY_LABELS * plain**2
