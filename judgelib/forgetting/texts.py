"""The cache keys of rows' texts, as every judge that the store has known would be shown them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import polars as pl

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.labels.records import Item
from judgelib.logs.copies import rank_fragments
from judgelib.logs.index import check_index_columns, read_index
from judgelib.logs.source import Fragment, numbered
from judgelib.logs.traces import as_traces, read_items
from judgelib.logs.traffic import days_around, open_logs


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

    def of_rows(self, has_wanted_id: pl.Expr) -> tuple[set[str], set[bytes]]:
        """Their ids, and their keys under any judge."""
        ids, keys = set[str](), set[bytes]()
        for some_ids, some_keys in self._read([], has_wanted_id, self._judges.values()):
            ids.update(some_ids)
            keys.update(some_keys)
        return ids, keys

    def of_day(self, day: date, version: str) -> Iterator[list[bytes]]:
        """The keys of all its rows, in batches."""
        judges = [self._judges[version]] if version in self._judges else self._judges.values()
        return (keys for _, keys in self._read([day], pl.lit(True), judges))

    def _read(
        self, days: list[date], has_wanted_id: pl.Expr, judges: Iterable[Judge]
    ) -> Iterator[tuple[Iterable[str], list[bytes]]]:
        for config in self._configs:
            try:
                fragments = numbered(open_logs(config, days).fragments())
                index = _index(fragments, config, days, has_wanted_id)
                yield index["id"], []
                for judge in _distinct(judges):
                    yield from (((), keys) for keys in _keys(judge, fragments, index))
            except InputError as error:  # the logs may be long gone
                self.problems.add(str(error))


def _index(
    fragments: Sequence[Fragment], config: Config, days: list[date], has_wanted_id: pl.Expr
) -> pl.DataFrame:
    check_index_columns(fragments, logs := config.logs)

    def on(days: list[date]) -> pl.Expr:
        return pl.col("day").is_in(days) if days else pl.lit(True)

    is_near = on(days_around(days, logs))
    batches = read_index(fragments, logs, config.redact)
    index = pl.concat(rows.filter(has_wanted_id, is_near) for rows in batches)
    if logs.group:
        index = as_traces(index, logs, rank_fragments(fragments))
    return index.filter(on(days))


def _keys(
    judge: Judge, fragments: Sequence[Fragment], index: pl.DataFrame
) -> Iterator[list[bytes]]:
    try:
        columns = judge.template.columns(set().union(*{f.columns for f in fragments}))
    except InputError:  # a template for other columns
        return
    for _, table in read_items(fragments, columns, index):
        yield list(map(content_key, judge.render(table).texts.to_pylist()))


def _distinct(judges: Iterable[Judge]) -> list[Judge]:
    """One of those that differ only in their prompt or model, and so are shown the same text."""
    bare = (replace(judge, rubric="", model="", params={}, examples=()) for judge in judges)
    return list({judge.version: judge for judge in bare}.values())
