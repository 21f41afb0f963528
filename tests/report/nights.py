"""Three small generated days, on the last of which product a goes wrong."""

import polars as pl

import judgelib
from tests.conftest import DAY, day

ROWS = 80  # of each product


def write_day(project, offset, bad=10, rows=ROWS, **columns):
    """`bad` is of product a's rows."""
    parts = (
        project.rows(rows, bad=own, day=day(offset), start=start).with_columns(product=pl.lit(name))
        for name, start, own in [("a", 1000, bad), ("b", 2000, min(10, rows))]
    )
    project.write_logs(pl.concat(parts).with_columns(**columns), f"{day(offset)}.parquet")


def drop(project, **columns):
    """Gives the record of the night that alerts."""
    project.set(logs__segments=["product"], alerts={"floor": 0.7})
    for offset in -2, -1, 0:
        write_day(project, offset, 10 if offset else 70, **columns)
    return judgelib.run(project.config, DAY, catch_up=2)
