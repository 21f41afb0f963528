"""Guessing which column says when a row happened."""

import re
from collections.abc import Collection, Mapping
from datetime import date
from typing import NoReturn

import polars as pl
import pyarrow as pa

from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.index import series
from judgelib.logs.times import local_times

_TIME = r".*(time|date|created|start|stamp).*|(.*[._ ])?(at|ts|dt|ds|day)"


def time_columns(table: pa.Table, names: Collection[str]) -> dict[str, pl.Series]:
    flat = (name for name in names if has_names(table, name))
    return {name: found for name in flat if (found := _times(table, name)) is not None}


def likeliest_time(table: pa.Table, times: Mapping[str, pl.Series]) -> str | None:
    def fitness(name: str) -> tuple[bool, int]:
        return series(table, name).dtype.is_temporal(), times[name].n_unique()

    return max(times, key=fitness, default=None)


def no_time(columns: list[str]) -> NoReturn:
    raise InputError(
        f"None of the columns holds a time: {', '.join(columns[:30])}. Add one, or put the files "
        "in folders named like dt=2027-01-31. For a fixed data set, name a day with --date."
    )


def latest_day(times: Mapping[str, pl.Series], name: str) -> date | None:
    return times[name].dt.date().max() if name in times else None  # type: ignore[return-value]


def _times(table: pa.Table, name: str) -> pl.Series | None:
    values = series(table, name)
    if not values.dtype.is_temporal() and not re.fullmatch(_TIME, name, re.IGNORECASE):
        return None
    try:
        times = local_times(values, Logs(path="?", id="?", time=name)).drop_nulls()
    except InputError:
        return None
    # A small number is a duration, not a moment in 1970.
    return times if (times.dt.year() > 1990).any() else None


def has_names(table: pa.Table, name: str) -> bool:
    """Whether a column's values could be ids, segments or times."""
    return not (table[name].type.num_fields or pa.types.is_duration(table[name].type))
