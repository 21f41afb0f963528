"""A day's causes, with their figures corrected as each slice's own labels have it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import hypot
from typing import NamedTuple

import numpy as np
import polars as pl

from judgelib.dates import Period
from judgelib.days.pooling import pool_days
from judgelib.errors import InputError
from judgelib.logs.index import NO_SEGMENT
from judgelib.logs.sql import compile_sql
from judgelib.metrics.estimate import Row, compute_rows
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.redaction.search import WITH_DIGEST
from judgelib.stats.causes import Finding, Kind, Slice
from judgelib.stats.change import Change, paired_change
from judgelib.stats.counts import tail_of
from judgelib.stats.draws import DRAWS, JudgeDraws
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.store.metrics import Basis

_WEEK = "change_week"
_KEPT_BY_LABELS = 2 / 3  # of a raw gap. With less, and no sure gap, it is the judge's doing
_NO_ROWS = Counts("", "", 0, 0, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class ColumnValue:
    """A slice: the rows that have one value in one column."""

    column: str
    value: str


@dataclass(frozen=True)
class Cause(ColumnValue):
    """A slice whose `rate` moved, or whose share did, and so the `mix`. Figures are fractions."""

    kind: Kind
    contribution: float  # to the day's change
    share_before: float  # of the traffic
    share_after: float
    rate_before: float | None
    rate_after: float | None
    # For `rate`, its change. For `mix`, its rate less that of the traffic it traded places with.
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    same_rows: list[ColumnValue]  # in other columns, and so as good a name for it
    where: str | None  # SQL for its rows; None where the value is redacted


class _Figures(NamedTuple):
    """Of one slice in one period."""

    counts: Counts = _NO_ROWS
    share: float = 0.0
    rate: float | None = None
    low: float = 0.0
    high: float = 1.0
    change: Change = Change()


class Causes:
    """A search's findings in corrected points, or in raw ones if the day has no such change."""

    def __init__(self, search: Search) -> None:
        self._search, self._figures = search, cache(self._of_column)
        self.judged_unevenly: list[Slice] = []  # shifts that moved only the raw rate
        today, _ = _bases(search.whole, search.counted, search.baseline)
        row = compute_rows(today)[0]
        self.status: str = row["status"]
        self.is_corrected = row.get(_WEEK) is not None
        self._youden = (row["tpr"] or 0) + (row["tnr"] or 0) - 1 if self.is_corrected else 1
        self._options = tail_of(today.confidence), today.seed
        before, after = today.baselines[_WEEK][0], today.counted.counts[0]
        self.change = _change(row) if self.is_corrected else self._raw_change(before, after)

    def ranked(self) -> list[Cause]:
        """Those that go the way of the day's change first, and then by their contribution."""
        found = filter(None, map(self._cause, self._search.findings()))
        change = self.change.estimate or 0
        return sorted(found, key=lambda c: (c.contribution * change < 0, -abs(c.contribution)))

    def _cause(self, finding: Finding) -> Cause | None:
        column, value = finding.slice
        earlier, today = self._figures(column)
        before, after = earlier.get(value, _Figures()), today.get(value, _Figures())
        if finding.kind == "rate":
            difference, weight = after.change, after.share
            plain = _raw(after) - _raw(before)
        else:
            own, weight = after if finding.is_new else before, after.share - before.share
            others = [(earlier[name], w) for name, w in finding.traded_with if name in earlier]
            difference, plain = _gap(own, others)
            if self.is_corrected and _is_the_judge(difference, plain / self._youden):
                self.judged_unevenly.append(finding.slice)
                return None
        size = plain / self._youden if difference.estimate is None else difference.estimate
        return Cause(
            *(column, value, finding.kind, weight * size),
            *(before.share, after.share, before.rate, after.rate),
            *(difference.estimate, difference.ci_low, difference.ci_high),
            same_rows=[ColumnValue(*part) for part in finding.same_rows],
            where=_sql_for(finding.slice),
        )

    def _of_column(self, column: str) -> tuple[dict[str, _Figures], dict[str, _Figures]]:
        """By value, before the day and on it."""
        today, before = (_only(basis, column) for basis in self._sliced)
        earlier = {counts.segment: counts for counts in before.counted.counts[1:]}

        def figures(basis: Basis) -> dict[str, _Figures]:
            slices = basis.counted.counts[1:]
            total = sum(c.applicable_rows for c in slices) or 1
            rows = compute_rows(basis)[1:] if self.is_corrected else [{}] * len(slices)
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

    @cached_property
    def _sliced(self) -> tuple[Basis, Basis]:
        return _bases(self._search.query, self._search.counted, self._search.days)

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


def _only(basis: Basis, column: str) -> Basis:
    def own(counts: Sequence[Counts]) -> list[Counts]:
        return [counts[0], *(row for row in counts[1:] if row.dimension == column)]

    baselines = {name: own(counts) for name, counts in basis.baselines.items()}
    counted = replace(basis.counted, counts=own(basis.counted.counts))
    return replace(basis, counted=counted, baselines=baselines)


def _change(row: Row) -> Change:
    return Change(*(row.get(_WEEK + end) for end in ("", "_low", "_high")))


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


def _sql_for(part: Slice) -> str | None:
    """A value is text here, whichever type its column has."""
    column, value = part
    if WITH_DIGEST.search(value.encode()):
        return None
    name, text = _sql_name(column), "'{}'".format(value.replace("'", "''"))
    if value == NO_SEGMENT:
        return f"COALESCE(TRIM(CAST({name} AS TEXT)), '') = ''"
    if re.fullmatch(r"-?\d+", value):
        return f"CAST({name} AS TEXT) IN ({text}, '{value}.0')"
    is_text = not re.fullmatch(r"true|false|[-\d.e]+", value)
    return f"{name} = {text}" if is_text else f"CAST({name} AS TEXT) = {text}"


def _sql_name(column: str) -> str:
    """Without quotes, unless it is odd or is a keyword."""
    if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", column):
        with suppress(InputError):
            probe = {column: pl.Series(["it"])}
            if compile_sql(column, f"{column} = 'it'").evaluate(probe, 1, probe).item() is True:
                return column
    return '"{}"'.format(column.replace('"', '""'))
