"""The days on which a criterion fell, by the alert's own test on what is published now."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import islice
from statistics import fmean

import polars as pl

from judgelib.alerts.day_drops import Drops, drops_of
from judgelib.alerts.drops import BASELINE
from judgelib.alerts.history import History
from judgelib.config import Config
from judgelib.report.day_rows import segment_name
from judgelib.report.published import PublishedFiles, Row
from judgelib.report.trend import Trend
from judgelib.stats.change import Change, split_change
from judgelib.stats.drop import HISTORY_DAYS, WEEK
from judgelib.store.day_counts import WHOLE_DAY, Counts, Part
from judgelib.store.metrics import Basis

MOST_DROPS = 5
_CANDIDATES = 8  # of the days that did not alert


@dataclass(frozen=True)
class ChangeParts:
    """The parts of a day's change, on the corrected scale, by one breakdown."""

    dimension: str
    mix: float
    within: float


@dataclass(frozen=True)
class DropTest:
    """A day against the week before. It is a drop if `drops` has messages."""

    overall: Row
    drops: Drops
    is_mean: bool
    splits: list[ChangeParts]
    has_other_week: bool  # than when its change was published
    has_other_passing: bool  # than the config, by which causes and failures would go

    @property
    def whole(self) -> Change | None:
        """None where only segments fell surely."""
        return self.drops.parts.get(WHOLE_DAY)

    @property
    def segments(self) -> list[tuple[Part, Change]]:
        return [pair for pair in self.drops.parts.items() if pair[0] != WHOLE_DAY]


class DropTests:
    """A day is tested again only when it, or one that it is tested against, has changed."""

    def __init__(self, published: PublishedFiles, trend: Trend, config: Config) -> None:
        self._published, self._trend, self._config = published, trend, config
        self._history, self._rows = History(published.store), {d["date"]: d for d in trend.days}

    def of(self, day: date) -> DropTest:
        row, slot = self._rows[day], ("drops", self._trend.criterion, day)
        state = self._published.state_of(row, HISTORY_DAYS)
        return self._published.cache.get(slot, state, lambda: self._test(row))

    def drops(self, alerted: Collection[date], means: Sequence[Row]) -> list[DropTest]:
        """The newest days that alerted, then the steepest, if they pass the test. Newest first."""
        changes = {d["date"]: d[BASELINE] for d in self._trend.days if _has_fallen(d)}
        changes |= {d: c for d, c in _changes(means).items() if self._rows[d]["n_passed"] is None}
        steepest = sorted(changes.keys() - alerted, key=lambda day: (changes[day], day))
        tested = map(self.of, [*sorted(alerted, reverse=True), *steepest[:_CANDIDATES]])
        found = islice((day for day in tested if day.drops.messages), MOST_DROPS)
        return sorted(found, key=lambda drop: drop.overall["date"], reverse=True)

    def _test(self, row: Row) -> DropTest:
        publication = self._published.publication(row)
        basis, history = publication.basis, self._history
        store, criteria = self._published.store, len(self._config.criteria)
        drops = drops_of(store, history, publication, criteria, partial(segment_name, self._config))
        splits = _splits(basis, row) if drops.messages and row[BASELINE] is not None else []
        then = basis.baselines.get(BASELINE, [])[:1]
        now = [counts[0] for age, counts in history.before(basis).items() if age <= WEEK]
        has_other_week = bool(then) and _totals(then) != _totals(now)
        counted, criterion = basis.counted, self._config.criteria.get(row["criterion"])
        has_other_passing = bool(criterion and set(criterion.upper_side) != set(counted.upper_side))
        return DropTest(row, drops, not counted.passing, splits, has_other_week, has_other_passing)


def _has_fallen(row: Row) -> bool:
    return bool((row[f"{BASELINE}_high"] or 0) < 0)


def _changes(means: Sequence[Row]) -> dict[date, float]:
    """Roughly how far each mean fell, since the classes table holds no changes."""
    known = {row["date"]: row["estimate"] for row in means if row["estimate"] is not None}
    weeks = {
        day: [known[d] for age in range(1, WEEK + 1) if (d := day - timedelta(age)) in known]
        for day in known
    }
    changes = {day: known[day] - fmean(week) for day, week in weeks.items() if week}
    return {day: change for day, change in changes.items() if change < 0}


def _totals(days: Sequence[Counts]) -> list[int]:
    rows = ((c.n_rows, c.n_judged, c.n_passed) for c in days)
    return [sum(column) for column in zip(*rows, strict=True)]


def _splits(basis: Basis, overall: Row) -> list[ChangeParts]:
    """Raw rates over the overall TPR + TNR - 1, so a judge's bias by segment counts as mix."""
    youden = overall["tpr"] + overall["tnr"] - 1
    both = _rates(basis.baselines[BASELINE], "before").join(
        _rates(basis.counted.counts, "after"), ["dimension", "segment"], "full", coalesce=True
    )
    return [
        ChangeParts(part["dimension"][0], *(share / youden for share in split_change(part)))
        for part in both.sort("dimension", "segment").partition_by("dimension")
        if part["rows_before"].sum() and part["rows_after"].sum()
    ]


def _rates(counts: list[Counts], period: str) -> pl.DataFrame:
    rows = [
        (
            c.dimension,
            c.segment,
            round(c.applicable_rows),
            c.passed / c.judged if c.judged else None,
        )
        for c in counts[1:]
    ]
    names = ["dimension", "segment", f"rows_{period}", f"rate_{period}"]
    kinds = [pl.String, pl.String, pl.Int64, pl.Float64]
    return pl.DataFrame(rows, dict(zip(names, kinds, strict=True)), orient="row")
