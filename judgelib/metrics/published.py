"""Reading back what is published."""

from datetime import date

import polars as pl
import pyarrow as pa

from judgelib.config import Config
from judgelib.dates import as_day
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.formats import read_table
from judgelib.store.warehouse import columns_of
from judgelib.threads import map_ahead


def read_metrics(
    config: Config,
    first: date | str = date.min,
    last: date | str = date.max,
    *,
    table: str = "metrics",
) -> pl.DataFrame:
    """The current figures of every criterion on these days, oldest first."""
    store, first, last = Bucket(config.store), as_day(first), as_day(last)
    schema = pa.schema([column[:2] for column in columns_of(table)])
    days = metrics.metrics_files(store, table)
    files = [file for file, day in days.items() if first <= day <= last]
    tables = [*map_ahead(lambda file: read_table(store, file), files, 8)]
    return pl.concat(map(pl.DataFrame, tables or [schema.empty_table()]))
