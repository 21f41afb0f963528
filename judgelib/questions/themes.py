"""The themes of a day's failures: what the judge's reasoning has in common, and what grew."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.questions.baseline import NoBaseline, baseline_of
from judgelib.questions.failed_rows import FailureSample, sample_failures
from judgelib.questions.query import Query
from judgelib.stats.arrays import divide
from judgelib.stats.draws import Floats
from judgelib.stats.drop import HISTORY_DAYS, measure_falls
from judgelib.stats.grouping import Grouping, Numbers, fit_grouping
from judgelib.store.day_counts import DayCounts
from judgelib.store.formats import DamagedFile, digest
from judgelib.threads import map_ahead

SAMPLE = 2000  # failures of the day, and as many of its baseline
_BASELINE_ROWS = 900_000  # once so many verdicts have been read, no more days are
_FALSE_GROWTH = 0.02  # the share of quiet days on which any theme may be said to have grown
_AMONG = 10
_EXAMPLES, _ID_DIGITS = 3, 8
_OTHER_NAME = "(other reasons)"


@dataclass(frozen=True)
class ThemeExample:
    """One failed row of a theme."""

    id: str
    reasoning: str


@dataclass(frozen=True)
class Theme:
    """Failures for which the judge gave like reasons."""

    id: str  # for `failures --theme`. It changes if the day or its baseline is counted again
    name: str  # a typical sentence, with … for each number, id or quotation
    grew: bool
    n_rows: int  # of the day's traffic
    share: float  # of its judged traffic that is applicable
    n_rows_before: float | None  # on the mean day of the baseline. None if there is none
    share_before: float | None
    is_estimate: bool  # whether the sizes come from a sample
    examples: list[ThemeExample]


class Themes:
    """A day's themes, and the rule that says which rows belong to each."""

    def __init__(self, today: FailureSample, before: Mapping[int, FailureSample], key: str) -> None:
        """`before` holds the baseline's days by their age. `key` goes into each theme's id."""
        self.found: list[Theme] = []  # those that grew first, and then the largest
        self._groups: dict[str, int] = {}
        self._sampled: dict[str, int] = {}
        days = {0: today, **before}
        rows = pl.concat(day.rows.with_columns(age=age) for age, day in sorted(days.items()))
        is_today = rows["age"].to_numpy() == 0
        steady = _rows_sampled(today) / (math.fsum(map(_rows_sampled, days.values())) or 1)
        reasons = rows["reasoning"]
        self._grouping = fit_grouping(reasons, is_today, steady) if is_today.any() else None
        if self._grouping:
            self._measure(self._grouping, days, rows, key)

    def __contains__(self, theme: str) -> bool:
        return theme in self._groups

    def named(self, theme: str) -> Theme:
        return next(own for own in self.found if own.id == theme)

    def sampled(self, theme: str) -> dict[str, bool]:
        """Whether each failure that the themes were fitted on belongs to this one, by id."""
        return {id_: group == self._groups[theme] for id_, group in self._sampled.items()}

    def has(self, theme: str, reasoning: pl.Series) -> pl.Series:
        """Which failures belong to one of the themes that were found."""
        assert self._grouping
        parts = (reasoning[at : at + SAMPLE] for at in range(0, len(reasoning), SAMPLE))
        groups = np.concatenate([np.zeros(0, np.intp), *map(self._grouping.assign, parts)])
        return pl.Series(groups == self._groups[theme])

    def _measure(
        self, grouping: Grouping, days: Mapping[int, FailureSample], rows: pl.DataFrame, key: str
    ) -> None:
        rows = rows.with_columns(group=grouping.assign(rows["reasoning"]))
        key, today = digest([key, rows.select("id", "group").rows()]), rows.filter(age=0)
        groups, self._sampled = np.unique(today["group"]), dict(today["id", "group"].iter_rows())
        sizes, grew = _growth(days, rows, groups)
        before = math.fsum(day.traffic for age, day in days.items() if age)
        described = grouping.describe(today["reasoning"], today["group"].to_numpy())
        for number, (name, typical) in enumerate(described):
            size, earlier = float(sizes[0, number]), float(sizes[1:, number].sum())
            theme = Theme(
                id=digest([key, number])[:_ID_DIGITS],
                name=name or _OTHER_NAME,
                grew=bool(grew[number]),
                n_rows=round(size),
                share=size / days[0].traffic,
                n_rows_before=earlier / (len(days) - 1) if before else None,
                share_before=earlier / before if before else None,
                is_estimate=not all(day.is_whole for day in days.values()),
                examples=_examples(today[typical]),
            )
            self.found.append(theme)
            self._groups[theme.id] = groups[number]
        self.found.sort(key=_order)


