"""From a time column, however it is stored, to wall-clock time in `logs.timezone`."""

import time
from datetime import datetime

import polars as pl

from judgelib.config.logs import Logs
from judgelib.errors import InputError

_MICROSECONDS = pl.Datetime("us")
# A time outside these years is a placeholder, such as zero, or is in the wrong unit.
_FIRST_YEAR, _END_YEAR = 1980, 2200
_CALENDAR_DAYS = -700_000, 2_900_000  # from 1970: about the years 1 to 9999
_YEAR_SECONDS = 31_556_952
_EPOCH_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PACKED_DIGITS = 8, 10, 12, 14, 17  # of 20270131, and so on down to milliseconds
_ISO = (
    r"^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)"
    r"(?:[Tt ]+(?<clock>\d\d?:\d\d)(?<seconds>:\d\d(?:[.,]\d+)?)?"
    r" ?(?<utc>[Zz]|UTC|GMT)?"
    r"(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?(?: [A-Z]+|\[[\w/+-]+\])?)?)?$"
).replace(r"\d", "[0-9]")
_COMPACT_ISO = r"^(\d{4})(\d\d)(\d\d)[Tt _-](\d\d):?(\d\d):?(\d\d)"


def local_times(values: pl.Series, logs: Logs) -> pl.Series:
    """Naive datetimes, null where there is no usable time. A plain date is that very midnight."""
    values, dtype = within_calendar(values), values.dtype
    if dtype == pl.Date or dtype == pl.Null:
        times = values.cast(_MICROSECONDS)
    elif isinstance(dtype, pl.Datetime):
        times = pl.select(_localise(pl.lit(values), logs, dtype.time_zone)).to_series()
    elif dtype.is_numeric():
        times = _from_numbers(values, logs)
    elif dtype in (pl.String, pl.Binary):
        times = _from_text(_as_text(values).str.strip_chars(), logs)
    else:
        raise InputError(f"logs.time: {logs.time!r} holds {dtype}, which is not a time.")
    first, end = (datetime.fromisoformat(f"{year}-01-01") for year in (_FIRST_YEAR, _END_YEAR))
    return pl.select(pl.when(times.is_between(first, end, "left")).then(times)).to_series()


def within_calendar(values: pl.Series) -> pl.Series:
    """Null in place of any time that is too far off to convert or to print."""
    if values.dtype not in (pl.Datetime, pl.Date):
        return values
    unit = getattr(values.dtype, "time_unit", None)
    if unit == "ns":  # which cannot reach so far
        return values
    day, (first, last) = 86_400 * _EPOCH_UNITS[unit] if unit else 1, _CALENDAR_DAYS
    is_within = values.to_physical().is_between(first * day, (last + 1) * day, "left")
    return values if is_within.all() else pl.select(pl.when(is_within).then(values)).to_series()


def number_forms(values: pl.Series) -> pl.Series:
    """How each number spells a time, by its size: an epoch unit, a count of digits, or null.

    Numbers of one form sort as their times do.
    """
    number = pl.lit(values.cast(pl.Float64, strict=False))
    forms = []
    for digits in _PACKED_DIGITS:
        low, high = (year * 10.0 ** (digits - 4) for year in (_FIRST_YEAR, _END_YEAR))
        if digits == 10:  # 2027013109 is an hour only while, as epoch seconds, it is far ahead
            low = max(low, time.time() + _YEAR_SECONDS)
            high = (1972 + time.time() // _YEAR_SECONDS) * 1e6
        forms.append(pl.when(number.is_between(low, high, "left")).then(pl.lit(str(digits))))
    for unit, size in _EPOCH_UNITS.items():
        low, high = ((year - 1970.0) * _YEAR_SECONDS * size for year in (_FIRST_YEAR, _END_YEAR))
        forms.append(pl.when(number.is_between(low, high, "left")).then(pl.lit(unit)))
    return pl.select(pl.coalesce(forms)).to_series()


def _localise(times: pl.Expr, logs: Logs, zone: str | None) -> pl.Expr:
    if zone is None and logs.naive_timezone == logs.timezone:
        return times.cast(_MICROSECONDS)
    if zone is None:
        times = times.dt.replace_time_zone(
            logs.naive_timezone, ambiguous="earliest", non_existent="null"
        )
    return times.dt.convert_time_zone(logs.timezone).dt.replace_time_zone(None).cast(_MICROSECONDS)


def _as_text(values: pl.Series) -> pl.Series:
    try:
        return values.cast(pl.String)
    except pl.exceptions.ComputeError:
        return pl.Series([None if v is None else v.decode(errors="replace") for v in values])


def _from_numbers(values: pl.Series, logs: Logs) -> pl.Series:
    forms = number_forms(values)
    exact = values.cast(pl.Int64 if values.dtype.is_integer() else pl.Float64, strict=False)
    times = [pl.repeat(None, len(values), dtype=_MICROSECONDS)]
    for form in forms.unique().drop_nulls():
        number = pl.when(forms == form).then(exact)
        if size := _EPOCH_UNITS.get(form):
            microseconds = number // 1000 if form == "ns" else number * (10**6 // size)
            instants = microseconds.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
            times.append(_localise(instants, logs, "UTC"))
        else:
            digits = number.cast(pl.Int64).cast(pl.String).str.pad_end(17, "0")
            written = digits.str.to_datetime("%Y%m%d%H%M%S%3f", time_unit="us", strict=False)
            times.append(written if form == "8" else _localise(written, logs, None))
    return pl.select(pl.coalesce(times)).to_series()


def _from_text(values: pl.Series, logs: Logs) -> pl.Series:
    times = _from_iso(values, logs)
    if times.null_count() > values.null_count():
        spelt_out = values.str.replace(_COMPACT_ISO, "${1}-${2}-${3} ${4}:${5}:${6}")
        for other in (
            _from_iso(spelt_out, logs) if not spelt_out.equals(values) else times,
            _from_numbers(values.cast(pl.Int64, strict=False), logs),
            _from_numbers(values.cast(pl.Float64, strict=False), logs),
        ):
            times = times.fill_null(other)
    return times


def _from_iso(values: pl.Series, logs: Logs) -> pl.Series:
    parts = values.str.extract_groups(_ISO).struct.unnest()
    seconds = pl.col("seconds").fill_null(":00").str.replace(",", ".", literal=True)
    written = pl.format(
        "{}-{}-{} {}{}", "year", "month", "day", pl.col("clock").fill_null("00:00"), seconds
    ).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    minutes = pl.col("hours").cast(int) * 60 + pl.col("minutes").cast(int).fill_null(0)
    offset = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes).fill_null(0)
    instants = (pl.col("written") - pl.duration(minutes=offset)).dt.replace_time_zone("UTC")
    return (
        parts.with_columns(written=written)
        .select(
            pl.when(pl.col("clock").is_null())
            .then("written")
            .when(pl.col("utc").is_null() & pl.col("sign").is_null())
            .then(_localise(pl.col("written"), logs, None))
            .otherwise(_localise(instants, logs, "UTC"))
        )
        .to_series()
    )
