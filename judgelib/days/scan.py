"""The first two stages: reading each row's light columns, and keeping one copy of each id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
import polars_hash

from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.config.redact import Rules
from judgelib.engine.executors.exchange import (
    Partition,
    by_hash,
    exchange,
    load,
    partitions_for,
    transform,
)
from judgelib.engine.executors.executor import Executor
from judgelib.logs.copies import find_copies, rank_fragments, without_superseded
from judgelib.logs.index import read_index, segment_columns
from judgelib.logs.source import Fragment
from judgelib.logs.traces import as_traces
from judgelib.logs.traffic import days_around
from judgelib.logs.undated import Undated, find_undated
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.forgotten import ForgottenIds, forgotten_ids

Population = Counter[tuple[str, str]]  # rows, by dimension and segment
_SPAN_WEIGHT = 4


@dataclass
class Traffic:
    """The sizes of some days, each id counted once."""

    population: dict[date, Population] = field(default_factory=lambda: defaultdict(Counter))
    duplicates: Counter[date] = field(default_factory=Counter)  # copies that were dropped
    found_ids: Counter[date] = field(default_factory=Counter)  # of those that were sought
    spans: Counter[date] = field(default_factory=Counter)  # the rows that traces are made of

    def add(self, other: Traffic) -> None:
        for day, sizes in other.population.items():
            self.population[day].update(sizes)
        self.duplicates += other.duplicates
        self.found_ids += other.found_ids
        self.spans += other.spans

    def rows_around(self, day: date, logs: Logs) -> tuple[int, int]:
        """Those of the days before it and after it that its traces may reach."""
        shifts = [timedelta(n + 1) for n in range(logs.reach)]
        return sum(self.spans[day - s] for s in shifts), sum(self.spans[day + s] for s in shifts)


class Scanned(NamedTuple):
    """What a scan saw, beside the rows that it passed on."""

    undated: list[Undated]
    fragments: list[Fragment]  # those with traffic, each with only as many `rows` as it has of it


def scan(
    executor: Executor, groups: Sequence[list[Fragment]], config: Config, days: Sequence[date]
) -> tuple[Scanned, list[Partition]]:
    """The rows that bear on these days, with all those of an id in one partition."""
    fragments, logs = list(chain(*groups)), config.logs
    # A trace's rows have more columns, and are sorted.
    count = partitions_for(sum(f.rows for f in fragments) * (_SPAN_WEIGHT if logs.group else 1))
    forgotten = forgotten_ids(Bucket(config.store))
    stage = partial(_scan, logs, config.redact, forgotten, days_around(days, logs))
    notes, rows = exchange(executor, stage, groups, by_hash("id", count), count)
    sizes = chain.from_iterable(kept for _, kept in notes)
    kept = [replace(f, rows=size) for f, size in zip(fragments, sizes, strict=True) if size]
    return Scanned([found for undated, _ in notes for found in undated], kept), rows


def deduplicate(
    executor: Executor,
    partitions: Sequence[Partition],
    fragments: Sequence[Fragment],
    logs: Logs,
    days: Sequence[date],
    *,
    sought_ids: Mapping[date, pl.Series],
    with_draws: bool,
) -> tuple[Traffic, list[Partition]]:
    """One row or trace for each id in a day. Where it had `copies`, their positions go with it."""
    stage = partial(_deduplicate, logs, days, rank_fragments(fragments), sought_ids, with_draws)
    results, kept = transform(executor, stage, list(filter(None, partitions)))
    traffic = Traffic()
    for result in results:
        traffic.add(result)
    return traffic, list(filter(None, kept))


def _scan(
    logs: Logs,
    redact: Rules,
    forgotten: ForgottenIds,
    days: Sequence[date],
    fragments: list[Fragment],
) -> Iterator[pl.DataFrame | tuple[list[Undated], list[int]]]:
    undated, kept = [], np.zeros(len(fragments), np.int64)
    bounds = [*(fragment.first for fragment in fragments), fragments[-1].first + fragments[-1].rows]
    for rows in read_index(fragments, logs, redact, forgotten):
        kept += np.diff(np.searchsorted(rows["position"].to_numpy(), bounds))
        if rows["day"].has_nulls():
            undated += find_undated(rows, fragments)
        yield rows.drop("has_time").filter(pl.col("day").is_in(days))
    yield undated, kept.tolist()


def _deduplicate(
    logs: Logs,
    days: Sequence[date],
    ranks: pl.DataFrame,
    sought_ids: Mapping[date, pl.Series],
    with_draws: bool,
    partition: Partition,
) -> Iterator[pl.DataFrame | Traffic]:
    rows, traffic, segments = load(partition), Traffic(), segment_columns(logs)
    if logs.group:
        traffic.spans.update(_sizes(rows["day"]))
        rows = as_traces(rows, logs, ranks).filter(pl.col("day").is_in(days))
    copies = find_copies(rows, ["day", "id"], ranks)
    rows = rows.drop("time", "version", "version_number", strict=False)
    if copies.height:
        traffic.duplicates.update(_sizes(copies.filter("is_superseded")["day"]))
        has_other_segment = pl.struct("day", *segments.values()).n_unique() > 1
        found = copies.group_by("day", "id").agg(copies="position", differs=has_other_segment)
        rows = without_superseded(rows, copies)
        rows = rows.join(found, on=["day", "id"], how="left", maintain_order="left")
    for day, size in _sizes(rows["day"]).items():
        traffic.population[day][WHOLE_DAY] = size
    for dimension, column in segments.items():
        for day, segment, size in rows.group_by("day", column).len().iter_rows():
            traffic.population[day][dimension, segment] = size
    for day, ids in sought_ids.items():
        is_found = (pl.col("day") == day) & pl.col("id").is_in(ids.implode())
        traffic.found_ids[day] = rows.select(is_found.sum()).item()
    yield rows.with_columns(draw=_draw(rows, logs)) if with_draws else rows
    yield traffic


def _sizes(days: pl.Series) -> dict[date, int]:
    return dict(days.value_counts().iter_rows())


def _draw(rows: pl.DataFrame, logs: Logs) -> pl.Expr:
    """A number from 0 to 1 that depends on a row's cluster, or else its id, and on nothing else."""
    name = pl.col("cluster" if logs.cluster else "id")
    if rows["id"].has_nulls():
        name = name.fill_null(pl.format("row {}", name.is_null().cum_sum().over("day")))
    digest = polars_hash.concat_str(name).chash.sha2_256()
    return digest.str.head(16).str.to_integer(base=16, dtype=pl.UInt64) // 2**11 / 2.0**53
