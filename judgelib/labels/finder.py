"""The item behind each row of a label file: from the file, the label store or the logs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import polars as pl

from judgelib.choices import spelling
from judgelib.config import Config
from judgelib.errors import InputError, Stopped
from judgelib.judge.readable import readable
from judgelib.labels.fields import segment_of
from judgelib.labels.files.label_file import LabelRow, Problems
from judgelib.labels.items import ItemView, index_columns, text_columns
from judgelib.labels.records import Item
from judgelib.labels.redacting import Redaction
from judgelib.logs.lookup import LogLookup
from judgelib.store.formats import digest
from judgelib.store.item_ids import hashed_id, split_id

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")


class Entry(NamedTuple):
    """A row of a label file for one criterion, with its item and where its votes go."""

    row: LabelRow
    criterion: str
    item: Item
    audit: str = ""


class ItemFinder:
    """Finds the item that each row of a label file is about."""

    def __init__(self, config: Config, rows: Sequence[LabelRow], problems: Problems) -> None:
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._config, self._problems, self._text_columns = config, problems, text_columns(config)
        self._redaction = Redaction(config)
        self._ids = {row.id for row in rows}
        # The whole id column was saved as 7.0, 8.0 and so on.
        self._is_float = all(re.fullmatch(r"\d+[.,]0+", id_) for id_ in self._ids)
        self._stored: Mapping[str, Item] = {}
        self._hashed_ids: dict[tuple[str, str], str] = {}
        self._logged: set[str] = set()
        self._logs_error, self._n_shared, self._n_without = "", 0, Counter[str]()

    @property
    def warnings(self) -> list[str]:
        shared = (
            f"{self._n_shared:,} ids each stand for several texts, so each text became an item "
            "of its own, named id#hash."
        )
        return [shared] * bool(self._n_shared) + [
            f"Neither the file nor the logs give {column!r} for {n:,} of the items."
            for column, n in (+self._n_without).items()
        ]

    def find(self, rows: Sequence[LabelRow], stored: Mapping[str, Item]) -> list[Item]:
        """Each row's item, which may be a stored one. A row with none is added to the problems."""
        self._stored, numbers = stored, _by_number(stored)
        # One that was stored before `redact` is named by the hash of a text that is gone.
        self._hashed_ids = {
            (named.stem, digest(self._content(item.fields))): id_
            for id_, item in stored.items()
            if self._config.redact and (named := split_id(id_)).hash and not named.day
        }
        items = [self._from_file(row, numbers) for row in rows]
        first_values: dict[tuple[str, str], str] = {}
        shared = {
            item.id
            for item in items
            for column, value in self._content(item.fields).items()
            if first_values.setdefault((item.id, column), value) != value
        }
        self._n_shared += len(shared)
        items = [
            self._with_stored(row, item, is_shared=item.id in shared)
            for row, item in zip(rows, items, strict=True)
        ]
        merged: dict[str, Item] = {}
        for item in items:  # a sheet may give the text on only one of an item's rows
            merged[item.id] = _fill(merged.get(item.id, item), item)
        lacking = dict.fromkeys(
            item.id
            for row, item in zip(rows, items, strict=True)
            if not row.exported and self._lacks_columns(row, merged[item.id])
        )
        if lacking:
            merged |= self._from_logs([merged[id_] for id_ in lacking])
        pairs = zip(rows, items, strict=True)
        if undated := {item.id: row.id for row, item in pairs if not merged[item.id].day}:
            with suppress(InputError, Stopped):  # a label is worth having without its day
                merged |= self._dated({id_: (merged[id_], own) for id_, own in undated.items()})
        for row, item in zip(rows, items, strict=True):
            self._check(row, merged[item.id])
        return [merged[item.id] for item in items]

    def _from_file(self, row: LabelRow, stored_numbers: dict[str, list[str]]) -> Item:
        if row.exported:
            return Item(row.id, row.exported.fields, row.day)
        if _ROUNDED_NUMBER.fullmatch(row.id):
            self._problems.add(
                row.number,
                f"a spreadsheet rounded the id to {row.id}. Format that column as text, and paste "
                "the ids again.",
            )
        if row.id in self._stored:
            return Item(row.id, row.fields, row.day)
        id_ = spelling(row.id) if self._is_float else row.id
        return Item(_restore(id_, stored_numbers) or id_, row.fields, row.day)

    def _content(self, fields: dict[str, Any]) -> dict[str, str]:
        """The filled columns that any judge reads, whatever their spacing."""
        return {
            name: " ".join(readable(value).split())
            for name, value in fields.items()
            if value is not None and {name, name.partition(".")[0]} & self._text_columns
        }

    def _with_stored(self, row: LabelRow, item: Item, *, is_shared: bool) -> Item:
        stored, content = self._stored.get(item.id), self._content(item.fields)
        own_id = hashed_id(item.id, digest(content))
        own_id = self._hashed_ids.get((item.id, digest(content)), own_id)
        is_other_text = False
        if stored and content:
            known = self._content(stored.fields)
            given = self._content(_retyped(item.fields, stored.fields))
            is_other_text = any(known.get(name, text) != text for name, text in given.items())
        if own_id in self._stored or (is_shared and (is_other_text or not stored)):
            if not content:
                self._problems.add(row.number, f"several texts have the id {item.id!r}. Give one.")
            item = msgspec.structs.replace(item, id=own_id)
            stored = self._stored.get(own_id)
        elif is_other_text:
            self._problems.add(
                row.number,
                f"{item.id!r} is stored with another text. Give a new item a new id, or remove the "
                "text columns to label the stored one.",
            )
        return (
            Item(item.id, item.fields | stored.fields, item.day or stored.day) if stored else item
        )

    def _lacks_columns(self, row: LabelRow, item: Item) -> bool:
        views = [self._views[name] for name in row.criteria]
        tops = {name.partition(".")[0] for name in item.fields} | item.fields.keys()
        return (
            any(column not in tops for view in views for column in view.columns)
            or any(segment_of(item, column) is None for column in index_columns(self._config))
            or not self._content(item.fields)
        )

    @cached_property
    def _logs(self) -> LogLookup | None:
        """The logs' rows that the file's ids could mean, however a spreadsheet spelt them."""
        ids, id_ = list(self._ids), pl.col("id")
        numbers = list(_by_number(ids))
        is_meant = id_.is_in(ids + numbers) | id_.str.strip_chars_start("0").is_in(numbers)
        try:
            return LogLookup(self._config, where=is_meant)
        except InputError as error:
            self._logs_error = f" The logs cannot be read: {error}"
            return None

    def _spelt(self, logs: LogLookup, ids: Iterable[str]) -> dict[str, str]:
        """Each id as the logs spell it, or blank."""
        known = set(logs.index["id"])
        numbers = _by_number(known)
        return {id_: id_ if id_ in known else _restore(id_, numbers) or "" for id_ in ids}

    def _from_logs(self, items: Sequence[Item]) -> dict[str, Item]:
        completed = {}
        if logs := self._logs:
            spelt = self._spelt(logs, (item.id for item in items))
            days = {spelt[item.id]: item.day for item in items}
            on_their_days = logs.fetch_on([(day, id_) for id_, day in days.items() if day])
            found = {id_: row for (_, id_), row in on_their_days.items()}
            found |= logs.fetch(days.keys() - found.keys())
            for item in items:
                if row := found.get(spelt[item.id]):
                    id_ = item.id if item.id in self._stored else row.id
                    logged = Item(id_, self._redaction.fields(row.fields), row.day)
                    given = Item(id_, _retyped(item.fields, logged.fields), item.day)
                    completed[item.id] = _fill(given, logged)
                    self._logged.add(id_)
        for column in index_columns(self._config):
            self._n_without[column] += sum(
                segment_of(completed.get(item.id, item), column) is None for item in items
            )
        return completed

    def _dated(self, undated: Mapping[str, tuple[Item, str]]) -> dict[str, Item]:
        """From items and their ids in the file: those that the logs have with the same text."""
        if not (logs := self._logs):
            return {}
        spelt = self._spelt(logs, (id_ for _, id_ in undated.values()))
        waiting: dict[str, list[tuple[str, Item]]] = {}
        for key, (item, id_) in undated.items():
            waiting.setdefault(spelt[id_], []).append((key, item))
        dated: dict[str, Item] = {}
        by_day = logs.index.drop_nulls("day").group_by("day").agg("id").sort("day", descending=True)
        for day, ids in by_day.rows():
            wanted = [
                (day, id_) for id_ in ids if any(k not in dated for k, _ in waiting.get(id_, ()))
            ]
            for row in logs.fetch_on(wanted).values():
                logged = self._redaction.fields(row.fields)
                for key, item in waiting[row.id]:
                    given = self._content(_retyped(item.fields, logged))
                    if given.items() <= self._content(logged).items():
                        dated.setdefault(key, Item(item.id, item.fields, day))
        return dated

    def _check(self, row: LabelRow, item: Item) -> None:
        is_logged = item.id in self._logged or bool(row.exported and row.exported.day)
        for name in row.criteria:
            try:
                if self._views[name].text(item) or is_logged or item.id in self._stored:
                    continue
                cause = "Its text is blank."
            except InputError as error:
                cause = str(error)
            where = "" if is_logged else f"the id {row.id[:80]!r} is not in the logs, and "
            self._problems.add(
                row.number, f"{where}the row gives no text to judge. {cause}{self._logs_error}"
            )


