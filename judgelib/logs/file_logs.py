"""Logs that are plain files, of Parquet or of JSON."""

from collections.abc import Collection, Set
from datetime import date, timedelta

import polars as pl

from judgelib.config.logs import Logs
from judgelib.errors import InputError, LogsChanged
from judgelib.logs.index import read_index
from judgelib.logs.listing import Listing
from judgelib.logs.source import Fragment, fragment_at, numbered
from judgelib.logs.survey import Damaged, Split, survey
from judgelib.store.day_counts import Source

_MOST_STRAGGLERS = 0.02  # half an hour of a day; more means that folders are cut at another hour


class FileLogs:
    """A LogSource. No file is surveyed twice, or without need."""

    def __init__(
        self,
        listing: Listing,
        logs: Logs,
        days: Collection[date],
        preferred: Set[Source],
        split: Split | None = None,
    ) -> None:
        self._logs, self._days, self._split = logs, days, split
        self.versions = {file.version: file for file in listing.files}
        if preferred and preferred <= self.versions.keys():
            self.versions = {v: file for v, file in self.versions.items() if v in preferred}
        self.skipped = listing.skipped
        self._surveyed: dict[Source, list[Fragment]] = {}
        self._damaged: list[Damaged] = []

    def fragments(self) -> list[Fragment]:
        return self._survey(self.versions.keys())

    def is_unchanged(self, day: date, fingerprint: Collection[Source]) -> bool:
        known = set(fingerprint)
        return (
            known <= self.versions.keys()
            and not any(f.may_hold(day) for f in self._survey(self.versions.keys() - known))
            and not self._damaged_near(day)
        )

    def damage_to(self, day: date) -> InputError | None:
        """The exporter may be writing the next day's file, which this day can often do without."""
        self.fragments()
        for folder_day, error in self._damaged_near(day).items():
            if folder_day == day or self._has_rows_off_by(folder_day - day, day):
                if isinstance(error, LogsChanged):
                    raise error
                return error
        return None

    def _damaged_near(self, day: date) -> dict[date, InputError | LogsChanged]:
        return {found: error for found, error in self._damaged if abs((found - day).days) <= 1}

    def _survey(self, versions: Set[Source]) -> list[Fragment]:
        if new := sorted(versions - self._surveyed.keys()):
            self._surveyed |= {version: [] for version in new}
            files = [self.versions[version] for version in new]
            found = survey(files, self._logs, self._days, self._split)
            self.skipped += found.skipped
            self._damaged += found.damaged
            for fragment in found.fragments:
                self._surveyed[fragment.file.version].append(fragment)
        return [f for v in self.versions if v in versions for f in self._surveyed[v]]

    def _has_rows_off_by(self, offset: timedelta, day: date) -> bool:
        """Whether folders hold many rows of a day so far from their own. With no rows, they may."""
        fragments = numbered([f for f in self.fragments() if f.may_hold(day)])
        files = (self.versions[fragment.file.version] for fragment in fragments)
        folder_days = pl.Series([file.folder_day(self._logs) for file in files], dtype=pl.Date)
        firsts, rows_off = [fragment.first for fragment in fragments], 0
        for rows in read_index(fragments, self._logs.bare(), []):
            own = fragment_at(rows["position"], firsts)
            rows_off += int((folder_days.gather(own) - rows["day"] == offset).sum())
        return rows_off >= _MOST_STRAGGLERS * sum(fragment.rows for fragment in fragments)
