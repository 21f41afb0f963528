"""What any page must do before it shows a verdict: keep some back, and note who saw the rest."""

import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import compress

from judgelib.config import Config
from judgelib.labelling.drawing.published import Published, read_newest
from judgelib.labelling.drawing.reserve import is_much_read
from judgelib.labelling.drawing.waiting import open_rows
from judgelib.labelling.entries import record_showing
from judgelib.labels.items import KEY_DIGITS, ItemView, text_key
from judgelib.labels.records import Download, Item, LabelChange, Sighting
from judgelib.labels.redacting import Redaction
from judgelib.labels.seen import EVERYONE, is_reserved, marks
from judgelib.labels.shared import SharedLabels
from judgelib.labels.splits import group_keys
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule
from judgelib.store.forgotten import id_digest

_DAYS_KEPT = 60  # seconds, unless a row is of a newer day
MOST_LISTED = 2000  # of a file's rows, since every reader of the labels loads each sighting


@dataclass
class VerdictFile:
    """A file of one day's verdicts: what to leave out of it, and then who has had it."""

    _shared: SharedLabels
    _redaction: Redaction
    _day: date
    _lacks_reserve: bool
    _kept: set[str]  # digests of ids, and keys of texts
    _common: set[str]  # kept too, unless they turn out to be among...
    _placed: set[str]  # ...the keys of the splits
    _rows: dict[Sighting, bool] = field(default_factory=dict)  # the first few, and if left out

    def is_withheld(self, id_: str, trace: str | None) -> bool:
        """Ask it of every row that would be written."""
        id_, texts = self._redaction.item_id(id_), (text_key(trace),) if trace else ()
        if not (self._common.isdisjoint(texts) or self._placed.isdisjoint(group_keys(trace, None))):
            self._common.difference_update(texts)
        is_kept = (
            (self._lacks_reserve and is_reserved(id_, self._day))
            or not self._kept.isdisjoint([id_digest(id_), *texts])
            or not self._common.isdisjoint(texts)
        )
        if len(self._rows) < MOST_LISTED:
            self._rows[Sighting(id_, self._day, texts)] = is_kept
        return is_kept

    def record(self, viewer: str) -> None:
        """Call it before the file is sent, each time. A blank name stands for everyone."""
        shown = [row for row, is_kept in self._rows.items() if not is_kept]
        with self._shared.open() as labels:
            change = _news(labels, viewer, shown, [r for r in self._rows if self._rows[r]])
            if len(self._rows) == MOST_LISTED:
                left_out = frozenset(self._kept | self._common)
                change.downloads = [Download(viewer, self._day, left_out, self._lacks_reserve)]
            record_showing(labels, change)


