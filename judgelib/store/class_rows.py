"""Reading a day's rows of the classes table."""

from datetime import date
from typing import Any

from judgelib.stats.class_fit import MOST_LABELS
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.formats import open_table
from judgelib.store.metrics import current_classes_path


def read_overall_classes(store: Bucket, day: date, criterion: str) -> list[dict[str, Any]]:
    """The whole day's, which come first. Empty if it has no classes."""
    if (file := store.stat(current_classes_path(day, criterion))) is None:
        return []
    with open_table(store, file) as parquet:
        rows = next(parquet.iter_batches(MOST_LABELS + 2)).to_pylist()  # with the mean and n/a
    return [row for row in rows if (row["dimension"], row["segment"]) == WHOLE_DAY]
