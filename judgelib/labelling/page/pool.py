"""Random rows of the recent logs, read in the background and renewed as the logs grow."""

import threading
import time
from collections.abc import Iterator
from functools import partial

import polars as pl

from judgelib.config import Config
from judgelib.labels.records import Item
from judgelib.labels.redacting import Redaction
from judgelib.logs.lookup import LogLookup
from judgelib.logs.traffic import open_logs
from judgelib.store.day_counts import Source
from judgelib.threads import OneAtATime, StillWorking, in_thread

RECENT_ROWS, _MOST_ROWS = 1_000_000, 50_000
FRESH_SECONDS = 600.0  # between two looks for new logs
RETRY_SECONDS = 5.0  # the same, while there is nothing to give
_BATCH_ROWS, _ROWS_AHEAD, _MOST_KEPT = 250, 50, 2000


class TracePool:
    """Iterating gives ids in random order. It never waits for the logs, but raises StillWorking."""

    def __init__(self, config: Config) -> None:
        self._config, self._redaction = config, Redaction(config)
        self._reader = threading.Lock()
        self._logs: LogLookup | None = None
        self._files: set[Source] = set()
        self._items: dict[str, Item] = {}  # replaced, never changed, so that reading needs no lock
        self._has_more, self._read_at = False, time.monotonic()
        self._kept: dict[str, Item | None] = {}  # what was shown outlasts a renewal, and is first
        self._finding = OneAtATime[Item | None]()
        self._reading = in_thread(self._read)

    def __iter__(self) -> Iterator[str]:
        self._read_if(self._age() > FRESH_SECONDS)
        yield from [id_ for id_, item in self._kept.items() if item]
        items = self._items
        for left, id_ in zip(range(len(items), 0, -1), items, strict=True):
            self._read_if(left == _ROWS_AHEAD and self._has_more and items is self._items)
            if id_ not in self._kept:
                yield id_
        if items is self._items:
            self._read_if(self._has_more or self._age() > RETRY_SECONDS)
        if not self._reading.done() or items is not self._items:
            raise StillWorking(future=self._reading)
        self._reading.result()

    def find(self, id_: str) -> Item | None:
        """Any row of the recent logs, such as one that was on a screen before a restart."""
        if id_ not in self._kept:
            item = self._items.get(id_) or self._finding.result(id_, partial(self._find, id_))
            self._kept[id_] = item
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return self._kept[id_]

    def has(self, id_: str) -> bool:
        return bool(self._kept.get(id_)) or id_ in self._items

    def _age(self) -> float:
        return time.monotonic() - self._read_at

    def _read_if(self, is_due: bool) -> None:
        if is_due and self._reading.done():
            self._reading = in_thread(self._read)

    def _read(self) -> None:
        """One more batch or, if the logs have changed, a first one of the new logs."""
        with self._reader:
            self._has_more, items = False, self._items
            try:
                files = set(open_logs(self._config).versions)
                if self._logs is None or files != self._files:
                    self._logs, items = LogLookup(self._config, recent_rows=RECENT_ROWS), {}
                    self._files = files
                unread = self._logs.index.filter(~pl.col("id").is_in(list(items)))["id"].unique()
                ids = unread.sample(min(len(unread), _BATCH_ROWS), shuffle=True).to_list()
                self._items = items | self._fetch(ids)
                self._has_more = len(unread) > len(ids) and len(self._items) < _MOST_ROWS
            finally:
                self._read_at = time.monotonic()

    def _find(self, id_: str) -> Item | None:
        with self._reader:
            return self._fetch([id_]).get(id_)

    def _fetch(self, ids: list[str]) -> dict[str, Item]:
        rows = self._logs.fetch(ids) if self._logs and ids else {}
        return {
            id_: Item(id_, self._redaction.fields(row.fields), row.day)
            for id_ in ids
            if (row := rows.get(id_))
        }
