"""Finding the texts that so many of a day's rows share that one verdict moves its rate.

All rows of a text are in one partition, whose task names at most fifty candidates for each day.
The driver drops those that are light beside the whole day, and only the rest are counted exactly.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from judgelib.engine.executors.exchange import Partition, apply, load
from judgelib.engine.executors.executor import Executor
from judgelib.store.day_counts import WHOLE_DAY, CommonText, LabelCounts, Part, whole_day_first

_LEAST_ROWS = 20
_LEAST_SHARE = 0.02 - 1e-12  # so that exactly 2% is not lost to rounding
_CANDIDATE_SHARE = 0.999 * _LEAST_SHARE  # a task's sums depend on the order of its rows
_BINS = 1024

Traffic = dict[Part, float]  # the rows that some stand for
_Rows = tuple[str, str, float, int]  # a dimension, a segment, a weight, and how many have them


class _Counted(NamedTuple):
    target: int
    key: str
    id: str
    label: str
    traffic: Traffic


def find_candidates(rows: pl.DataFrame) -> pl.DataFrame:
    """The texts that may be common, of one partition's rows with their verdicts."""
    # A heavy text makes its bin heavy, and a few bins are far cheaper to count than every key.
    bins = pl.col("target").cast(pl.UInt64) * _BINS + pl.col("key").hash() % _BINS
    judged = rows.select("target", "sample", "key", "label", "weight", bin=bins).drop_nulls("label")
    suspects = judged.filter(pl.col("bin").is_in(_heavy(judged, "bin")["bin"].implode()))
    return _heavy(suspects, "bin", "sample", "key", "label").drop("bin", "len")


def find_common_texts(
    executor: Executor,
    dimensions: Mapping[str, pl.Expr],
    candidates: Iterable[tuple[Partition, pl.DataFrame]],
    by_label: Mapping[int, Sequence[LabelCounts]],
) -> dict[int, list[CommonText]]:
    """For each target, from each partition's keyed rows with its candidates."""
    judged = cache(lambda target: judged_traffic(by_label[target]))
    parts = []
    for rows, texts in candidates:
        totals = pl.Series([judged(n)[WHOLE_DAY] for n in texts["target"]], dtype=pl.Float64)
        if len(heavy := texts.filter(texts["weight"] >= _CANDIDATE_SHARE * totals)):
            parts.append((rows, heavy.drop("weight")))
    counted = chain(*apply(executor, partial(_count_texts, dimensions), parts))
    found: dict[int, list[CommonText]] = {target: [] for target in by_label}
    for text in sorted(counted, key=lambda text: (-text.traffic[WHOLE_DAY], text.key)):
        own, whole = text.traffic, judged(text.target)
        if own[WHOLE_DAY] >= _LEAST_SHARE * whole[WHOLE_DAY]:
            shares = shares_of(own, whole)
            found[text.target].append(CommonText(text.key, text.id, text.label, shares))
    return found


def shares_of(own: Traffic, whole: Traffic) -> list[tuple[str, str, float]]:
    return [(*part, own[part] / whole[part]) for part in sorted(own, key=whole_day_first)]


def traffic_of(rows: pl.DataFrame, dimensions: Mapping[str, pl.Expr]) -> Traffic:
    return _traffic(
        (name, segment, weight, count)
        for name, value in dimensions.items()
        for segment, weight, count in rows.with_columns(segment=value)
        .group_by("segment", "weight")
        .len()
        .rows()
    )


def _heavy(rows: pl.DataFrame, *same: str) -> pl.DataFrame:
    """A group that is light among some of a day's rows is lighter still among them all."""
    groups = rows.group_by(same).agg(pl.first("target"), pl.sum("weight"), pl.len())
    is_heavy = pl.col("weight") >= _CANDIDATE_SHARE * pl.sum("weight").over("target")
    return groups.filter(is_heavy & (pl.col("len") >= _LEAST_ROWS))


def _count_texts(
    dimensions: Mapping[str, pl.Expr], part: tuple[Partition, pl.DataFrame]
) -> list[_Counted]:
    rows = load(part[0]).join(part[1], on=["sample", "key"])
    texts = rows.partition_by("target", "key", "label", as_dict=True)
    least_id = pl.col("id").filter(~pl.col("is_forgotten")).min().fill_null("")
    return [
        _Counted(
            target, f"{key:032x}", own.select(least_id).item(), label, traffic_of(own, dimensions)
        )
        for (target, key, label), own in texts.items()
    ]


def judged_traffic(by_label: Iterable[LabelCounts]) -> Traffic:
    return _traffic(
        (c.dimension, c.segment, c.weight, c.units * sum(c.labels.values())) for c in by_label
    )


def _traffic(groups: Iterable[_Rows]) -> Traffic:
    """The rows that these stand for in each segment, the same to the last bit in any grouping."""
    rows: dict[Part, Counter[float]] = defaultdict(Counter)
    for dimension, segment, weight, count in groups:
        rows[dimension, segment][weight] += count
    return {s: math.fsum(weight * n for weight, n in own.items()) for s, own in rows.items()}
