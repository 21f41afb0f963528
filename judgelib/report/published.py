"""What a store has published at one moment, as its listings show it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from typing import Any

import polars as pl

from judgelib.store.bucket import Bucket, Entry
from judgelib.store.class_rows import read_overall_classes
from judgelib.store.drifts import drift_files, read_moves
from judgelib.store.formats import DamagedFile, read_if_sound, read_table
from judgelib.store.metrics import (
    Publication,
    metrics_files,
    metrics_path,
    read_overall,
    require_publication,
)
from judgelib.store.runs import RunRecord, run_files
from judgelib.threads import map_ahead

Row = dict[str, Any]  # of a metrics file, or of the classes table


class ReadCache:
    """What has been read or worked out. A slot holds only the version last asked for."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[object, Any]] = {}

    def get[T](self, slot: Hashable, version: object, work: Callable[[], T]) -> T:
        known = self._slots.get(slot)
        if known is None or known[0] != version:
            known = self._slots[slot] = version, work()
        found: T = known[1]
        return found


@dataclass(frozen=True)
class PublishedDay:
    """One criterion's publication of a day, with its table of figures."""

    publication: Publication
    figures: pl.DataFrame


class PublishedFiles:
    """With a server's `cache`, it reads only the files that have changed."""

    def __init__(self, store: Bucket, cache: ReadCache | None = None) -> None:
        self.store, self.cache = store, cache or ReadCache()
        self.files = metrics_files(store)
        self.damaged: set[date] = set()  # of the days that have been read
        self._runs, self._drifts = run_files(store), tuple(drift_files(store))

    @property
    def state(self) -> int:
        """It changes whenever a figure or an alert may have."""
        return hash((*self.files, *self._runs, self._drifts))

    def state_of(self, row: Row, days_before: int) -> object:
        """All that a day's test against earlier ones rests on."""
        version = row["judge_version"]
        moves = self.cache.get(
            ("moves", version), self._drifts, lambda: read_moves(self.store, version)
        )
        days = (row["date"] - timedelta(age) for age in range(days_before + 1))
        return moves, [self._by_path.get(metrics_path(day, row["criterion"])) for day in days]

    def overall(self, files: list[Entry]) -> list[Row]:
        """Without those that are damaged, which are noted."""
        return self._each(files, partial(read_overall, self.store))

    def classes(self, rows: list[Row]) -> list[list[Row]]:
        """For each overall row, the mean and shares of its own publication."""

        def read(row: Row) -> list[Row]:
            slot, version = ("classes", row["criterion"], row["date"]), row["publication_id"]
            try:
                return self.cache.get(slot, version, partial(read_overall_classes, self.store, row))
            except DamagedFile:
                self.damaged.add(row["date"])
                return []

        return list(map_ahead(read, rows, self.store.reads_at_once))

    @cached_property
    def runs(self) -> list[RunRecord]:
        """Oldest first."""
        return self._each(self._runs, lambda file: read_if_sound(self.store, file.path, RunRecord))

    def publication(self, row: Row) -> Publication:
        """The very one that a row came from, even if another has since replaced it."""
        return require_publication(self.store, row["date"], row["criterion"], row["publication_id"])

    def day(self, row: Row) -> PublishedDay:
        publication = self.publication(row)
        table = read_table(self.store, publication.table_path)
        return PublishedDay(publication, pl.DataFrame(table))

    @cached_property
    def _by_path(self) -> dict[str, Entry]:
        return {file.path: file for file in self.files}

    def _each[T](self, files: list[Entry], read: Callable[[Entry], T | None]) -> list[T]:
        def cached(file: Entry) -> T | None:
            try:
                return self.cache.get(file.path, file, partial(read, file))
            except DamagedFile:
                self.damaged.add(self.files[file])
                return None

        return list(filter(None, map_ahead(cached, files, self.store.reads_at_once)))
