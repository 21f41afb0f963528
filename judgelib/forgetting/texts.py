"""The cache keys of rows' texts, as every judge that the store has known would be shown them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date

import polars as pl

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.labels.records import Item
from judgelib.logs.index import check_index_columns, read_index
from judgelib.logs.reading import read_rows
from judgelib.logs.source import numbered
from judgelib.logs.traffic import open_logs


def item_keys(judges: Iterable[Judge], items: Collection[Item]) -> set[bytes]:
    keys = set()
    for judge in _distinct(judges):
        for item in items:
            with suppress(InputError):  # then this judge never saw it
                keys.add(content_key(judge.render_item(item.fields) or ""))
    return keys


class LoggedTexts:
    """The rows that are still in the logs: every copy, and those that `logs.where` leaves out."""

    def __init__(self, config: Config, judges: Mapping[str, Judge]) -> None:
        self._judges, self._configs = judges, [config]
        if config.logs.where:  # it may not always have been set
            logs = config.logs.model_copy(update={"where": None})
            self._configs.append(config.model_copy(update={"logs": logs}))
        self.problems: set[str] = set()

    def of_rows(self, is_wanted: pl.Expr) -> tuple[set[str], set[bytes]]:
        """Their ids, and their keys under any judge."""
        ids, keys = set[str](), set[bytes]()
        for some_ids, some_keys in self._read([], is_wanted, self._judges.values()):
            ids.update(some_ids)
            keys.update(some_keys)
        return ids, keys

    def of_day(self, day: date, version: str) -> Iterator[list[bytes]]:
        """The keys of all its rows, in batches."""
        judges = [self._judges[version]] if version in self._judges else self._judges.values()
        return (keys for _, keys in self._read([day], pl.col("day") == day, judges))

    def _read(
        self, days: list[date], is_wanted: pl.Expr, judges: Iterable[Judge]
    ) -> Iterator[tuple[Iterable[str], list[bytes]]]:
        judges = _distinct(judges)
        for config in self._configs:
            try:
                source = open_logs(config, days)
                fragments = numbered(source.fragments())
                check_index_columns(fragments, config.logs)
                batches = read_index(fragments, config.logs)
                rows = pl.concat(b.filter(is_wanted).select("position", "id") for b in batches)
                yield rows["id"], []
                for _, table in read_rows(fragments, None, rows["position"].to_numpy()):
                    for judge in judges:
                        with suppress(InputError):  # a template for other columns
                            yield [], list(map(content_key, judge.render(table).texts.to_pylist()))
            except InputError as error:  # the logs may be long gone
                self.problems.add(str(error))


def _distinct(judges: Iterable[Judge]) -> list[Judge]:
    """One of those that are shown the same text."""
    return list({(judge.input, judge.truncate, judge.redact): judge for judge in judges}.values())
