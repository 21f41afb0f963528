"""Which files `logs.path` means, and which of them a day's folders rule out."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from judgelib.errors import InputError
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.threads import map_ahead

_DAY_KEYS = {"dt", "ds", "date", "day", "event_date", "log_date", "partition_date"}
_SUFFIXES = {"", ".parquet", ".parq", ".pq", ".snappy", ".gzip", ".gz", ".zstd"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER_DATE = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)")


@dataclass(frozen=True)
class LogFile:
    bucket: Bucket
    entry: Entry

    @property
    def location(self) -> str:
        return self.bucket.locate(self.entry.path)

    @property
    def folder_values(self) -> dict[str, str | None]:
        """The `key=value` folders above the file, which act as columns."""
        return _hive_values(self.location.rpartition("/")[0])

    def folder_day(self, time_column: str) -> date | None:
        return _folder_day(self.folder_values, time_column)


def list_logs(
    path: str, *, time_column: str = "", days: Collection[date] = (), store: str = ""
) -> list[LogFile]:
    """The data files at a path, sorted, less those in folders that cannot hold any of `days`."""
    bucket, pattern = _split_glob(path)
    store_root = Bucket(store).root if store else None
    found: list[Entry] = []
    skipped_a_folder = False
    folders = [""]
    while folders:
        listings = list(map_ahead(bucket.children, folders, 1 if bucket.is_local else 16))
        folders = []
        for subfolders, files in listings:
            found += [file for file in files if _is_data(file, pattern)]
            for folder in subfolders:
                location = bucket.locate(folder)
                if _is_leftover(folder) or location == store_root or not _leads_to(folder, pattern):
                    continue
                if _is_ruled_out(location, time_column, days):
                    skipped_a_folder = True
                else:
                    folders.append(folder)
    if not found and not skipped_a_folder:
        raise InputError(f"There are no Parquet files at {path}. Check logs.path.")
    return [LogFile(bucket, entry) for entry in sorted(found) if entry.size]


def _split_glob(path: str) -> tuple[Bucket, list[str]]:
    """The folder to walk, and the pattern for each level below it."""
    parts = path.rstrip("/").split("/")
    for depth, part in enumerate(parts):
        so_far = "/".join(parts[: depth + 1])
        if re.search(r"[*?\[]", part) and not Path(so_far).exists():
            return Bucket("/".join(parts[:depth]) or "."), parts[depth:]
    is_bucket_root = "://" in path and len(parts) == 3
    if not is_bucket_root and not Path(path).is_dir():
        parent = Bucket("/".join(parts[:-1]) or ".")
        if parent.stat(parts[-1]):
            return parent, [re.sub(r"([*?\[])", r"[\1]", parts[-1])]
    return Bucket(path), []


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether the path is, or lies inside, something that the pattern names."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _leads_to(folder: str, pattern: list[str]) -> bool:
    parts = folder.split("/")
    return "**" in pattern[: len(parts)] or _matches(parts, pattern[: len(parts)])


def _is_leftover(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.startswith(("_", ".")) and "=" not in name


def _is_data(file: Entry, pattern: list[str]) -> bool:
    if pattern == [file.path]:
        return True
    suffix = PurePosixPath(file.path).suffix.lower()
    wanted = suffix in _SUFFIXES or bool(pattern and pattern[-1].lower().endswith(suffix))
    return wanted and not _is_leftover(file.path) and _matches(file.path.split("/"), pattern)


def _is_ruled_out(folder: str, time_column: str, days: Collection[date]) -> bool:
    values = _hive_values(folder)
    day = _folder_day(values, time_column)
    if not days or day is None:
        return False
    if _FOLDER_DATE.fullmatch(values.get(time_column) or ""):
        return day not in days
    # The folder may be cut in another zone, or by arrival. So it may hold rows of the next
    # day or of any earlier one, but of no later one.
    return day < min(days) - timedelta(days=1)


@lru_cache(maxsize=1024)
def _hive_values(folder: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.split("/") if "=" in part)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _folder_day(values: dict[str, str | None], time_column: str) -> date | None:
    spellings = [
        value for key, value in values.items() if key == time_column or key.lower() in _DAY_KEYS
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
