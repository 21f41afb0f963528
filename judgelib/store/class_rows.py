"""Reading a day's rows of the classes table."""

from collections.abc import Mapping
from typing import Any

from judgelib.stats.class_fit import MOST_LABELS
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.formats import open_table
from judgelib.store.metrics import classes_path


def read_overall_classes(store: Bucket, overall: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Those of a metrics file's first row, from its own publication. Empty if it has none."""
    path = classes_path(overall["date"], overall["criterion"], overall["publication_id"])
    if (file := store.stat(path)) is None:
        return []
    with open_table(store, file) as parquet:
        rows = next(parquet.iter_batches(MOST_LABELS + 2)).to_pylist()  # with the mean and n/a
    return [row for row in rows if (row["dimension"], row["segment"]) == WHOLE_DAY]
