"""From counts by label to passes. It needs no logs, so a change of `passing` reads none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from judgelib.errors import InputError
from judgelib.stats.design import effective_counts
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import (
    VERDICT_SCHEMA,
    Counts,
    DayCounts,
    LabelCounts,
    save_day_counts,
    stored_by_label,
    whole_day_first,
    write_verdicts,
)
from judgelib.store.formats import unique_name
from judgelib.store.verdicts import verdict_batches

_KEY = {"dimension": pl.String, "segment": pl.String}
_UNITS = _KEY | dict.fromkeys(("weight", "judged", "passed", "unjudged", "units"), pl.Float64)


def apply_passing(
    by_label: Sequence[LabelCounts],
    passing: Sequence[str],
    population: Mapping[tuple[str, str], int],
) -> list[Counts]:
    """The whole day first, and then every segment, sampled or not."""
    units: Counter[tuple[str, str, float, int, int, int]] = Counter()
    plain = {key: [0, 0, 0] for key in population}
    for dimension, segment, weight, labels, unjudged, count in by_label:
        result = sum(labels.values()), sum(labels.get(label, 0) for label in passing), unjudged
        units[dimension, segment, weight, *result] += count
        totals = plain[dimension, segment]
        totals[:] = (total + rows * count for total, rows in zip(totals, result, strict=True))
    frame = pl.DataFrame([(*unit, count) for unit, count in units.items()], _UNITS, orient="row")
    effective = {(d, s): rest for d, s, *rest in effective_counts(frame, list(_KEY)).iter_rows()}
    keys = sorted(population, key=whole_day_first)
    return [Counts(*k, population[k], *plain[k], *effective.get(k, (0.0,) * 3)) for k in keys]


def under_passing(store: Bucket, counted: DayCounts, passing: list[str]) -> DayCounts:
    """A day's counts if these labels pass. A publication leaves out what that takes."""
    if counted.passing == passing:
        return counted
    if not (by_label := counted.by_label or stored_by_label(store, counted)):
        raise InputError(
            f"{counted.day} was counted under another `passing`. Backfill it, which needs no calls."
        )
    population = {(counts.dimension, counts.segment): counts.n_rows for counts in counted.counts}
    return replace(counted, passing=passing, counts=apply_passing(by_label, passing, population))


def with_passing(store: Bucket, passing: list[str], settings: str, old: DayCounts) -> DayCounts:
    """Store a day again, as it is under another `passing`."""
    new = replace(under_passing(store, old, passing), name=unique_name(), settings=settings)
    frames = verdict_batches(store, old.verdicts_path, VERDICT_SCHEMA.names)
    write_verdicts(store, new, frames)
    save_day_counts(store, new)
    return new
