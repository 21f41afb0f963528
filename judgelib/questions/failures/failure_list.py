"""A selection of failures in a stable random order, to be read a few at a time."""

import threading
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import polars as pl

from judgelib.judge.prompt import Judge
from judgelib.labels.records import Item
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.questions.failed_rows import draw, with_safe_reasoning
from judgelib.questions.failures.selection import SelectedRows
from judgelib.questions.logged_rows import LoggedRows
from judgelib.questions.themes import SAMPLE, Themes
from judgelib.store.bucket import Bucket
from judgelib.store.verdicts import ROW, reasoning_at

MOST_LISTED = 50_000
_KEPT = {ROW: pl.UInt32, "id": pl.String, "label": pl.String}


class ListedFailure(NamedTuple):
    """A verdict, with its row if the logs still have that."""

    id: str
    label: str
    reasoning: str | None
    time: datetime | None = None
    item: Item | None = None  # as it was logged, so for an ItemView to redact


class Size(NamedTuple):
    """How many rows a list has."""

    rows: int
    is_estimate: bool  # as a theme's is, until all the failures have been sorted into themes
    listed: int  # those that can be read


class FailureList:
    """It holds no trace or reasoning. The order is that of `failures --limit`."""

    def __init__(self, selected: SelectedRows, themes: Themes | None) -> None:
        self._selected, self._themes, self._lock = selected, themes, threading.Lock()
        self._total = 0
        self._places = draw(self._counted(), MOST_LISTED).select(*_KEPT, PLACE_IN_LOGS)
        # Sorting reasons into themes is slow, so it is done only as far as the list is read.
        self._sorted = 0 if themes else len(self._places)
        self._rows = self._places.head(self._sorted)
        self._extend(1)
        self._size = self._measure()

    @property
    def size(self) -> Size:
        """An estimate stays as it is until it is known exactly."""
        return self._measure() if self._sorted == len(self._places) else self._size

    def has_more(self, rows: int) -> bool:
        """Than so many, which have been read."""
        return len(self._rows) > rows

    def notes(self) -> list[str]:
        return list(self._selected.cautions(has_traces=bool(self._rows["position"].count())))

    def read(self, first: int, count: int, judge: Judge) -> list[ListedFailure]:
        self._extend(first + count + 1)
        rows, selected = self._rows.slice(first, count).with_row_index("place"), self._selected
        rows = self._with_reasoning(rows)
        found = {
            n: ListedFailure(*own) for n, *own in rows["place", "id", "label", "reasoning"].rows()
        }
        if len(index := rows.drop_nulls("position").sort("position")):
            logged = LoggedRows(selected.config, judge, selected.fragments).for_the_judge(index)
            for n, (time, fields) in zip(index["place"], logged, strict=True):
                item = Item(found[n].id, fields, selected.counted.day)
                found[n] = found[n]._replace(time=time, item=item)
        return list(found.values())

    def _counted(self) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema={**_KEPT, "position": pl.Int64})  # if no row failed
        for rows in self._selected.parts(list(_KEPT)):
            self._total += len(rows)
            yield rows

    def _measure(self) -> Size:
        share = len(self._rows) / (self._sorted or 1)
        is_estimate = bool(self._themes) and self._sorted < self._total
        return Size(round(share * self._total), is_estimate, round(share * len(self._places)))

    def _extend(self, size: int) -> None:
        """Until the theme has so many rows, or all of its rows."""
        themes, theme = self._themes, self._selected.selection.theme
        with self._lock:
            while themes and theme and len(self._rows) < size and self._sorted < len(self._places):
                rows = self._places.slice(self._sorted, self._sorted or SAMPLE)
                known = pl.Series([*map(themes.sampled(theme).get, rows["id"])], dtype=pl.Boolean)
                reasons = self._with_reasoning(rows.filter(known.is_null()))["reasoning"]
                is_in = known.scatter(known.is_null().arg_true(), themes.has(theme, reasons))
                self._rows = pl.concat([self._rows, rows.filter(is_in)])
                self._sorted += len(rows)

    def _with_reasoning(self, rows: pl.DataFrame) -> pl.DataFrame:
        config, path = self._selected.config, self._selected.counted.verdicts_path
        reasoning = reasoning_at(Bucket(config.store), path, rows[ROW])
        return with_safe_reasoning(config, rows.with_columns(reasoning=reasoning))
