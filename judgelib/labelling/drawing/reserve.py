"""A random quarter of a day's rows, kept for blind labels once people read many of its verdicts.

People choose which failures they read, so the rows that are left are no fair sample, and no weight
can stand for rows that have no chance. The reserve is fixed by a hash before anyone reads anything.
Pages do not show its verdicts, and among rows like those that were read, draws take only from it.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from judgelib.labelling.drawing.published import Published, PublishedDay
from judgelib.labels.seen import RESERVE_ONE_IN, SightingIndex, is_reserved

FREE_SHARE = 0.005  # of a day's judged rows. As unknown rows, they widen an interval by so much


def is_much_read(rows: int, day: Mapping[str, PublishedDay]) -> bool:
    """Whether so many of a day's verdicts are more than may be read freely."""
    return rows > FREE_SHARE * min(own.n_sampled for own in day.values())


def without_browsed(
    rows: pl.DataFrame, stratum: Sequence[str], days: Published, seen: SightingIndex
) -> pl.DataFrame:
    """Where a much-read day's rows of some verdicts were sought, its reserve stands for them all.

    Rows that were kept back count as sought, or else the choice would depend on the reserve itself.
    """
    read = {
        day
        for day, own in days.items()
        if seen.is_downloaded(day) or is_much_read(seen.rows_on[day], own)
    }
    if not read:
        return rows
    keys = rows.select("id", "day").rows()
    is_sought = pl.Series([day in read and seen.was_sought(id_, day) for id_, day in keys])
    reserved = pl.Series([day in read and is_reserved(id_, day) for id_, day in keys])
    is_browsed = pl.col("is_sought").any().over("day", *stratum)
    factor = pl.when(is_browsed).then(RESERVE_ONE_IN * pl.col("is_reserved")).otherwise(1)
    marked = rows.with_columns(is_sought=is_sought, is_reserved=reserved)
    kept = marked.with_columns(pl.col("weight") * factor).filter(pl.col("weight") > 0)
    return rows if kept.is_empty() else kept
