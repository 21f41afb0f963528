"""Counting a published day by other segments, from its stored verdicts and the logs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.days.common_texts import Traffic, judged_traffic, shares_of, traffic_of
from judgelib.days.count import merge_units
from judgelib.days.passing import apply_passing
from judgelib.days.verdicts import Breakdowns, count_units
from judgelib.engine.executors.exchange import load, partitions_for, repartition
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.logs.index import segment_columns
from judgelib.questions.common_rows import marked_rows
from judgelib.questions.judged_day import JudgedDay
from judgelib.store.day_counts import WHOLE_DAY, DayCounts, LabelCounts, Part

MOST_SLICES = 50_000


class Recounted(NamedTuple):
    """A day's counts, and the segments of some of its rows."""

    counted: DayCounts
    segments: dict[str, dict[str, str | None]]  # by id and dimension


def recount(
    config: Config, criterion: ResolvedCriterion, counted: DayCounts, day: JudgedDay, ids: list[str]
) -> Recounted:
    """As if the config's segments had been set when the day was judged."""
    labels, is_clustered = sorted(criterion.judge.labels), bool(config.logs.cluster)
    breakdowns = Breakdowns(segment_columns(config.logs), labels, is_clustered)
    segments: dict[str, dict[str, str | None]] = {}
    in_texts = defaultdict[int, list[Traffic]](list)

    def parts(_: object = None) -> Iterator[pl.DataFrame]:
        for rows in marked_rows(day, counted, criterion):
            _require_few_slices(rows, breakdowns)
            for (text,), own in rows.drop_nulls("common").group_by("common"):
                in_texts[text].append(traffic_of(own, breakdowns.dimensions))
            for id_, *names in _among(rows, ids).select("id", *breakdowns.segments.values()).rows():
                segments[id_] = dict(zip(breakdowns.segments, names, strict=True))
            yield rows.drop("id", "common").with_columns(target=0)

    frames = parts()
    if is_clustered:
        count = partitions_for(counted.counts[0].n_rows)
        frames = (load(own) for own in repartition(InProcess(), parts, [None], "cluster", count))
    every = merge_units([count_units(breakdowns, rows) for rows in frames], [0], labels)[0]
    sampled, whole = [unit for unit in every if unit.weight], counted.counts[0]
    population = _sizes(every, lambda _: 1)
    if population[WHOLE_DAY] != whole.n_rows:  # it lacks those that were not sampled
        population = _sizes(sampled, lambda unit: unit.weight)
    counts = apply_passing(sampled, counted.passing, population, counted.classes)
    judged = judged_traffic(sampled) if in_texts else {}
    texts = [
        text._replace(shares=shares_of(_sum(in_texts[number]), judged) or text.shares[:1])
        for number, text in enumerate(counted.common_texts)
    ]
    return Recounted(replace(counted, counts=[whole, *counts[1:]], common_texts=texts), segments)


def _among(rows: pl.DataFrame, ids: list[str]) -> pl.DataFrame:
    return rows.filter(pl.col("id").is_in(ids)) if ids else rows.clear()


def _sizes(units: Iterable[LabelCounts], weight: Callable[[LabelCounts], float]) -> dict[Part, int]:
    rows = ({u[:2]: weight(u) * u.units * (sum(u.labels.values()) + u.unjudged)} for u in units)
    return {WHOLE_DAY: 0} | {part: round(size) for part, size in _sum(rows).items()}


def _sum(parts: Iterable[Traffic]) -> Traffic:
    total = defaultdict[Part, float](float)
    for own in parts:
        for part, rows in own.items():
            total[part] += rows
    return total


def _require_few_slices(rows: pl.DataFrame, breakdowns: Breakdowns) -> None:
    for name, column in breakdowns.segments.items() if len(rows) > MOST_SLICES else ():
        if rows[column].head(4 * MOST_SLICES).to_physical().n_unique() > MOST_SLICES:
            raise InputError(
                f"{name!r} has over {MOST_SLICES:,} values in a day. Group by something coarser, "
                "which logs.derive can make."
            )
