"""Every label in the store, newest first, to filter and to search."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import Literal, NamedTuple

from judgelib.config import Config
from judgelib.judge.transcript import without_system_prompt
from judgelib.labelling.entries import Entries, LabelEntry, record_viewings
from judgelib.labels.items import ItemView
from judgelib.labels.records import Item
from judgelib.labels.shared import SharedLabels
from judgelib.labels.votes import vote_by

PAGE_SIZE = 50
_EXCERPT, _LEAD_IN = 200, 40  # characters


@dataclass(frozen=True)
class Filters:
    """Which labels to list. A blank one lets all through."""

    q: str = ""  # a phrase of the id, a note or the trace
    criterion: str = ""
    label: str = ""
    annotator: str = ""
    split: str = ""
    only: Literal["", "ties", "rulings", "taken back"] = ""


class Excerpt(NamedTuple):
    """A little of a trace, around the phrase that was searched for."""

    before: str
    found: str
    after: str


class ListPage(NamedTuple):
    """One page of the labels that match."""

    rows: list[tuple[LabelEntry, Excerpt]]
    number: int
    pages: int
    matches: int


class _Trace:
    """An item's text, rendered once and only when it is needed."""

    def __init__(self, view: ItemView, item: Item) -> None:
        self._view, self.item, self.is_read = view, item, False

    @cached_property
    def text(self) -> str:
        self.is_read = True
        return " ".join(self._view.text_to_read(self.item).split())

    @cached_property
    def folded(self) -> str:
        return self.text.casefold()

    def excerpt(self, phrase: str, skip: int) -> Excerpt:
        text, place = self.text, self.folded.find(phrase) if phrase else -1
        if place < 0:
            if (rest := without_system_prompt(text)) != text:
                return Excerpt("", "", _cut(rest))
            return Excerpt("…" * bool(skip), "", _cut(text[skip:]))
        # Folding can lengthen a text: ß becomes ss.
        start, end = (
            bisect_left(range(len(text)), folded, key=lambda n: len(text[:n].casefold()))
            for folded in (place, place + len(phrase))
        )
        before = "…" * (start > _LEAD_IN) + text[max(start - _LEAD_IN, 0) : start]
        return Excerpt(before, text[start:end], _cut(text[end:]))


class Row(NamedTuple):
    """An entry, with what a search reads."""

    entry: LabelEntry
    n_cast: int
    remarks: str  # its id and notes, folded
    trace: _Trace


class LabelList:
    """Keeps up with the store, and works out again only the rows that have changed."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._rows: dict[tuple[str, str], dict[str, Row]] = {}

    def rows(self) -> list[Row]:
        """All of them, newest first."""
        with self._shared.open() as labels:
            self._rows = {
                (name, audit): dict(self._renewed(name, audit, Entries(labels, name, own, audit)))
                for name, own in self._config.criteria.items()
                for audit in labels.audits(name)
            }
            rows = [row for own in self._rows.values() for row in own.values()]
        return sorted(rows, key=lambda row: -row.entry.at)

    def page(self, rows: Sequence[Row], filters: Filters, number: int, reader: str) -> ListPage:
        """A number past the end gives the last page, since corrections can shorten the list."""
        phrase = _fold(filters.q)
        found = [
            row
            for row in rows
            if _fits(row.entry, filters)
            and (not phrase or phrase in row.remarks or phrase in row.trace.folded)
        ]
        pages = max(-(-len(found) // PAGE_SIZE), 1)
        number = min(number, pages)
        shown = found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        with self._shared.open() as labels:
            record_viewings(labels, reader, (row.entry.address for row in shown))
        skip = _shared_start([row.trace.text for row in shown])
        excerpts = [(row.entry, row.trace.excerpt(phrase, skip)) for row in shown]
        return ListPage(excerpts, number, pages, len(found))

    def _renewed(self, name: str, audit: str, entries: Entries) -> Iterator[tuple[str, Row]]:
        known = self._rows.get((name, audit), {})
        for id_ in entries.votes.ids():
            row, item, n_cast = known.get(id_), entries.items[id_], len(entries.votes.history(id_))
            trace = row.trace if row and row.trace.item == item else _Trace(self._views[name], item)
            is_current = row and row.trace is trace and row.n_cast == n_cast
            if not (row and is_current and row.entry.split == entries.split(id_)):
                entry = entries.entry(id_)
                remarks = "\n".join(map(_fold, [id_, *(vote.note for vote in entry.votes)]))
                row = Row(entry, n_cast, remarks, trace)
            yield id_, row


def are_read(rows: Sequence[Row]) -> bool:
    """Whether a search has no trace to render first."""
    return all(row.trace.is_read for row in rows)


def read_traces(rows: Sequence[Row]) -> None:
    for row in rows:
        _ = row.trace.folded


def _fits(entry: LabelEntry, filters: Filters) -> bool:
    match filters.only:
        case "ties":
            is_of_kind = entry.is_tied
        case "rulings":
            is_of_kind = bool(entry.ruling)
        case _:
            is_of_kind = bool(entry.votes or entry.label) != (filters.only == "taken back")
    return (
        is_of_kind
        and filters.criterion in ("", entry.address.criterion)
        and filters.label in ("", entry.label)
        and filters.split in ("", entry.split)
        and (not filters.annotator or vote_by(filters.annotator, entry.votes) is not None)
    )


def _fold(text: str) -> str:
    return " ".join(text.casefold().split())


def _cut(text: str) -> str:
    return text[:_EXCERPT] + "…" * (len(text) > _EXCERPT)


def _shared_start(texts: Sequence[str]) -> int:
    """The length of a long start, such as a system prompt, that tells no trace from another."""
    start = commonprefix(texts) if len(set(texts)) > 1 else ""  # noqa: RUF071 (they are no paths)
    shared = start.rfind(" ") + 1
    return shared if shared > _EXCERPT // 2 else 0
