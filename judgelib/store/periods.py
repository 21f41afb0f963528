"""The table of weeks and months. It is made from the published days, and can be made again."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import pyarrow as pa

from judgelib.store.bucket import Bucket
from judgelib.store.formats import DamagedFile, open_table, write_table
from judgelib.store.metrics import Column, metrics_columns

_MADE_FROM = b"judgelib.made_from"
COLUMNS: list[Column] = [
    ("period", pa.string(), "`week`, from Monday, or `month`."),
    ("first_day", pa.date32(), "The period's first day."),
    ("last_day", pa.date32(), "Its last, which may be still to come."),
    ("n_days", pa.int64(), "How many of its days are published."),
    *metrics_columns("criterion dimension segment judge_version calibration_id computed_at"),
    *metrics_columns("n_rows n_sampled n_judged n_passed n_unjudged n_effective raw_rate"),
    *metrics_columns("estimate ci_low ci_high confidence method status"),
    ("mean", pa.float64(), "The corrected mean of a scale; else null."),
    ("mean_low", pa.float64(), "The lower limit of its interval."),
    ("mean_high", pa.float64(), "The upper limit."),
    ("mean_status", pa.string(), "`ok`, or what to know before using the mean."),
]
SCHEMA = pa.schema([(name, kind) for name, kind, _ in COLUMNS])


def period_path(unit: str, first: date, criterion: str) -> str:
    return f"periods/dt={first}/{criterion}.{unit}.parquet"


def write_period(store: Bucket, path: str, rows: Sequence[dict[str, Any]], made_from: str) -> None:
    schema = SCHEMA.with_metadata({_MADE_FROM: made_from})
    write_table(store, path, pa.Table.from_pylist(rows, schema))


def is_made_from(store: Bucket, path: str, inputs: str) -> bool:
    with suppress(DamagedFile, FileNotFoundError), open_table(store, path) as parquet:
        return bool(parquet.schema_arrow.metadata.get(_MADE_FROM) == inputs.encode())
    return False
