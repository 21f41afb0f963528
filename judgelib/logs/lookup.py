"""Whole rows of the logs, for the few that people will label."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.errors import LogsChanged
from judgelib.logs.copies import find_copies, rank_fragments, without_superseded
from judgelib.logs.fields import outer_names
from judgelib.logs.index import check_index_columns, read_index
from judgelib.logs.item_types import TYPES, lossy_types
from judgelib.logs.items import stamped
from judgelib.logs.listing import warn_of
from judgelib.logs.reading import read_rows
from judgelib.logs.source import Fragment, fragment_at, numbered
from judgelib.logs.traces import Fields, as_traces, read_traces, records, trace_value
from judgelib.logs.traffic import days_around, open_logs
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Source
from judgelib.store.forgotten import forgotten_ids

DayAndId = tuple[date, str]
_DAY_AND_ID = ("day", "id")
_LISTINGS = 3  # more, when the logs change under a read


@dataclass(frozen=True)
class LogRow:
    """One whole row of the logs."""

    id: str
    day: date | None
    fields: dict[str, Any]  # every column, as plain values


class LogLookup:
    """The index of the logs, from which rows can be chosen and fetched.

    `recent_rows` keeps to the newest days that hold so many rows, and `where` to some ids.
    """

    def __init__(
        self, config: Config, *, recent_rows: int | None = None, where: pl.Expr | bool = True
    ) -> None:
        self._config, self._recent_rows, self._where = config, recent_rows, where
        self._is_current = False
        self._on_current_logs(lambda: None)

    def fetch(self, ids: Collection[str]) -> dict[str, LogRow]:
        """The rows with these ids. Of several with one id, the one that a run judges."""
        is_wanted = pl.col("id").is_in(list(ids))
        rows = self._on_current_logs(lambda: self._fetch(self.index.filter(is_wanted), ["id"]))
        return {row.id: row for row in rows}

    def fetch_on(self, keys: Sequence[DayAndId]) -> dict[DayAndId, LogRow]:
        """The same, where each row is named by its day too."""
        wanted = _as_frame(keys)
        rows = self._on_current_logs(lambda: self._fetch(_among(self.index, wanted), _DAY_AND_ID))
        return {(row.day, row.id): row for row in rows if row.day}

    def _on_current_logs[T](self, read: Callable[[], T]) -> T:
        def attempt() -> T:
            if not self._is_current:
                self._read_index()
            self._is_current = False  # unless the read succeeds
            result = read()
            self._is_current = True
            return result

        for _ in range(_LISTINGS):
            with suppress(LogsChanged):
                return attempt()
        return attempt()

    def _read_index(self) -> None:
        source = open_logs(self._config)
        fragments, days = source.fragments(), None
        warn_of(source.skipped)
        if self._recent_rows and (days := _recent_days(fragments, self._recent_rows)):
            fragments = [f for f in fragments if any(map(f.may_hold, days))]
        is_recent = is_near = pl.lit(True)
        if days:
            is_recent = pl.col("day").is_in(list(days))
            is_near = pl.col("day").is_in(days_around(days, self._config.logs))
        self.index: pl.DataFrame = self._items(self._rows(fragments, is_near & self._where))
        self.index = self.index.filter(is_recent)

    def _rows(self, fragments: Sequence[Fragment], is_wanted: pl.Expr) -> pl.DataFrame:
        config = self._config
        check_index_columns(fragments, config.logs)
        self._fragments = numbered(fragments)
        is_wanted &= pl.col("id").is_not_null() & ~pl.col("is_forgotten")
        forgotten = forgotten_ids(Bucket(config.store))
        batches = read_index(self._fragments, config.logs, config.redact, forgotten)
        return pl.concat(rows.filter(is_wanted) for rows in batches)

    def _items(self, rows: pl.DataFrame) -> pl.DataFrame:
        logs = self._config.logs
        return as_traces(rows, logs, rank_fragments(self._fragments)) if logs.group else rows

    def _latest(self, rows: pl.DataFrame, same: Sequence[str]) -> pl.DataFrame:
        return without_superseded(rows, find_copies(rows, same, rank_fragments(self._fragments)))

    def _fetch(self, rows: pl.DataFrame, same: Sequence[str]) -> list[LogRow]:
        chosen = self._latest(rows, same)
        chosen, logs = chosen.sort("position"), self._config.logs
        fields, types = list[Fields](), list[Fields]()
        for _, table in read_rows(self._fragments, None, chosen["position"].to_numpy()):
            lossy = lossy_types(table.schema)
            types += [{TYPES: lossy} if lossy else {}] * len(table)
            fields += [] if logs.group else records(table)
        if logs.group:  # a trace has the types of its last row
            traces = (rows for _, found in read_traces(self._fragments, chosen) for rows in found)
            fields = [_trace_fields(rows, logs, self._fragments[0].columns) for rows in traces]
        found = zip(chosen["id"], chosen["day"], fields, types, strict=True)
        return [LogRow(id_, day, stamped(own | kinds, logs)) for id_, day, own, kinds in found]


class JudgedLookup(LogLookup):
    """Some rows of days that were judged, given the files that each day was judged from.

    While all of a day's files are unchanged, no other file speaks for it, so that a copy that came
    after a run is not taken for the one that it judged.
    """

    def __init__(
        self, config: Config, files: Mapping[date, Collection[Source]], keys: Sequence[DayAndId]
    ) -> None:
        self._files, self._wanted = files, _as_frame(keys)
        self.damage: dict[date, str] = {}  # why a day cannot be read
        super().__init__(config)

    def latest_copies(self) -> pl.DataFrame:
        """The index, with one row for each day and id."""
        return self._latest(self.index, _DAY_AND_ID)

    def _read_index(self) -> None:
        source = open_logs(self._config, list(self._files), set().union(*self._files.values()))
        fragments, present = source.fragments(), set(source.versions)
        warn_of(source.skipped)
        whole = {day: set(files) for day, files in self._files.items() if present.issuperset(files)}
        damage = {day: source.damage_to(day) for day in self._files.keys() - whole.keys()}
        self.damage = {day: f"unreadable: {e}".rstrip(".") for day, e in damage.items() if e}
        rows = self._rows(fragments, pl.col("id").is_in(self._wanted["id"].implode()))
        numbers = fragment_at(rows["position"], [f.first for f in self._fragments])
        found = [self._items(rows.clear())]
        for day in self._files:
            versions = (fragment.file.version for fragment in self._fragments)
            own = [n for n, v in enumerate(versions) if day not in whole or v in whole[day]]
            is_near = pl.col("day").is_in(days_around([day], self._config.logs))
            found.append(self._items(rows.filter(numbers.is_in(own), is_near)).filter(day=day))
        self.index = _among(pl.concat(found), self._wanted).sort("position")


def _trace_fields(rows: list[Fields], logs: Logs, columns: Collection[str]) -> Fields:
    """With every column of the logs, as a run has it."""
    named = [*logs.segment_columns, *filter(None, [logs.cluster])]
    tops = [name for name in columns if not any(n in columns for n in outer_names(name))]
    names = dict.fromkeys([*tops, *(name for row in rows for name in row), *named])
    return {name: trace_value(rows, name) for name in names}


def _as_frame(keys: Sequence[DayAndId]) -> pl.DataFrame:
    return pl.DataFrame(keys, {"day": pl.Date, "id": pl.String}, orient="row")


def _among(index: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    return index.join(wanted, _DAY_AND_ID, "semi", maintain_order="left")


def _recent_days(fragments: Sequence[Fragment], wanted_rows: int) -> set[date]:
    """The newest days that hold so many rows; none, which means all, for smaller logs."""
    days, rows = set(), 0
    for fragment in sorted(fragments, key=lambda fragment: fragment.last_day, reverse=True):
        if fragment.last_day != date.max:
            days.add(fragment.last_day)
            rows += fragment.rows
        if rows >= wanted_rows:
            return days
    return set()