def _fill(item: Item, other: Item) -> Item:
    """The item, with its blanks filled from the other."""
    given = {name: value for name, value in item.fields.items() if value is not None}
    return Item(item.id, item.fields | other.fields | given, item.day or other.day)


def _retyped(cells: dict[str, Any], logged: dict[str, Any]) -> dict[str, Any]:
    """A sheet holds only text. Where that spells the logs' own value, the judge must see that."""
    fields = dict(cells)
    for name, cell in cells.items():
        if isinstance(cell, str) and not isinstance(value := logged.get(name), str | None):
            is_same = spelling(cell) == spelling(value)
            with suppress(ValueError, RecursionError):
                is_same = is_same or msgspec.json.decode(cell) == value
            fields[name] = value if is_same else cell
    return fields


def _by_number(ids: Iterable[str]) -> dict[str, list[str]]:
    numbers: dict[str, list[str]] = {}
    for id_ in ids:
        if number := _WHOLE_NUMBER.fullmatch(id_):
            numbers.setdefault(number[1], []).append(id_)
    return numbers


def _restore(id_: str, known: dict[str, list[str]]) -> str | None:
    """The one known id that a spreadsheet could have turned into this: 007 into 7, or 7.0."""
    number = _WHOLE_NUMBER.fullmatch(id_)
    if not number or not id_.startswith(number[1]):
        return None
    candidates = known.get(number[1], [])
    if number[1] in candidates:
        return number[1]
    return candidates[0] if len(candidates) == 1 else None