class Sightings:
    """Keeps the drawn labels blind. It opens the label store itself, so do not hold that open.

    A row is an `Item` with the id and day of the logs, and its fields if they can be had.
    `criterion` is the one whose verdicts are shown; None stands for all.
    """

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared, self._redaction = config, shared, Redaction(config)
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._days: Published = {}
        self._days_until = 0.0

    def withheld(self, rows: Sequence[Item], criterion: str | None = None) -> list[bool]:
        """For each row, whether to leave it out. To list it among failures shows its verdict.

        Those are the drawn rows that wait for a label, and their twins; and, of the newest days,
        the unlabelled rows that a later draw will need: common texts, and the reserve.
        """
        sightings = self._sightings(rows, criterion)
        days = self._newest_days([row.day for row in rows if row.day])
        common = _common_texts(days)
        with self._shared.open() as labels:
            seen = labels.seen
            new = {row[:2] for row in sightings if not seen.was_sought(row.id, row.day)}
            sought = seen.rows_on + Counter(day for _, day in new)
            closed = {
                day
                for day, own in days.items()
                if seen.is_downloaded(day) or is_much_read(sought[day], own)
            }
            needed = {
                row
                for row in sightings
                if not common.isdisjoint(row.texts)
                or (row.day and row.day in closed and is_reserved(row.id, row.day))
                if not seen.by(EVERYONE, row)
            }
            waiting = {mark for row in self._waiting(labels) for mark in (row[:2], *row.texts)}
            labelled = self._labelled(labels, criterion) if needed else set()
            is_kept = [
                not waiting.isdisjoint(marks(row))
                or (
                    row in needed
                    and labelled.isdisjoint(marks(row))
                    and not self._is_placed(labels, item)
                )
                for item, row in zip(rows, sightings, strict=True)
            ]
            record_showing(labels, _news(labels, EVERYONE, [], compress(sightings, is_kept)))
            return is_kept

    def record(self, annotator: str, rows: Iterable[Item], criterion: str | None = None) -> None:
        """Call it before the verdicts are sent. A blank name stands for everyone."""
        sightings = self._sightings(rows, criterion)
        with self._shared.open() as labels:
            record_showing(labels, _news(labels, annotator, sightings, []))

    def file(self, day: date, criterion: str) -> VerdictFile:
        """For an export. It keeps back what a page of a much-read day would."""
        days = self._newest_days([day])
        with self._shared.open() as labels:
            waiting = self._waiting(labels)
            unlabelled = _common_texts(days) - self._labelled(labels, criterion)
            common = {
                t for t in unlabelled if not labels.seen.by(EVERYONE, Sighting("", None, (t,)))
            }
            placed = {key for name in self._views for key in labels.key_splits(name)}
        kept = {text for row in waiting for text in row.texts}
        kept.update(id_digest(row.id) for row in waiting if row.day == day)
        return VerdictFile(self._shared, self._redaction, day, day in days, kept, common, placed)

    def _sightings(self, rows: Iterable[Item], criterion: str | None) -> list[Sighting]:
        views = [self._views[criterion]] if criterion else self._views.values()
        found = []
        for row in rows:
            keys = {view.text_key(row) for view in views if row.fields} - {""}
            found.append(Sighting(self._redaction.item_id(row.id), row.day, tuple(sorted(keys))))
        return found

    def _newest_days(self, wanted: Iterable[date]) -> Published:
        is_newer = any(all(day > known for known in self._days) for day in wanted)
        if is_newer or time.monotonic() > self._days_until:
            self._days, self._days_until = read_newest(self._config), time.monotonic() + _DAYS_KEPT
        return self._days

    def _waiting(self, labels: LabelStore) -> list[Sighting]:
        rows = [own[:2] for _, _, some in open_rows(self._config, labels) for own in some]
        # A declared sample, or a draw of release 0.1.0, has no keys of its own.
        return [
            Sighting(*row.source, (row.text or self._views[draw.criterion].text_key(row.item),))
            for draw, row in rows
        ]

    def _labelled(self, labels: LabelStore, criterion: str | None) -> set[Hashable]:
        """The texts that have a drawn label, so that no draw would ask for them again."""
        found = set[Hashable]()
        for draw in labels.draws.values():
            if draw.audit and draw.criterion in ([criterion] if criterion else self._views):
                rule = VoteRule(self._config.criteria[draw.criterion])
                results = labels.blind_votes(draw.id).results(rule)
                found.update(row.text or row.source for row in draw.rows if row.item.id in results)
        return found

    def _is_placed(self, labels: LabelStore, item: Item) -> bool:
        """Whether its text has a label in some split."""
        views = self._views.items()
        return any(
            key in labels.key_splits(name)
            for name, view in views
            for key in view.known_keys(item)[:1]
        )


def _common_texts(days: Published) -> set[str]:
    every = (published for own in days.values() for published in own.values())
    return {text.key[:KEY_DIGITS] for day in every for text in day.common_texts}


def _news(
    labels: LabelStore, viewer: str, shown: Iterable[Sighting], withheld: Iterable[Sighting]
) -> LabelChange:
    """Without what the store already has."""
    new = [row for row in dict.fromkeys(shown) if labels.seen.is_new(viewer, row)]
    kept = [Sighting(id_, day) for id_, day, _ in withheld if not labels.seen.was_sought(id_, day)]
    return LabelChange(seen={viewer: new} if new else {}, withheld=kept)
