"""The traffic: the rows of the logs as `logs.where`, `logs.derive` and `logs.group` make them."""

from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.logs.derived import Derivation, DerivingFile
from judgelib.logs.index import KEPT, as_names, series
from judgelib.logs.opening import open_source
from judgelib.logs.reading import read_rows
from judgelib.logs.source import Fragment, LogSource, Skipped
from judgelib.logs.traces import ROWS
from judgelib.store.day_counts import Source

_SAMPLED_FRAGMENTS = 8


def open_logs(
    config: Config, days: Collection[date] = (), preferred: Set[Source] = frozenset()
) -> LogSource:
    """The logs of some days, by default all. While every `preferred` file is there, only those."""
    logs = config.logs
    source = open_source(config, days_around(days, logs), preferred)
    return DerivedLogs(source, logs) if logs.where or logs.derive or logs.group else source


def days_around(days: Iterable[date], logs: Logs) -> list[date]:
    """The days whose rows decide the traces of these days."""
    # A trace may have begun before, after days of silence.
    shifts = range(-2 * logs.reach, logs.reach + 1)
    return sorted({day + timedelta(shift) for day in days for shift in shifts})


class DerivedLogs:
    """A LogSource with the derived columns, and with the days around each that its traces need."""

    def __init__(self, source: LogSource, logs: Logs) -> None:
        self._source, self._logs = source, logs

    @property
    def skipped(self) -> list[Skipped]:
        return self._source.skipped

    @property
    def versions(self) -> Collection[Source]:
        return self._source.versions

    def fragments(self) -> list[Fragment]:
        return self._fragments

    def is_unchanged(self, day: date, fingerprint: Collection[Source]) -> bool:
        near = days_around([day], self._logs)
        return all(self._source.is_unchanged(other, fingerprint) for other in near)

    def damage_to(self, day: date) -> InputError | None:
        # Not to a later day, which may still be being written. Its rows will count as late ones.
        earlier = (day - timedelta(shift) for shift in range(self._logs.reach + 1))
        return next(filter(None, map(self._source.damage_to, earlier)), None)

    @cached_property
    def _fragments(self) -> list[Fragment]:
        fragments, group = self._source.fragments(), self._logs.group
        schemas = dict.fromkeys(fragment.columns for fragment in fragments)
        stored = tuple(dict.fromkeys(name for names in schemas for name in names))
        derivation = Derivation.from_config(self._logs, stored)
        # A trace takes a column from any of its rows, so no one file needs to have it.
        made = (*self._logs.derive, *[ROWS] * bool(group))
        with_made = cache(lambda names: (*names, *made))
        if fragments and derivation.sql:  # so that one which nothing uses yet is checked too
            DerivingFile(fragments[-1].file, derivation).check(fragments[-1])
        return [
            replace(
                fragment,
                file=DerivingFile(fragment.file, derivation),
                columns=with_made(stored if group else fragment.columns),
                own_columns=with_made(fragment.own_columns or fragment.columns),
                reach=self._logs.reach,
            )
            for fragment in fragments
        ]


class Shares(NamedTuple):
    """What a row of the logs comes to, on average."""

    kept: float
    items: float  # rows that are kept, or their traces


def estimate_shares(fragments: Sequence[Fragment], logs: Logs) -> Shares:
    """From the first rows of a few fragments."""
    if not fragments or not (logs.where or logs.group):
        return Shares(1, 1)
    rows = kept = items = 0
    for fragment in fragments[:: -(-len(fragments) // _SAMPLED_FRAGMENTS)]:
        for _, table in islice(read_rows([fragment], [logs.id, *[KEPT] * bool(logs.where)]), 1):
            rows += len(table)
            table = table.filter(table[KEPT]) if logs.where else table
            kept += len(table)
            items += as_names(series(table, logs.id)).n_unique()
    return Shares(kept / (rows or 1), items / (rows or 1))
