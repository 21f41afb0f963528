"""Logs that are a Delta or Iceberg table."""

from collections.abc import Collection, Set
from datetime import date, timedelta
from importlib import import_module
from importlib.util import find_spec
from itertools import chain

from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.partitions import folder_day
from judgelib.logs.source import Fragment, Skipped
from judgelib.logs.survey import Footer, date_fragments, day_ranges
from judgelib.logs.tables.files import by_version, table_footers
from judgelib.logs.tables.finding import Table
from judgelib.logs.tables.snapshot import DataFile, Snapshot
from judgelib.store.day_counts import Source
from judgelib.threads import map_ahead

_LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}  # by the name of the extra


def read_snapshot(table: Table, time_column: str) -> Snapshot:
    """The table as it is now. This is all that its library is needed for."""
    extra = table.format.lower()
    if not find_spec(_LIBRARIES[extra]):
        raise InputError(
            f"logs.path: {table.location} is a table in {table.format} format, which needs "
            f"{_LIBRARIES[extra]}. In judgelib's folder, run: pip install '.[{extra}]'"
        )
    found: Snapshot = import_module(f"judgelib.logs.tables.{extra}").snapshot(
        table.location, time_column
    )
    return found


class TableLogs:
    """A LogSource. A file is opened only if the table's own statistics do not rule it out."""

    def __init__(
        self, snapshot: Snapshot, logs: Logs, days: Collection[date], preferred: Set[Source]
    ) -> None:
        self._snapshot, self._logs, self._days = snapshot, logs, days
        self.versions = by_version(snapshot)
        ranges = day_ranges([file.times for file in self.versions.values()], logs)
        self._ranges = {
            version: (first, last if file.times else _last_day(file, logs))
            for (version, file), (first, last) in zip(self.versions.items(), ranges, strict=True)
        }
        if preferred and preferred <= self.versions.keys():
            self.versions = {v: file for v, file in self.versions.items() if v in preferred}
        self.skipped = [
            Skipped(f"{column.name} in {snapshot.location}", "it is of type variant")
            for column in snapshot.columns
            if column.has_variant()
        ]
        self._surveyed: dict[Source, list[Fragment]] = {}
        self._at_once = max((file.place.bucket.reads_at_once for file in snapshot.files), default=1)

    def fragments(self) -> list[Fragment]:
        return self._survey(self._near(self._days), self._days)

    def is_unchanged(self, day: date, fingerprint: Collection[Source]) -> bool:
        known = set(fingerprint)
        others = [version for version in self._near([day]) if version not in known]
        return known <= self.versions.keys() and not self._survey(others, [day])

    def damage_to(self, day: date) -> InputError | None:
        """None, since a table shows no file before it is whole."""
        return None

    def has_lost_files(self) -> bool:
        """Whether a file that the days may need has been vacuumed since the snapshot."""
        places = (self.versions[version].place for version in self._near(self._days))
        return not all(map_ahead(lambda at: at.bucket.stat(at.path), places, self._at_once))

    def _near(self, days: Collection[date]) -> list[Source]:
        def is_near(version: Source) -> bool:
            first, last = self._ranges[version]
            return not days or any(first <= day <= last for day in days)

        return sorted(filter(is_near, self.versions))

    def _survey(self, versions: list[Source], days: Collection[date]) -> list[Fragment]:
        def read(version: Source) -> list[Footer]:
            return table_footers(self._snapshot, version, self.versions[version], self._logs.time)

        new = [version for version in versions if version not in self._surveyed]
        found = list(map_ahead(read, new, self._at_once))
        date_fragments(list(chain.from_iterable(found)), self._logs)
        for version, footers in zip(new, found, strict=True):
            first, last = self._ranges[version]
            self._surveyed[version] = [fragment for fragment, _ in footers]
            for fragment in self._surveyed[version]:  # so that no day depends on the period
                fragment.first_day = max(fragment.first_day, first)
                fragment.last_day = min(fragment.last_day, last)
        fragments = chain.from_iterable(map(self._surveyed.__getitem__, versions))
        return [f for f in fragments if not days or any(map(f.may_hold, days))]


def _last_day(file: DataFile, logs: Logs) -> date:
    """A partition such as `dt` says as much as a folder of that name would."""
    day = folder_day({name: str(value) for name, value in file.partition.items()}, logs)
    return day + timedelta(1) if day and day < date.max else date.max
