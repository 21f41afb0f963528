"""Folders named `key=value`: the columns that they give, and the days that they rule out."""

import re
from collections.abc import Collection
from datetime import date, timedelta
from functools import lru_cache
from urllib.parse import unquote

from judgelib.config.logs import Logs

_DAY_KEYS = {"dt", "ds", "date", "day", "event_date", "log_date", "partition_date"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER_DATE = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)")


def is_ruled_out(folder: str, logs: Logs, days: Collection[date]) -> bool:
    values = hive_values(folder)
    day = folder_day(values, logs)
    if not days or day is None:
        return False
    if _FOLDER_DATE.fullmatch(values.get(logs.time) or ""):
        return day not in days
    # The folder may be cut in another zone, or by arrival. So it may hold rows of the next
    # day or of any earlier one, but of no later one.
    return day < min(days) - timedelta(days=1)


@lru_cache(maxsize=1024)
def hive_values(folder: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.split("/") if "=" in part)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def folder_day(values: dict[str, str | None], logs: Logs) -> date | None:
    if logs.time in logs.derive:  # SQL may give a row any day
        return None
    spellings = [
        value for key, value in values.items() if key == logs.time or key.lower() in _DAY_KEYS
    ]
    if {"year", "month", "day"} <= values.keys():
        spellings.append("-".join(str(values[key]).zfill(2) for key in ("year", "month", "day")))
    for spelling in spellings:
        if parts := _FOLDER_DATE.match(spelling or ""):
            try:
                return date(*map(int, parts.groups()))
            except ValueError:
                continue
    return None