def themes_on(query: Query, day: date) -> Themes:
    """As `why` finds them, but also for a day with no baseline."""
    [counted], baseline = query.days(Period.of(day)), []
    with suppress(NoBaseline):
        baseline = baseline_of(query, day)
    return themes_of(query, counted, baseline)


def no_such_theme(day: date, theme: str) -> InputError:
    return InputError(
        f"{day} has no theme {theme!r}. Ids change when that day or the week before it is judged "
        f"again, or a row is forgotten. `judgelib why CONFIG --date {day}` gives the current "
        "ones."
    )


def themes_of(query: Query, counted: DayCounts, baseline: Sequence[DayCounts]) -> Themes:
    days, rows = list[DayCounts](), 0
    # The oldest first: it is the same weekday, and the least likely to share the day's trouble.
    for day in sorted(baseline, key=lambda day: day.day):
        if rows < _BASELINE_ROWS and 0 < (counted.day - day.day).days <= HISTORY_DAYS:
            days.append(day)
            rows += day.counts[0].n_judged

    def sample(day: DayCounts) -> FailureSample | None:
        if day is counted:
            return sample_failures(query.config, day, SAMPLE)
        with suppress(DamagedFile):  # Its verdicts may have been pruned.
            return sample_failures(query.config, day, SAMPLE // len(days))
        return None

    today, *earlier = map_ahead(sample, [counted, *days], 2)
    ages = ((counted.day - day.day).days for day in days)
    assert today
    return Themes(
        today, {n: own for n, own in zip(ages, earlier, strict=True) if own}, counted.name
    )


def _rows_sampled(day: FailureSample) -> float:
    """The rows of the traffic that would hold as many failures as were sampled."""
    total = math.fsum(day.rows["weight"])
    return day.traffic * day.rows.height / total if total else day.traffic


def _growth(
    days: Mapping[int, FailureSample], rows: pl.DataFrame, groups: Numbers
) -> tuple[Floats, NDArray[np.bool_]]:
    """Rows of the traffic as [age, group], and which groups grew.

    A group that grew is a fall in the rate of rows outside it, which the drop alert's test finds.
    That test expects days to differ by about a point. So that it is a part of the group's own
    size, each group is taken among only _AMONG times as many rows as it has ever had.
    """
    sizes, shares, worth = np.zeros((3, HISTORY_DAYS + 1, len(groups)))
    for age, day in days.items():
        sizes[age], worth[age] = _sizes(day, rows.filter(age=age), groups)
        shares[age] = sizes[age] / (day.traffic or 1)
    among = (_AMONG * shares.max(0)).clip(max=1)
    counts = np.array([worth * (among - shares).clip(0), worth * among, np.zeros_like(worth)])
    p_values = measure_falls(counts[:, 1:], counts[:, 0]).p_value
    return sizes, p_values < _FALSE_GROWTH / len(groups)


def _sizes(day: FailureSample, rows: pl.DataFrame, groups: Numbers) -> tuple[Floats, Floats]:
    """Each group's rows of the traffic, and the independent rows that its share is measured on.

    Failures of weight w are worth a sample of one row in Σw² / Σw: by the day's weights or by the
    group's own, whichever makes it the smaller.
    """
    weights = rows["weight"].to_numpy() * (rows["group"].to_numpy() == groups[:, None])
    size, squares = weights.sum(1), (weights**2).sum(1)
    step = np.maximum(divide(squares, size), squares.sum() / (size.sum() or 1)).clip(1)
    return size, np.minimum(day.traffic / step, day.worth)


def _examples(rows: pl.DataFrame) -> list[ThemeExample]:
    rows = rows.select("id", pl.col("reasoning").fill_null(""))
    distinct = rows.filter(pl.col("reasoning").is_first_distinct())
    return [ThemeExample(*row) for row in distinct.head(_EXAMPLES).iter_rows()]


def _order(theme: Theme) -> tuple[bool, bool, float]:
    growth = theme.share - (theme.share_before or 0) * theme.grew
    return not theme.grew, theme.name == _OTHER_NAME, -growth
