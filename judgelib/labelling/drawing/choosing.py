"""Choosing a draw's rows, so that a given number need a label and no text is asked twice."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import InputError, LogsChanged
from judgelib.labelling.drawing.candidates import Candidates
from judgelib.labels.draws import draw_state, new_row
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView, text_key
from judgelib.labels.records import FORGOTTEN, Draw, DrawnRow, Item, Link, Sighting
from judgelib.labels.redacting import Redaction
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule
from judgelib.logs.lookup import DayAndId
from judgelib.stats.allocation import draw_for_all, pass_share
from judgelib.stats.side_allocation import draw_for_sides

_COMMON_SHARE = 0.25  # of a sheet, at most
_RARE_FAILS = 0.1  # under this share, many of the judge's fails are false, so dev takes more


class _Row(NamedTuple):
    item: Item
    weights: dict[str, float]  # for each criterion that it counts for


class RowChooser:
    """Chooses rows for some criteria at once, and makes a draw of them for each."""

    def __init__(
        self,
        config: Config,
        label_store: LabelStore,
        candidates: Candidates,
        draw_ids: Mapping[str, str],
        purpose: str,
        pending: Iterable[tuple[Draw, DrawnRow]] = (),
    ) -> None:
        """`pending` rows have no label yet, but are asked for first, so need no asking again."""
        self._config, self._candidates, self._ids = config, candidates, draw_ids
        self._purpose, self._redaction = purpose, Redaction(config)
        self._read: dict[DayAndId, Item | None] = {}
        self._linkers = {
            name: _Linker(config, label_store, name, draw_ids[name] if purpose == "test" else "")
            for name in candidates.criteria
        }
        for draw, row in pending:
            self._linkers[draw.criterion].add(draw, [row])

    def draws(self, period: Period, size: int, random: np.random.Generator) -> list[Draw]:
        draws = []
        for name, rows in self._choose(size, random).items():
            judged = self._candidates.criteria[name]
            rows = [replace(row, verdict=judged.verdicts.get(row.source)) for row in rows]
            of = self._ids[name], name, self._purpose, period.first, period.last
            day_rows = {day.day: day.n_rows for day in judged.days}
            draws.append(Draw(*of, judged.days[-1].version, size, rows, day_rows))
        return draws

    def _choose(self, size: int, random: np.random.Generator) -> dict[str, list[DrawnRow]]:
        """Rows up to the one that is the `size`-th to need a label."""
        common, available = self._common_rows(size), len(self._candidates.rows)
        # Keeping the first try that had enough new texts would favour those with few repeats.
        # So tries only find how many rows are ample, and the draw that follows them is kept.
        ample = size + 2 * sqrt(size) + 2
        n_rows, is_ample = ceil(1.05 * ample), False
        while True:
            drawn = [*common, *self._drawn(n_rows, random)]
            linked = {name: linker.linked(drawn) for name, linker in self._linkers.items()}
            places = enumerate(zip(*linked.values(), strict=True))
            asked = [place for place, rows in places if not all(row.same_as for row in rows)]
            if n_rows >= available or (is_ample and len(asked) >= size):
                break
            if not (is_ample := len(asked) >= ample):
                n_rows = ceil(1.2 * n_rows * min(ample / max(len(asked), 1), 8))
        if not drawn:
            raise InputError(
                "Every row of these days is held out, or shares its text or cluster with one that "
                "is, so none may go to dev. Draw from other days."
            )
        end = asked[:size][-1] + 1 if asked else 0
        return {name: rows[: max(end, size)] for name, rows in linked.items()}

    def _common_rows(self, size: int) -> list[_Row]:
        """One verdict decides so much of the traffic here that chance must not miss its label."""
        rows: dict[object, _Row] = {}
        for name, judged in self._candidates.criteria.items() if self._purpose == "test" else ():
            for item in self._linkers[name].unlabelled(self._fetch(judged.common_rows())):
                rows.setdefault((item.day, item.id), _Row(item, {})).weights[name] = 0.0
        return list(rows.values())[: int(size * _COMMON_SHARE)]

    def _drawn(self, n_rows: int, random: np.random.Generator) -> list[_Row]:
        criteria = self._candidates.criteria
        traffics = [judged.traffic for judged in criteria.values()]
        shares = list(map(self._pass_share, criteria))
        if (sides := self._candidates.sides) is None:
            drawn = draw_for_all(traffics, n_rows, shares, random)
        else:
            by_passing = shares[0] is not None
            drawn = [draw_for_sides(traffics[0], sides, n_rows, random, by_passing=by_passing)]
        items = self._fetch([self._candidates.rows[number] for number in drawn[0].rows])
        if None in items:
            raise LogsChanged("Rows left the logs while they were being drawn. Draw again.")
        weights = zip(*(own.weights.tolist() for own in drawn), strict=True)
        return [
            _Row(item, {name: weight for name, weight in zip(criteria, own, strict=True) if weight})
            for item, own in zip(filter(None, items), weights, strict=True)
            if all(linker.is_allowed(item) for linker in self._linkers.values())
        ]

    def _pass_share(self, name: str) -> float | None:
        criterion, judged = self._config.criteria[name], self._candidates.criteria[name]
        raw_rate = float(np.average(judged.traffic.passed, weights=judged.traffic.weights))
        if criterion.not_applicable or not criterion.passing:
            return None  # the rows are not just passes and fails
        if self._purpose == "dev":
            return 1 / 3 if 1 - raw_rate < _RARE_FAILS else 1 / 2
        return pass_share(raw_rate, judged.accuracy)

    def _fetch(self, wanted: Sequence[DayAndId]) -> list[Item | None]:
        if new := [key for key in wanted if key not in self._read]:
            self._read |= dict.fromkeys(new)
            for key, row in self._candidates.logs.fetch_on(new).items():
                self._read[key] = Item(row.id, self._redaction.fields(row.fields), row.day)
        return [self._read[key] for key in wanted]


class _Linker:
    """Points a drawn row at the label that its text already has for one criterion, if any."""

    def __init__(self, config: Config, label_store: LabelStore, name: str, audit: str) -> None:
        self._labels, self._name, self._audit = label_store, name, audit
        criterion, self._view = config.criteria[name], ItemView(config, name)
        self._held_out = HeldOut(label_store, name, self._view)
        self._links: dict[str, Link] = {}  # by text
        self._texts: dict[object, str] = {}  # of the candidates
        rule = VoteRule(criterion)
        for id_, (split, label, _) in sorted(label_store.item_states(name, criterion).items()):
            item = label_store.items[id_]
            if not label or (split == "test" and label_store.is_retired(name, item)):
                continue
            text = self._view.text_key(item)
            twin = Sighting(id_, item.day, (text,)) if audit else None
            blind = rule.resolve(label_store.counted_votes(name, id_, for_row=twin))
            if blind and blind.label:
                self._links.setdefault(text, Link("", id_))
        for draw in label_store.draws_for(name, "test"):
            state = draw_state(label_store, draw, criterion)
            labelled = (draw.rows[place] for place in state.asked if state.labels[place])
            self.add(draw, [row for row in labelled if not label_store.is_retired(name, row.item)])

    def add(self, draw: Draw, rows: Sequence[DrawnRow]) -> None:
        """To render thousands of rows is slow, so their keys are trusted if the first holds."""
        is_same = rows and rows[0].text and rows[0].text == self._view.text_key(rows[0].item)
        for row in rows:
            text = row.text if is_same else self._view.text_key(row.item)
            self._links.setdefault(text, Link(draw.id, row.item.id))

    def unlabelled(self, items: Iterable[Item | None]) -> Iterable[Item]:
        texts = {self._text(item): item for item in items if item}
        return [item for text, item in texts.items() if text not in self._links]

    def is_allowed(self, item: Item) -> bool:
        if self._audit:
            return True
        keys, splits = self._view.keys(item), self._labels.key_splits(self._name)
        return not self._held_out.covers(item, keys) and "test" not in map(splits.get, keys)

    def linked(self, drawn: Sequence[_Row]) -> list[DrawnRow]:
        """A text that has a label, or is already asked for, stays in: leaving it out would bias."""
        rows, links, ids = [], dict(self._links), set[str]()
        for item, weights in drawn:
            new = new_row(item, weights.get(self._name, 0), ids.__contains__)
            if self._name not in weights:  # so that a place has one trace in every criterion's draw
                rows.append(DrawnRow(Item("", {}, item.day), 0, FORGOTTEN))
            else:
                link = links.get(text := self._text(item))
                new = new if self._audit or link else self._as_stored(item, new.weight, ids)
                links.setdefault(text, Link(self._audit, new.item.id))
                rows.append(replace(new, same_as=link, text=text))
            ids.add(new.item.id)
        return rows

    def _as_stored(self, item: Item, weight: float, ids: set[str]) -> DrawnRow:
        """A row for dev joins the stored items, so it may share an id only with itself."""

        def merged(id_: str) -> Item:
            stored = self._labels.items.get(id_, item)
            return Item(id_, item.fields | stored.fields, stored.day or item.day)

        def is_taken(id_: str) -> bool:
            if id_ in ids or id_ not in self._labels.items:
                return id_ in ids
            stored = merged(id_)
            return (stored.day, self._view.text_key(stored)) != (item.day, self._text(item))

        new = new_row(item, weight, is_taken)
        return replace(new, item=merged(new.item.id))

    def _text(self, item: Item) -> str:
        """Unlike a stored item, a candidate that the template does not fit is an error."""
        if (row := (item.day, item.id)) not in self._texts:
            self._texts[row] = text_key(self._view.text(item))
        return self._texts[row]
