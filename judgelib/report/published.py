"""What a store has published at one moment, as its listings show it."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from typing import Any

import polars as pl

from judgelib.store.bucket import Bucket, Entry
from judgelib.store.class_rows import read_overall_classes
from judgelib.store.drifts import drift_files
from judgelib.store.formats import read_if_sound, read_table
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
_MOST_REMEMBERED = 50_000


class Memory:
    """What has been read or worked out, by a key that changes whenever it may."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[Hashable, Any] = {}

    def get[T](self, key: Hashable, work: Callable[[], T]) -> T:
        with self._lock:
            if key in self._known:
                known: T = self._known[key]
                return known
        found = work()
        with self._lock:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[key] = found
        return found


@dataclass(frozen=True)
class PublishedDay:
    """One criterion's publication of a day, with its table of figures."""

    publication: Publication
    figures: pl.DataFrame


class Published:
    """With a server's `memory`, it reads only the files that have changed."""

    def __init__(self, store: Bucket, memory: Memory | None = None) -> None:
        self.store, self.memory = store, memory or Memory()
        self.files = metrics_files(store)
        self._runs, self._drifts = run_files(store), tuple(drift_files(store))

    @property
    def state(self) -> int:
        """It changes whenever a figure or an alert may have."""
        return hash((*self.files, *self._runs, self._drifts))

    def state_of(self, criterion: str, day: date, days_before: int) -> Hashable:
        days = (day - timedelta(age) for age in range(days_before + 1))
        return self._drifts, *(self._by_path.get(metrics_path(own, criterion)) for own in days)

    def overall(self, files: list[Entry]) -> list[Row]:
        return self._each(files, lambda file: file, partial(read_overall, self.store))

    def classes(self, rows: list[Row]) -> list[list[Row]]:
        """For each overall row, that day's mean and shares."""
        return self._each(
            rows,
            lambda row: row["publication_id"],
            lambda row: read_overall_classes(self.store, row["date"], row["criterion"]),
        )

    @cached_property
    def runs(self) -> list[RunRecord]:
        """Oldest first."""
        runs = self._each(
            self._runs, lambda file: file, lambda f: read_if_sound(self.store, f.path, RunRecord)
        )
        return [run for run in runs if run]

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

    def _each[I, T](
        self, items: list[I], key: Callable[[I], Hashable], read: Callable[[I], T]
    ) -> list[T]:
        def remembered(item: I) -> T:
            return self.memory.get(key(item), partial(read, item))

        return list(map_ahead(remembered, items, self.store.reads_at_once))
