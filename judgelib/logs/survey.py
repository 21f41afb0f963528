"""What the footers say: which row groups may hold a day's rows, and which columns each file has."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain, count
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.config.logs import Logs
from judgelib.errors import InputError, LogsChanged
from judgelib.logs.fields import column_names
from judgelib.logs.files import LogFile, is_named_parquet, open_log
from judgelib.logs.kinds import PARQUET, Kind
from judgelib.logs.source import Fragment, Skipped
from judgelib.logs.times import local_times, number_forms
from judgelib.threads import map_ahead

_STAGED_NAME = re.compile(r"(^|/)\.[^/]*$|#\d+$")  # as rsync and obstore name a copy under way
_UNITS: dict[str, Any] = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_DTYPES: dict[type, type[pl.DataType]] = {int: pl.Int128, Decimal: pl.Float64}


Damaged = tuple[date, InputError | LogsChanged]  # a file in that day's folder, and its error
Split = Callable[[LogFile], list[Fragment]]


class OtherKind(Exception):
    """A file among the logs is not of their format."""

    def __init__(self, kind: Kind | None, wanted: Kind) -> None:
        other = f"{kind.name}, not {wanted.name}" if kind else f"not {wanted.name}"
        super().__init__(f"it is {other}" if kind != wanted else "it is not named .jsonl")


class Survey(NamedTuple):
    """What the footers of some files say."""

    fragments: list[Fragment]
    skipped: list[Skipped]
    damaged: list[Damaged]


class Bounds(NamedTuple):
    """The least and the greatest of some times, as they are stored."""

    low: Any
    high: Any
    kind: Any  # their Python type, or the timestamp type that they are raw values of

    @classmethod
    def of(cls, low: pa.Scalar, high: pa.Scalar) -> Bounds | None:
        if not (low.is_valid and high.is_valid):
            return None
        if pa.types.is_timestamp(low.type):
            return cls(low.value, high.value, pl.Datetime(low.type.unit, low.type.tz and "UTC"))
        with suppress(OverflowError, ValueError):  # no value that Python holds
            return cls(low.as_py(), high.as_py(), type(low.as_py()))
        return None


class Footer(NamedTuple):
    """A fragment, and the bounds of its times where they are not yet days."""

    fragment: Fragment
    bounds: Bounds | None = None


def survey(
    files: Sequence[LogFile],
    logs: Logs,
    days: Collection[date] = (),
    split: Split | None = None,
) -> Survey:
    """The fragments that may hold any of `days`; with no days, all of them.

    They are row groups, unless there is another way to `split` a file.
    """
    known_columns: dict[tuple[str, ...], tuple[str, ...]] = {}
    found = Survey([], [], [])

    def read(file: LogFile) -> list[Footer]:
        try:
            if split:
                return list(map(Footer, split(file)))
            if not is_named_parquet(file.entry.path) and (kind := file.kind()) != PARQUET:
                raise OtherKind(kind, PARQUET)
            with open_log(file) as (parquet, _):
                names = (*column_names(parquet.schema_arrow), *file.folder_values)
                columns = known_columns.setdefault(names, names)
                return row_groups(file, parquet.metadata, columns, logs.time)
        except OtherKind as other:
            found.skipped.append(Skipped(file.location, str(other)))
        except (InputError, LogsChanged) as error:
            if not _STAGED_NAME.search(file.entry.path):
                day = file.folder_day(logs)
                if day is None or (not days and isinstance(error, LogsChanged)):
                    raise
                found.damaged.append((day, error))
            found.skipped.append(Skipped(file.location, "it is damaged, or still being written"))
        return []

    at_once = 4 if split else 32  # a file that is read whole takes more memory than a footer
    ahead = 1 if all(file.bucket.is_local for file in files) else at_once
    footers = list(chain.from_iterable(map_ahead(read, files, ahead)))
    date_fragments(footers, logs)
    found.fragments.extend(f for f, _ in footers if not days or any(map(f.may_hold, days)))
    return found


def row_groups(
    file: LogFile, metadata: pq.FileMetaData, columns: tuple[str, ...], time_column: str
) -> list[Footer]:
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    footers = []
    for index in range(metadata.num_row_groups):
        stored = metadata.row_group(index)
        if not stored.num_rows:
            continue
        bounds = None
        if time_column in paths:
            statistics = stored.column(paths.index(time_column)).statistics
            if statistics and statistics.has_min_max and statistics.physical_type != "INT96":
                bounds = _bounds(statistics)
        elif value := file.folder_values.get(time_column):
            bounds = Bounds(value, value, str)
        width = max(1, stored.total_byte_size // stored.num_rows)
        footers.append(Footer(Fragment(file, columns, index, stored.num_rows, width), bounds))
    return footers


def _bounds(statistics: pq.Statistics) -> Bounds | None:
    # Timestamps stay numbers: a datetime is slow to make, and holds no nanoseconds.
    if kind := _timestamp_type(statistics.logical_type.to_json()):
        return Bounds(statistics.min_raw, statistics.max_raw, kind)
    try:
        low, high = statistics.min, statistics.max
    except OverflowError, ValueError:  # no value that Python holds
        return None
    return Bounds(low, high, type(low))


@lru_cache(maxsize=64)
def _timestamp_type(logical_type: str) -> pl.Datetime | None:
    kind = json.loads(logical_type)
    if kind["Type"] != "Timestamp":
        return None
    return pl.Datetime(_UNITS[kind["timeUnit"]], "UTC" if kind["isAdjustedToUTC"] else None)


def date_fragments(footers: Sequence[Footer], logs: Logs) -> None:
    ranges = day_ranges([bounds for _, bounds in footers], logs)
    for (fragment, bounds), days in zip(footers, ranges, strict=True):
        if bounds:
            fragment.first_day, fragment.last_day = days


def day_ranges(times: Sequence[Bounds | None], logs: Logs) -> list[tuple[date, date]]:
    """Turn time statistics into days, by the same rules as the rows, many at a time.

    A bound that is no usable time rules out nothing, so that its rows are read and named.
    """
    ranges = [(date.min, date.max)] * len(times)
    alike: dict[Any, list[tuple[int, Bounds]]] = {}
    for number, bounds in enumerate(times):
        if bounds and (not isinstance(bounds.low, str | bytes) or _sort_as_times(*bounds[:2])):
            alike.setdefault(bounds.kind, []).append((number, bounds))
    for kind, members in alike.items():
        values = [end for _, bounds in members for end in bounds[:2]]
        if isinstance(kind, pl.Datetime):
            ends = pl.Series(values, dtype=pl.Int64).cast(kind)
        else:
            ends = pl.Series(values, dtype=_DTYPES.get(kind))
        try:
            days = local_times(ends, logs).dt.date().to_list()
        except InputError:  # not a column of times, as reading its rows will say
            continue
        forms = number_forms(ends).to_list() if ends.dtype.is_numeric() else [""] * len(ends)
        for at, (number, (low, high, _)) in zip(count(0, 2), members):
            if forms[at] is None or forms[at] != forms[at + 1]:
                continue  # the numbers between may be in any unit
            # Text with different offsets does not sort quite as its times do.
            margin = timedelta(2 if isinstance(low, str | bytes) and low != high else 0)
            first, last = days[at : at + 2]
            ranges[number] = (
                first - margin if first else date.min,
                last + margin if last else date.max,
            )
    return ranges


def _sort_as_times(low: str | bytes, high: str | bytes) -> bool:
    """Whether every text between the bounds is also a time between them."""
    shapes = {"".join("0" if c.isdigit() else c for c in _text(end)[:10]) for end in (low, high)}
    return low == high or shapes == {"0000-00-00"}


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
