"""Choosing a draw's rows, so that a given number need a label and no text is asked twice."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged
from judgelib.judge.prompt import content_key
from judgelib.labelling.candidates import Candidates
from judgelib.labels.draws import draw_state, new_row
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView
from judgelib.labels.records import DrawnBy, DrawnRow, Item, Link
from judgelib.labels.redacting import Redaction
from judgelib.labels.store import LabelStore
from judgelib.stats.allocation import draw_rows, pass_share

_COMMON_SHARE = 0.25  # of a sheet, at most
_RARE_FAILS = 0.1  # under this share, many of the judge's fails are false, so dev takes more


class _Row(NamedTuple):
    item: Item
    text: bytes  # its key
    verdict: DrawnBy | None


class RowChooser:
    """Chooses the rows of one draw."""

    def __init__(
        self,
        config: Config,
        label_store: LabelStore,
        name: str,
        candidates: Candidates,
        draw_id: str,
        purpose: str,
    ) -> None:
        self._labels, self._name, self._candidates = label_store, name, candidates
        self._criterion, self._view = config.criteria[name], ItemView(config, name)
        self._redaction = Redaction(config)
        self._is_dev = purpose == "dev"
        self._audit = "" if self._is_dev else draw_id
        self._held_out = HeldOut(label_store, name, self._view)
        self._read: dict[tuple[date, str], _Row | None] = {}
        self._labelled: dict[bytes, Link] = {}
        for item, link in self._labelled_items():
            with suppress(InputError):  # it lacks a column of today's template
                self._labelled.setdefault(self._text(item), link)

    def choose(self, size: int, random: np.random.Generator) -> list[DrawnRow]:
        """Rows up to the one that is the `size`-th to need a label."""
        common, available = self._common_rows(size), len(self._candidates.rows)
        # Keeping the first try that had enough new texts would favour those with few repeats.
        # So tries only find how many rows are ample, and the draw that follows them is kept.
        ample = size + 2 * sqrt(size) + 2
        n_rows, is_ample = ceil(1.05 * ample), False
        while True:
            rows = self._linked([*common, *self._drawn(n_rows, random)])
            asked = [place for place, row in enumerate(rows) if not row.same_as]
            if n_rows >= available or (is_ample and len(asked) >= size):
                break
            if not (is_ample := len(asked) >= ample):
                n_rows = ceil(1.2 * n_rows * min(ample / max(len(asked), 1), 8))
        if not rows:
            raise InputError(
                "Every row of these days is held out, or shares its text or cluster with one that "
                "is, so none may go to dev. Draw from other days."
            )
        end = asked[:size][-1] + 1 if asked else 0
        return rows[: max(end, size)]

    def _common_rows(self, size: int) -> list[tuple[_Row, float]]:
        """One verdict decides so much of the traffic here that chance must not miss its label."""
        found = [] if self._is_dev else self._fetch(self._candidates.common_rows())
        new = {row.text: row for row in found if row and row.text not in self._labelled}
        return [(row, 0.0) for row in new.values()][: int(size * _COMMON_SHARE)]

    def _drawn(self, n_rows: int, random: np.random.Generator) -> list[tuple[_Row, float]]:
        traffic = self._candidates.traffic
        raw_rate = float(np.average(traffic.passed, weights=traffic.weights))
        if self._criterion.not_applicable or not self._criterion.passing:
            share = None  # the rows are not just passes and fails
        elif self._is_dev:
            share = 1 / 3 if 1 - raw_rate < _RARE_FAILS else 1 / 2
        else:
            share = pass_share(raw_rate, self._candidates.accuracy)
        drawn = draw_rows(traffic, n_rows, share, random)
        rows = self._fetch([self._candidates.rows[number] for number in drawn.rows])
        if None in rows:
            raise LogsChanged("Rows left the logs while they were being drawn. Draw again.")
        weighted = zip(filter(None, rows), drawn.weights.tolist(), strict=True)
        return [(row, weight) for row, weight in weighted if self._is_allowed(row.item)]

    def _fetch(self, wanted: Sequence[tuple[date, str]]) -> list[_Row | None]:
        if new := [key for key in wanted if key not in self._read]:
            self._read |= dict.fromkeys(new)
            for key, row in self._candidates.logs.fetch_on(new).items():
                item = Item(row.id, self._redaction.fields(row.fields), row.day)
                self._read[key] = _Row(item, self._text(item), self._candidates.verdicts.get(key))
        return [self._read[key] for key in wanted]

    def _is_allowed(self, item: Item) -> bool:
        if not self._is_dev:
            return True
        keys, splits = self._view.keys(item), self._labels.key_splits(self._name)
        return not self._held_out.covers(item, keys) and "test" not in map(splits.get, keys)

    def _linked(self, drawn: Sequence[tuple[_Row, float]]) -> list[DrawnRow]:
        """A text that has a label, or is already asked for, stays in: leaving it out would bias."""
        rows, links, ids = [], dict(self._labelled), set[str]()
        for row, weight in drawn:
            link = links.get(row.text)
            if self._is_dev and not link:
                new = self._as_stored(row, weight, ids)
            else:
                new = replace(new_row(row.item, weight, ids.__contains__), same_as=link)
            ids.add(new.item.id)
            links.setdefault(row.text, Link(self._audit, new.item.id))
            rows.append(replace(new, verdict=row.verdict))
        return rows

    def _as_stored(self, row: _Row, weight: float, ids: set[str]) -> DrawnRow:
        """A row for dev joins the stored items, so it may share an id only with itself."""

        def merged(id_: str) -> Item:
            stored = self._labels.items.get(id_, row.item)
            return Item(id_, row.item.fields | stored.fields, stored.day or row.item.day)

        def is_taken(id_: str) -> bool:
            if id_ in ids or id_ not in self._labels.items:
                return id_ in ids
            return (merged(id_).day, self._text(merged(id_))) != (row.item.day, row.text)

        new = new_row(row.item, weight, is_taken)
        return replace(new, item=merged(new.item.id))

    def _labelled_items(self) -> Iterator[tuple[Item, Link]]:
        labels, name = self._labels, self._name
        for id_, (split, label, _) in sorted(labels.item_states(name, self._criterion).items()):
            if label and not (split == "test" and labels.is_retired(name, labels.items[id_])):
                yield labels.items[id_], Link("", id_)
        for draw in labels.draws_for(name, "test"):
            state = draw_state(labels, draw, self._criterion)
            for place in state.asked:
                item = draw.rows[place].item
                if state.labels[place] and not labels.is_retired(name, item):
                    yield item, Link(draw.id, item.id)

    def _text(self, item: Item) -> bytes:
        return content_key(self._view.text(item) or "")
