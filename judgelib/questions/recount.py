"""Counting a published day by other segments, from its stored verdicts and the logs."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.days.count import merge_units
from judgelib.days.passing import apply_passing
from judgelib.days.verdicts import Breakdowns, count_units
from judgelib.engine.executors.exchange import load, partitions_for, repartition
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.logs.index import segment_columns
from judgelib.logs.source import LogSource
from judgelib.questions.common_slices import CommonSlices
from judgelib.questions.judged_day import JudgedDay
from judgelib.store.day_counts import WHOLE_DAY, DayCounts

MOST_SLICES = 50_000


def recount(
    config: Config, criterion: ResolvedCriterion, counted: DayCounts, source: LogSource
) -> DayCounts:
    """As if the config's segments had been set when the day was judged."""
    labels, is_clustered = sorted(criterion.judge.labels), bool(config.logs.cluster)
    breakdowns = Breakdowns(segment_columns(config.logs), labels, is_clustered)
    day = JudgedDay(config, counted, source)
    common = CommonSlices(counted, criterion, day, breakdowns)

    def parts(_: object = None) -> Iterator[pl.DataFrame]:
        for rows in day.rows(common.verdict_columns):
            _require_few_slices(rows, breakdowns)
            common.add(rows)
            yield rows.drop("id", *common.verdict_columns).with_columns(target=0)

    frames = parts()
    if is_clustered:
        count = partitions_for(counted.counts[0].n_rows)
        frames = (load(own) for own in repartition(InProcess(), parts, [None], "cluster", count))
    every = merge_units([count_units(breakdowns, rows) for rows in frames], [0], labels)[0]
    population = {WHOLE_DAY: 0}
    for unit in every:
        rows = unit.units * (sum(unit.labels.values()) + unit.unjudged)
        population[unit[:2]] = population.get(unit[:2], 0) + rows
    sampled = [unit for unit in every if unit.weight]
    counts = apply_passing(sampled, counted.passing, population, counted.classes)
    return replace(
        counted, counts=[counted.counts[0], *counts[1:]], common_texts=common.texts(sampled)
    )


def _require_few_slices(rows: pl.DataFrame, breakdowns: Breakdowns) -> None:
    for name, column in breakdowns.segments.items() if len(rows) > MOST_SLICES else ():
        if rows[column].head(4 * MOST_SLICES).to_physical().n_unique() > MOST_SLICES:
            raise InputError(
                f"{name!r} has over {MOST_SLICES:,} values in a day. Group by something coarser, "
                "which logs.derive can make."
            )
