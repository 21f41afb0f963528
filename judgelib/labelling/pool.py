"""Traces to label: rows of the recent logs, in random order."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from judgelib.config import Config
from judgelib.labels.records import Item
from judgelib.labels.redacting import Redaction
from judgelib.logs.lookup import LogLookup

RECENT_ROWS = 1_000_000
POOL_ROWS = 50_000
_PAGE_ROWS, _ROWS_AHEAD = 250, 25


class TracePool:
    """The ids of recent log rows, shuffled, with their text read a page at a time."""

    def __init__(self, config: Config, labelled: list[str]) -> None:
        self._logs = LogLookup(config, recent_rows=RECENT_ROWS)
        self._redaction = Redaction(config)
        ids = self._logs.index.select("id").unique().sample(fraction=1, shuffle=True)
        # Rows with a label go last: another criterion may still want them.
        last = pl.col("id").is_in(labelled)
        self._ids: list[str] = ids.sort(last, maintain_order=True)["id"].head(POOL_ROWS).to_list()
        self._places = {id_: place for place, id_ in enumerate(self._ids)}
        self._pages: dict[int, Future[dict[str, Item]]] = {}
        self._reader = ThreadPoolExecutor(1)
        if self._ids:
            self.get(self._ids[0])

    def get(self, id_: str) -> Item | None:
        if (place := self._places.get(id_)) is None:
            return None
        page = self._page(place // _PAGE_ROWS)
        # A page may take seconds to read, so the next is read while the expert labels.
        self._page(min(place + _ROWS_AHEAD, len(self._ids) - 1) // _PAGE_ROWS)
        return page.result().get(id_)

    def __iter__(self) -> Iterator[str]:
        """Without the rows that have since left the logs."""
        return (id_ for id_ in self._ids if self.get(id_))

    def _page(self, number: int) -> Future[dict[str, Item]]:
        page = self._pages.get(number)
        if page is None or (page.done() and page.exception()):
            ids = self._ids[number * _PAGE_ROWS : (number + 1) * _PAGE_ROWS]
            page = self._pages[number] = self._reader.submit(self._fetch, ids)
        return page

    def _fetch(self, ids: list[str]) -> dict[str, Item]:
        rows = self._logs.fetch(ids).items()
        return {id_: Item(id_, self._redaction.fields(row.fields), row.day) for id_, row in rows}
