"""The cache keys of rows' texts, as every judge that the store has known would be shown them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date

import polars as pl

from judgelib.config import Config
from judgelib.config.logs import Logs
from judgelib.errors import InputError
from judgelib.judge.prompt import Judge, content_key
from judgelib.labels.records import Item
from judgelib.logs.copies import rank_fragments
from judgelib.logs.index import check_index_columns, read_index
from judgelib.logs.source import Fragment, numbered
from judgelib.logs.traces import as_traces, read_items
from judgelib.logs.traffic import days_around, open_logs


class ItemTexts:
    """Some items. Judges that are shown the same text render them once."""

    def __init__(self, items: Collection[Item]) -> None:
        self._items, self._keys = items, dict[str, set[bytes]]()

    def keys(self, judges: Iterable[Judge]) -> set[bytes]:
        found = set()
        for judge in _distinct(judges):
            if judge.version not in self._keys:
                self._keys[judge.version] = set(self._render(judge))
            found |= self._keys[judge.version]
        return found

    def _render(self, judge: Judge) -> Iterator[bytes]:
        for item in self._items:
            with suppress(InputError):  # then this judge never saw it
                yield content_key(judge.render_item(item.fields) or "")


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

    def ids(self) -> Iterator[pl.DataFrame]:
        """Of all the rows, in batches."""
        with self._noting_problems():
            fragments, logs = _fragments(self._configs[-1], []), self._configs[-1].logs
            yield from read_index(fragments, logs, [])

    def _read(
        self, days: list[date], has_wanted_id: pl.Expr, judges: Iterable[Judge]
    ) -> Iterator[tuple[Iterable[str], list[bytes]]]:
        for config in self._configs:
            with self._noting_problems():
                fragments = _fragments(config, days)
                index = _index(fragments, config.logs, days, has_wanted_id)
                yield index["id"], []
                for judge in _distinct(judges):
                    yield from (((), keys) for keys in _keys(judge, fragments, index))

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:  # the logs may be long gone
            self.problems.add(str(error))


def _fragments(config: Config, days: list[date]) -> Sequence[Fragment]:
    fragments = numbered(open_logs(config, days).fragments())
    check_index_columns(fragments, config.logs)
    return fragments


def _index(
    fragments: Sequence[Fragment], logs: Logs, days: list[date], has_wanted_id: pl.Expr
) -> pl.DataFrame:
    def on(days: list[date]) -> pl.Expr:
        return pl.col("day").is_in(days) if days else pl.lit(True)

    is_near = on(days_around(days, logs))
    batches = read_index(fragments, logs, [])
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
