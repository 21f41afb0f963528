"""The counting stage, as the driver runs it: from samples and the cache to stored day counts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

import polars as pl

from judgelib.days import verdicts
from judgelib.days.batch import KEY_PARTITION_ROWS, SampledRows
from judgelib.days.common_texts import find_common_texts
from judgelib.days.look_up import PendingCalls
from judgelib.days.passing import apply_passing
from judgelib.days.verdicts import REPLY_COLUMNS, AlikeRows, Breakdowns
from judgelib.engine.executors.exchange import Partition, apply, exchange, repartition
from judgelib.engine.executors.executor import Executor
from judgelib.engine.session import Session
from judgelib.errors import Stopped
from judgelib.gathering import gather
from judgelib.logs.index import segment_columns
from judgelib.logs.items import sql_digests
from judgelib.store.day_counts import (
    COUNTER_VERSION,
    CommonText,
    DayCounts,
    LabelCounts,
)
from judgelib.store.drifts import EVER
from judgelib.store.formats import unique_name


class RepliesMissing(Stopped):
    """A cache file was damaged or removed after it was looked in."""


def count_days(
    session: Session,
    pending: PendingCalls,
    targets: Sequence[int],
    listed_at: datetime,
    outcome_of_the_rest: str | None = None,
) -> list[DayCounts]:
    """Write the verdicts and the counts of these targets' samples.

    `outcome_of_the_rest` is for rows that were not sent, where the calls stopped.
    """
    if not targets:
        return []
    executor, logs = session.executor, session.config.logs
    samples = {target: pending.samples[target] for target in targets}
    labels = sorted({label for s in samples.values() for label in s.criterion.judge.labels})
    breakdowns = Breakdowns(segment_columns(logs), labels, bool(logs.cluster))
    table = pending.table.filter(pl.col("target").is_in(list(targets)))
    cpus = executor.cpus()
    places, own = pending.places, table["place"].unique().sort().to_list()
    pending.borrow(targets)
    apply(executor, places.compact, [own[n::cpus] for n in range(min(cpus, len(own)))])
    parts = places.with_files(own, partial(pending.parts, REPLY_COLUMNS))

    writers = _group_writers(samples, cpus)
    writer_of = {target: number for number, group in enumerate(writers) for target in group}
    to = pl.col("target").replace_strict(writer_of)
    stage = partial(verdicts.add_verdicts, table, outcome_of_the_rest, breakdowns)
    summaries, rows = exchange(executor, stage, parts, to, len(writers))
    units = [summary.units for summary in summaries if summary.units is not None]
    if logs.cluster:
        units = _count_clusters(executor, breakdowns, rows, len(parts) or 1)

    outcomes: dict[int, list[AlikeRows]] = {target: [] for target in targets}
    for alike in chain.from_iterable(summary.outcomes for summary in summaries):
        outcomes[alike.target].append(alike)
    by_label = merge_units(units, samples, labels)
    candidates = [(part.rows, s.candidates) for part, s in zip(parts, summaries, strict=True)]
    common = find_common_texts(executor, breakdowns.dimensions, candidates, by_label)
    counted = {
        n: _day_counts(session, sample, outcomes[n], by_label[n], common[n], listed_at)
        for n, sample in samples.items()
    }
    files = [{target: counted[target] for target in group} for group in writers]
    apply(executor, partial(verdicts.write, session.store), list(zip(files, rows, strict=True)))
    return list(counted.values())


def _count_clusters(
    executor: Executor, breakdowns: Breakdowns, rows: list[Partition], count: int
) -> list[pl.DataFrame]:
    parts = list(gather(chain(*rows), lambda block: block.rows, KEY_PARTITION_ROWS))
    clusters = repartition(executor, verdicts.without_text, parts, "cluster", count)
    return apply(executor, partial(verdicts.count_clusters, breakdowns), clusters)


def _group_writers(samples: dict[int, SampledRows], cpus: int) -> list[list[int]]:
    """The targets whose verdicts each task writes. A large one has a task to itself."""
    limit = min(KEY_PARTITION_ROWS, sum(s.n_sampled for s in samples.values()) / cpus)
    small = [target for target, sample in samples.items() if sample.n_sampled < limit]
    large = [[target] for target in samples.keys() - small]
    return [*large, *gather(small, lambda target: samples[target].n_sampled, limit)]


def merge_units(
    units: list[pl.DataFrame], targets: Iterable[int], labels: list[str]
) -> dict[int, list[LabelCounts]]:
    found: dict[int, list[LabelCounts]] = {target: [] for target in targets}
    if units:
        same = pl.exclude("units")
        merged = pl.concat(units).group_by(same).agg(pl.sum("units")).sort(same)
        for target, dimension, segment, weight, (*rows, unjudged), count in merged.iter_rows():
            given = {label: n for label, n in zip(labels, rows, strict=True) if n}
            found[target].append(LabelCounts(dimension, segment, weight, given, unjudged, count))
    return found


def _day_counts(
    session: Session,
    sample: SampledRows,
    groups: list[AlikeRows],
    by_label: list[LabelCounts],
    common_texts: list[CommonText],
    listed_at: datetime,
) -> DayCounts:
    criterion, outcomes = sample.criterion, Counter[str]()
    for group in groups:
        if group.outcome is not None:
            outcomes[group.outcome] += group.rows
    if missing := sum(group.rows for group in groups if group.outcome is None):
        raise RepliesMissing(
            f"{missing:,} rows of {criterion.name!r} on {sample.day} have no stored reply: the "
            "cache changed during the run. Run again to resume."
        )
    return DayCounts(
        name=unique_name(),
        day=sample.day,
        criterion=criterion.name,
        version=criterion.judge.version,
        passing=criterion.config.passing,
        settings=criterion.settings,
        logs_path=session.config.logs.path,
        sources=sample.sources,
        classes=criterion.classes,
        counts=apply_passing(
            by_label, criterion.config.passing, sample.population, criterion.classes
        ),
        outcomes=dict(sorted(outcomes.items())),
        models=sorted({group.model for group in groups if group.model is not None}),
        duplicate_ids=sample.duplicate_ids,
        without_time=sample.undated.rows,
        counter_version=COUNTER_VERSION,
        listed_at=listed_at,
        bought_until=max((group.newest for group in groups if group.newest), default=EVER),
        to_retry=sum(group.rows for group in groups if group.is_waiting),
        differing_ids=sample.differing_ids,
        without_time_share=sample.undated.share,
        left_out=[*sample.unreadable_examples, *sample.undated.examples],
        by_label=by_label,
        common_texts=common_texts,
        rows_around=sample.rows_around,
        sql=sql_digests(session.config.logs),
    )
