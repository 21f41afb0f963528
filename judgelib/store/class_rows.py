"""Reading a day's rows of the classes table."""

from datetime import date
from typing import Any

from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.formats import open_table
from judgelib.store.metrics import current_classes_path

_FIRST_ROWS = 64  # more than the whole day has


def read_overall_classes(store: Bucket, day: date, criterion: str) -> list[dict[str, Any]]:
    """The whole day's, which come first. Empty if it has no classes."""
    if (file := store.stat(current_classes_path(day, criterion))) is None:
        return []
    with open_table(store, file) as parquet:
        rows = next(parquet.iter_batches(_FIRST_ROWS)).to_pylist()
    return [row for row in rows if (row["dimension"], row["segment"]) == WHOLE_DAY]
