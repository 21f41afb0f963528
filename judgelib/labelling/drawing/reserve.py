"""A random quarter of a day's rows, kept for blind labels once people read many of its verdicts.

People choose which failures they read, so the rows that are left are no fair sample, and no weight
can stand for rows that have no chance. The reserve is fixed by a hash before anyone reads anything.
Pages do not show its verdicts, and among rows like those that were read, draws take only from it.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import polars as pl

from judgelib.labelling.drawing.published import Published, PublishedDay
from judgelib.labels.records import Sighting
from judgelib.labels.seen import EVERYONE, Seen
from judgelib.store.forgotten import id_digest

ONE_IN = 4
FREE_SHARE = 0.005  # of a day's judged rows. As unknown rows, they widen an interval by so much


def is_reserved(id_: str, day: date) -> bool:
    # By the digest's end, since its start says which rows are judged. Ids may recur each day.
    return (int(id_digest(id_)[-2:], 16) + day.toordinal()) % ONE_IN == 0


def is_much_read(rows: int, day: Mapping[str, PublishedDay]) -> bool:
    """Whether so many of a day's verdicts are more than may be read freely."""
    return rows > FREE_SHARE * min(own.n_sampled for own in day.values())


def without_browsed(
    rows: pl.DataFrame, stratum: Sequence[str], days: Published, seen: Seen
) -> pl.DataFrame:
    """Where a much-read day's rows of some verdicts were read, its reserve stands for them all."""
    read = {day for day, own in days.items() if is_much_read(seen.rows_on[day], own)}
    if not read:
        return rows
    keys = rows.select("id", "day").rows()
    is_seen = pl.Series([key[1] in read and seen.by(EVERYONE, Sighting(*key)) for key in keys])
    reserved = pl.Series([day in read and is_reserved(id_, day) for id_, day in keys])
    is_browsed = pl.col("is_seen").any().over("day", *stratum)
    factor = pl.when(is_browsed).then(ONE_IN * pl.col("is_reserved")).otherwise(1)
    marked = rows.with_columns(is_seen=is_seen, is_reserved=reserved)
    kept = marked.with_columns(pl.col("weight") * factor).filter(pl.col("weight") > 0)
    return rows if kept.is_empty() else kept
