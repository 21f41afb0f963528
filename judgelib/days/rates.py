"""The inclusion rates that `sample` asks for, worked out from the sizes of the days."""

import logging
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import polars as pl

from judgelib.calibration.sizing import as_test_sets
from judgelib.config import Config
from judgelib.config.model import Sample
from judgelib.days.sample import ForDay, nth_draws, totals
from judgelib.days.scan import Population
from judgelib.engine.executors.exchange import Partition, frames_of, repartition
from judgelib.engine.executors.executor import Executor
from judgelib.logs.index import segment_columns
from judgelib.stats.counts import Confusion
from judgelib.stats.sizing import rows_needed, segment_rows_needed
from judgelib.store.calibrations import Calibration
from judgelib.store.day_counts import WHOLE_DAY

log = logging.getLogger(__name__)

MOST_SEGMENTS, MOST_ROWS = 100, 20_000  # what `auto` does for the sake of segments
_BOUNDED = "sample: auto is bounded: %s. Their intervals are wider for it."


def expected_size(config: Config, rows: float) -> float:
    """About the most that the sample of a day of so many rows holds."""
    if isinstance(rule := config.sample, Sample):
        return min(rows, rule.rows or rows) * (rule.fraction or 1)
    return rows if rule == "all" else min(rows, MOST_ROWS)


def inclusion_rates(
    executor: Executor,
    config: Config,
    partitions: list[Partition],
    population: Mapping[date, Population],
    samples: Sequence[tuple[date, Calibration | None]],
) -> tuple[list[ForDay], list[Partition]]:
    """A rate for each sample, and the partitions to which it is to be applied."""
    if (rule := config.sample) == "auto":
        return _auto_rates(executor, config, partitions, population, samples)
    days = dict.fromkeys(day for day, _ in samples)
    by_day: dict[date, float] = {}
    if isinstance(rule, Sample) and rule.rows:
        # The first draw that is left out: the rest are then a sample at exactly that rate.
        larger = [day for day in days if population[day][WHOLE_DAY] > rule.rows]
        by_day = nth_draws(executor, partitions, larger, rule.rows)
    elif isinstance(rule, Sample) and rule.fraction:
        by_day = dict.fromkeys(days, rule.fraction)
    rates = [ForDay(day, pl.lit(by_day[day]) if day in by_day else None) for day, _ in samples]
    return rates, partitions


def _auto_rates(
    executor: Executor,
    config: Config,
    partitions: list[Partition],
    population: Mapping[date, Population],
    samples: Sequence[tuple[date, Calibration | None]],
) -> tuple[list[ForDay], list[Partition]]:
    """Enough rows for the whole day and for each segment, with each cluster in one partition."""
    sizes = {day: population[day][WHOLE_DAY] for day, _ in samples}
    worth = dict.fromkeys(sizes, 1.0)
    if config.logs.cluster and partitions:
        # At worst a cluster is worth one row. It is taken whole or not at all.
        partitions = repartition(executor, frames_of, partitions, "cluster", len(partitions))
        squares = totals(executor, partitions, [ForDay(d, pl.len().over("cluster")) for d in sizes])
        worth = {day: total / (sizes[day] or 1) for day, total in zip(sizes, squares, strict=True)}
    needs = [_needs(config, day, population[day], calibration) for day, calibration in samples]
    crowded = {
        n: ForDay(samples[n][0], need.rate)
        for n, need in enumerate(needs)
        if need.at_most > need.bound
    }
    wanted = dict(zip(crowded, totals(executor, partitions, list(crowded.values())), strict=True))
    rates = []
    for number, ((day, _), need) in enumerate(zip(samples, needs, strict=True)):
        rate = need.within_bound(wanted.get(number, 0))
        if config.logs.cluster and rate.meta.root_names():
            rate = rate.max().over("cluster")
        rates.append(ForDay(day, (rate * worth[day]).clip(upper_bound=1.0)))
    return rates, partitions


class _Needs(NamedTuple):
    rate: pl.Expr  # for each row, the highest that the whole day or any of its segments needs
    least_rate: float
    overall: int  # the rows that the whole day needs
    at_most: int  # if no row served two segments

    @property
    def bound(self) -> int:
        return max(MOST_ROWS, 3 * self.overall)

    def within_bound(self, wanted: float) -> pl.Expr:
        if wanted <= self.bound:
            return self.rate
        reason = f"the segments would take {wanted:,.0f} rows a day, and get {self.bound:,}"
        log.warning(_BOUNDED, reason)
        extra = (self.rate - self.least_rate) * (self.bound - self.overall)
        return self.least_rate + extra / (wanted - self.overall)


def _needs(
    config: Config, day: date, population: Population, calibration: Calibration | None
) -> _Needs:
    if not (rows := population[WHOLE_DAY]):
        return _Needs(pl.lit(1.0), 1.0, 0, 0)
    test, by_segment = as_test_sets(calibration, day, config)
    overall = at_most = rows_needed(test, rows)
    rates = [pl.lit(overall / rows)]
    for dimension, column in segment_columns(config.logs).items():
        sizes = {name: size for (own, name), size in sorted(population.items()) if own == dimension}
        if len(sizes) > MOST_SEGMENTS:
            reason = f"{dimension!r} has {len(sizes):,} values, too many to sample enough of each"
            log.warning(_BOUNDED, reason)
            continue
        tests = by_segment[dimension]
        frame = pl.DataFrame(
            [
                (name or "", sizes.get(name or "", 1), *tests.get(name, Confusion(0, 0, 0, 0)))
                for name in dict.fromkeys([*sizes, *tests])
            ],
            schema=["segment", "rows", *Confusion._fields],
            orient="row",
        )
        needed = segment_rows_needed(frame).head(len(sizes))
        at_most += int(needed.sum())
        shares = needed / frame["rows"].head(len(sizes))
        rates.append(pl.col(column).replace_strict(list(sizes), shares, return_dtype=pl.Float64))
    return _Needs(pl.max_horizontal(rates), overall / rows, overall, at_most)
