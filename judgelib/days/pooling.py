"""The counts of several days, or of several segments, as those of one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from math import fsum

import numpy as np
import polars as pl

from judgelib.stats.arrays import divide
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.design import pool_counts
from judgelib.store.classes import ClassCounts
from judgelib.store.day_counts import CommonText, Counts, DayCounts, Part, whole_day_first

_POOLED = {"dimension": pl.String, "segment": pl.String} | dict.fromkeys(
    ("n_rows", "passed", "judged", "unjudged"), pl.Float64
)


def pool_days(
    days: Sequence[DayCounts], rename: Callable[[Part], Part | None] = lambda part: part
) -> DayCounts:
    """Under the middle day's date. Segments that `rename` makes alike are pooled too."""
    rows = sum(day.counts[0].n_rows for day in days) or 1
    counts = pooled_counts(
        Counts._make([*part, *row[2:]])
        for day in days
        for row in day.counts
        if (part := rename(row[:2]))
    )
    return replace(
        days[len(days) // 2],
        counts=counts,
        outcomes=dict(sum((Counter(day.outcomes) for day in days), Counter[str]())),
        models=sorted({model for day in days for model in day.models}),
        without_time_share=sum(d.without_time_share * d.counts[0].n_rows for d in days) / rows,
        common_texts=_pooled_texts(days, rename, counts),
        by_label=[],
        classes=days[0].classes if len({day.classes for day in days}) == 1 else None,
    )


def as_one_sample(pooled: DayCounts, days: Sequence[DayCounts]) -> DayCounts:
    """A sample takes the same clusters every day, so it may be worth no more than its best day."""
    if all(row.n_rows == row.n_judged + row.n_unjudged for day in days for row in day.counts[:1]):
        return pooled
    best = defaultdict[Part, float](float)
    for row in (row for day in days for row in day.counts):
        best[row[:2]] = max(best[row[:2]], row.judged)
    counts = [
        _scaled(row, min(1, best[row[:2]] / row.judged)) if row.judged else row
        for row in pooled.counts
    ]
    return replace(pooled, counts=counts)


def _scaled(row: Counts, factor: float) -> Counts:
    if classes := row.classes:
        judged, unjudged = classes.observed
        observed = ClassObserved(tuple(n * factor for n in judged), unjudged * factor)
        classes = classes._replace(observed=observed)
    return Counts._make([*row[:6], *(n * factor for n in row.observed), classes])


def pooled_counts(counts: Iterable[Counts]) -> list[Counts]:
    """One for each dimension and segment, with the whole traffic first."""
    rows = sorted(counts, key=lambda row: whole_day_first(row[:2]))
    sums = []
    for key, found in groupby(rows, lambda row: row[:2]):
        group = list(found)
        columns = zip(*(row[2:-1] for row in group), strict=True)
        sums.append(Counts._make([*key, *map(sum, columns), _pooled_classes(group)]))
    if len(sums) == len(rows) or all(map(_is_plain, rows)):  # exact, and cheaper than weighting
        return sums
    parts = [(*row[:2], row.applicable_rows, *row.observed) for row in rows]
    frame = pl.DataFrame(parts, _POOLED, orient="row")
    pooled = pool_counts(frame, ["dimension", "segment"])
    weighted = pooled.drop("n_rows").rows_by_key(["dimension", "segment"], named=True, unique=True)
    return [row._replace(**weighted[row[:2]]) for row in sums]


def _pooled_classes(group: Sequence[Counts]) -> ClassCounts | None:
    """As `pool_counts` does for two sides. None if any lacks them."""
    found = [row.classes for row in group if row.classes]
    if len(found) < len(group) or len({len(own.rows) for own in found}) > 1:
        return None
    if len(found) == 1:
        return found[0]
    traffic = np.array([row.n_rows for row in group], float)
    counts = np.array([(*own.observed.judged, own.observed.unjudged) for own in found], float)
    weights, sizes = divide(traffic, counts.sum(axis=1)), counts[:, :-1].sum(axis=1)
    if sizes.any():
        weights *= (weights @ sizes) / (weights**2 @ sizes)
    *judged, unjudged = (weights @ counts if sizes.any() else counts.sum(axis=0)).tolist()
    return ClassCounts(
        tuple(map(sum, zip(*(own.rows for own in found), strict=True))),
        ClassObserved(tuple(judged), unjudged),
        fsum(row.applicable_rows for row in group) / (float(traffic.sum()) or 1),
    )


def _is_plain(row: Counts) -> bool:
    """Whether every row was sampled, and counts as one."""
    is_whole = row.n_rows == row.n_judged + row.n_unjudged
    return is_whole and row.observed == (row.n_passed, row.n_judged, row.n_unjudged)


def _pooled_texts(
    days: Sequence[DayCounts], rename: Callable[[Part], Part | None], pooled: Sequence[Counts]
) -> list[CommonText]:
    rows: defaultdict[tuple[str, str], defaultdict[Part, float]]
    rows, texts = defaultdict(lambda: defaultdict(float)), {}
    for day in (day for day in days if day.common_texts):
        sizes = {row[:2]: row.n_rows for row in day.counts}
        for text in day.common_texts:
            texts[text.key, text.label] = text
            for dimension, segment, share in text.shares:
                if part := rename((dimension, segment)):
                    rows[text.key, text.label][part] += share * sizes[dimension, segment]
    sizes = {row[:2]: row.n_rows for row in pooled}
    return [
        texts[key]._replace(
            shares=[(*part, own[part] / sizes[part]) for part in sorted(own, key=whole_day_first)]
        )
        for key, own in rows.items()
    ]
