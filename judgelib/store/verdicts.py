"""Reading a day's row-level verdicts a batch at a time, since a day may hold millions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa

from judgelib.store.bucket import Bucket, Entry
from judgelib.store.day_counts import VERDICT_SCHEMA, DayCounts
from judgelib.store.formats import DamagedFile, open_table
from judgelib.store.parquet_pages import among

ROW = "row"  # a verdict's number in its file, which `forget` keeps
BATCH_ROWS = 20_000
_SOME_IDS = 5000


def verdict_batches(store: Bucket, path: str, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """One of the columns may be ROW."""
    done = 0
    for rows in batches_of(store, _stored(store, path), [n for n in columns if n != ROW]):
        yield rows.with_row_index(ROW, done) if ROW in columns else rows
        done += len(rows)


def reasoning_at(store: Bucket, path: str, rows: pl.Series) -> pl.Series:
    """That of some verdicts, in their order."""
    column, kind = "reasoning", VERDICT_SCHEMA.field("reasoning").type
    wanted, first = rows.sort().cast(pl.Int64).to_numpy(), 0
    found = [pa.array([], kind)]
    with open_table(store, _stored(store, path)) as parquet:
        for group in range(parquet.num_row_groups):
            own = among(wanted, first, size := parquet.metadata.row_group(group).num_rows)
            first += size
            if len(own) and column in parquet.large_columns(group):
                found += parquet.read_by_page(group, column, own, kind)
            elif len(own):
                found += parquet.read_row_group(group, [column])[0].take(own).chunks
    return pl.Series(column, pa.concat_arrays(found)).gather(rows.rank("ordinal") - 1)


def _stored(store: Bucket, path: str) -> Entry:
    if (file := store.stat(path)) is None:
        raise DamagedFile(f"{store.locate(path)} is missing. Restore it.")
    return file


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
