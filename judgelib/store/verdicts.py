"""Reading a day's row-level verdicts a batch at a time, since a day may hold millions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from judgelib.store.bucket import Bucket, Entry
from judgelib.store.day_counts import VERDICT_SCHEMA, DayCounts
from judgelib.store.formats import DamagedFile, open_table

BATCH_ROWS = 20_000
_SOME_IDS = 5000


def verdict_batches(store: Bucket, path: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    if (file := store.stat(path)) is None:
        raise DamagedFile(f"{store.locate(path)} is missing. Restore it.")
    yield from batches_of(store, file, columns)


def batches_of(store: Bucket, file: Entry, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    rows = BATCH_ROWS if columns is None or "reasoning" in columns else 5 * BATCH_ROWS
    with open_table(store, file) as parquet:
        # Asked for all row groups at once, pyarrow would keep each one's bytes until the end.
        for group in range(parquet.num_row_groups):
            for batch in parquet.iter_batches(rows, [group], columns, use_threads=False):
                yield pl.DataFrame(batch)


def is_whole(store: Bucket, counted: DayCounts) -> bool:
    """Whether every page of a day's verdicts can be read."""
    with suppress(DamagedFile):
        rows = sum(map(len, verdict_batches(store, counted.verdicts_path, VERDICT_SCHEMA.names)))
        return rows == sum(counted.outcomes.values())
    return False


def some_ids(store: Bucket, counted: DayCounts) -> pl.Series:
    """A few thousand, whatever the order of the rows. Empty if the day's verdicts are lost."""
    is_chosen = pl.col("id").hash() % max(1, sum(counted.outcomes.values()) // _SOME_IDS) == 0
    with suppress(DamagedFile):
        batches = verdict_batches(store, counted.verdicts_path, ["id"])
        return pl.Series([id_ for b in batches for id_ in b.drop_nulls().filter(is_chosen)["id"]])
    return pl.Series()
