"""The days in a label file's time column: as the logs hold times, or as people write dates."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from judgelib.config.logs import Logs
from judgelib.labels.fields import field_of
from judgelib.labels.files.cells import cell_text
from judgelib.labels.files.grid import header_key
from judgelib.logs.times import local_times

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = r"(?:,? +(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)? ?(?P<half>[ap]m)?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NUMERIC = re.compile(rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)[-/.]{_YEAR}{_CLOCK}", re.I)
_WORDED = [
    re.compile(rf"(?:[a-z]+day, )?{start},?[ -]{_YEAR}{_CLOCK}", re.I)
    for start in (
        r"(?P<day>\d\d?)(?:\.|st|nd|rd|th)?[ -](?P<month>[a-z]{3,9})\.?",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?",
    )
]
_SERIAL, _SERIAL_ZERO = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?"), datetime(1899, 12, 30)  # noqa: DTZ001
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?$")
_ISO = re.compile(r"(19[89]|2[01]\d)\d-\d\d-\d\d(?P<clock>[T ]\d\d:\d\d.*)?")
_EPOCH = re.compile(r"(?P<seconds>1\d{9})(?:\d{3}){0,3}(?:\.\d+)?")


def time_cell(fields: dict[str, Any], logs: Logs) -> Any:
    """What the `logs.time` column holds, whatever the case of its header."""
    if (value := field_of(fields, logs.time)) is not None:
        return value
    wanted = header_key(logs.time)
    return next((value for name, value in fields.items() if header_key(name) == wanted), None)


def read_days(values: Sequence[Any], logs: Logs) -> list[date | None]:
    """Each value's day in `logs.timezone`. None where it has none, or could be either of two."""
    texts = [cell_text(value) for value in values]
    is_day_first = _is_day_first(texts)
    texts = [_year_first(text, is_day_first=is_day_first) for text in texts]
    dates = [_MIDNIGHT.sub("", text) for text in texts]
    if not any(":" in text for text in dates):  # a spreadsheet saves a plain date as midnight
        texts = dates
    days = {text: _quick_day(text, logs) for text in texts}
    if others := [text for text, day in days.items() if not day and re.match(r"\d{4}", text)]:
        days |= zip(others, local_times(pl.Series(others), logs).dt.date(), strict=True)
    return [days[text] for text in texts]


def _quick_day(text: str, logs: Logs) -> date | None:
    """The commonest forms. For one value, `local_times` costs a thousand times more."""
    with suppress(ValueError):
        if found := _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            if not found["clock"]:
                return moment.date()
            moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(logs.naive_timezone))
            return moment.astimezone(ZoneInfo(logs.timezone)).date()
    if (found := _EPOCH.fullmatch(text)) and int(found["seconds"]) < time.time() + 365 * 86_400:
        return datetime.fromtimestamp(int(found["seconds"]), ZoneInfo(logs.timezone)).date()
    return None


def _is_day_first(texts: Sequence[str]) -> bool | None:
    """Of dates such as 3/4/2027, where the column shows it. With dots, the day always is."""
    orders = set()
    for found in filter(None, map(_NUMERIC.fullmatch, texts)):
        if int(found["a"]) > 12 or found["mark"] == ".":
            orders.add(True)
        elif int(found["b"]) > 12:
            orders.add(False)
    return orders.pop() if len(orders) == 1 else None


def _year_first(text: str, *, is_day_first: bool | None) -> str:
    if _SERIAL.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return str(_SERIAL_ZERO + timedelta(seconds=seconds))
    if found := _NUMERIC.fullmatch(text):
        day, month = int(found["a"]), int(found["b"])
        if is_day_first is None and day != month and max(day, month) <= 12:
            return ""
        if is_day_first is False or month > 12:
            day, month = month, day
    elif found := _WORDED[0].fullmatch(text) or _WORDED[1].fullmatch(text):
        name = found["month"][:3].lower()
        day, month = int(found["day"]), _MONTHS.index(name) + 1 if name in _MONTHS else 0
    else:
        return text
    written = f"{found['year'].rjust(3, '0').rjust(4, '2')}-{month:02}-{day:02}"
    if not found["hour"]:
        return written
    hour, half = int(found["hour"]), (found["half"] or "").lower()
    return f"{written} {hour % 12 + 12 * (half == 'pm') if half else hour:02}:{found['minute']}"
