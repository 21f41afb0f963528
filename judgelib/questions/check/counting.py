"""From a file's verdicts to the counts that a day would have."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime

import polars as pl

from judgelib.config.criterion import Criterion
from judgelib.days.common_texts import find_candidates
from judgelib.days.count import merge_units
from judgelib.days.passing import apply_passing
from judgelib.days.verdicts import Breakdowns, count_units
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, CommonText, DayCounts

CLUSTERINGS = "cluster", "same_text"


def with_same_text(rows: pl.DataFrame) -> pl.DataFrame:
    """The copies of a text share one verdict, so they are a cluster, unless it is a common text.

    The estimator allows for those in its own way.
    """
    is_apart = pl.col("label").is_null() | pl.col("key").is_in(_common(rows)["key"].implode())
    return rows.with_columns(
        same_text=pl.when(is_apart).then(pl.int_range(pl.len(), dtype=pl.UInt128)).otherwise("key")
    )


def count_rows(
    rows: pl.DataFrame, segments: Mapping[str, str], criterion: Criterion, day: date
) -> DayCounts:
    """By whichever way of clustering the rows leaves them worth least."""
    labels, passing, classes = sorted(criterion.labels), criterion.passing, Classes.of(criterion)
    breakdowns, population = Breakdowns(dict(segments), labels, True), Counter[tuple[str, str]]()
    for dimension, segment in breakdowns.dimensions.items():
        sizes = rows.with_columns(segment=segment).group_by("segment").len()
        population.update({(dimension, name): size for name, size in sizes.iter_rows()})
    readings = []
    for column in CLUSTERINGS:
        units = count_units(breakdowns, rows.with_columns(cluster=column, target=0, weight=1.0))
        by_label = merge_units([units], [0], labels)[0]
        readings.append((apply_passing(by_label, passing, population, classes), by_label))
    counts, by_label = min(readings, key=lambda reading: reading[0][0].judged)
    now = datetime.now(UTC)
    return DayCounts(
        name="",
        day=day,
        criterion="",
        version="",
        passing=passing,
        settings="",
        logs_path="",
        sources=[],
        counts=counts,
        outcomes=dict(sorted(rows["outcome"].value_counts().iter_rows())),
        models=[],
        duplicate_ids=0,
        without_time=0,
        listed_at=now,
        bought_until=now,
        by_label=by_label,
        classes=classes,
        common_texts=[
            CommonText(f"{key:032x}", "", label, [(*WHOLE_DAY, size / counts[0].n_judged)])
            for key, label, size in _common(rows).iter_rows()
        ],
    )


def _common(rows: pl.DataFrame) -> pl.DataFrame:
    found = find_candidates(rows.with_columns(target=0, sample=0, weight=1.0))
    return found.select("key", "label", "weight").sort("weight", "key", descending=True)
