"""What any page must do before it shows a verdict: keep some back, and note who saw the rest."""

import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from judgelib.config import Config
from judgelib.labelling.drawing.published import Published, read_newest
from judgelib.labelling.drawing.reserve import is_much_read, is_reserved
from judgelib.labelling.drawing.waiting import open_rows
from judgelib.labels.items import KEY_DIGITS, ItemView
from judgelib.labels.records import Item, LabelChange, Sighting
from judgelib.labels.redacting import Redaction
from judgelib.labels.seen import EVERYONE
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule
from judgelib.store.item_ids import row_ids

_DAYS_KEPT = 60  # seconds, unless a row is of a newer day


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
        sightings, days = self._sightings(rows, criterion), self._newest_days(rows)
        every = [published for own in days.values() for published in own.values()]
        common = {text.key[:KEY_DIGITS] for day in every for text in day.common_texts}
        with self._shared.open() as labels:
            unseen = [row for row in sightings if not labels.seen.by(EVERYONE, row)]
            read = labels.seen.rows_on + Counter(row.day for row in unseen)
            closed = {day for day, own in days.items() if is_much_read(read[day], own)}
            needed = {
                row
                for row in unseen
                if not common.isdisjoint(row.texts)
                or (row.day and row.day in closed and is_reserved(row.id, row.day))
            }
            waiting = self._waiting(labels)
            labelled = self._labelled(labels, criterion, needed)
            return [
                not waiting.isdisjoint(_marks(row))
                or (row in needed and row not in labelled and not self._is_placed(labels, item))
                for item, row in zip(rows, sightings, strict=True)
            ]

    def record(self, annotator: str, rows: Iterable[Item], criterion: str | None = None) -> None:
        """Call it before the verdicts are sent. A blank name stands for everyone."""
        sightings = dict.fromkeys(self._sightings(rows, criterion))
        with self._shared.open() as labels:
            if new := [row for row in sightings if labels.seen.is_new(annotator, row)]:
                labels.record(LabelChange(seen={annotator: new}))

    def waiting(self) -> set[Hashable]:
        """For a file of many rows: the id and day, and the `text_key`, of each drawn row."""
        with self._shared.open() as labels:
            return self._waiting(labels)

    def _sightings(self, rows: Iterable[Item], criterion: str | None) -> list[Sighting]:
        views = [self._views[criterion]] if criterion else self._views.values()
        found = []
        for row in rows:
            keys = {view.text_key(row) for view in views if row.fields} - {""}
            found.append(Sighting(self._redaction.item_id(row.id), row.day, tuple(sorted(keys))))
        return found

    def _newest_days(self, rows: Sequence[Item]) -> Published:
        is_newer = any(all(row.day > day for day in self._days) for row in rows if row.day)
        if is_newer or time.monotonic() > self._days_until:
            self._days, self._days_until = read_newest(self._config), time.monotonic() + _DAYS_KEPT
        return self._days

    def _waiting(self, labels: LabelStore) -> set[Hashable]:
        rows = [own[:2] for _, _, some in open_rows(self._config, labels) for own in some]
        # A declared sample, or a draw of release 0.1.0, has no keys of its own.
        texts = (row.text or self._views[draw.criterion].text_key(row.item) for draw, row in rows)
        return {*texts, *(row.source for _, row in rows)}

    def _labelled(
        self, labels: LabelStore, criterion: str | None, rows: set[Sighting]
    ) -> set[Sighting]:
        """Those whose text has a drawn label, so that no draw would ask for it again."""
        marks = set[Hashable]()
        for draw in labels.draws.values() if rows else ():
            if draw.audit and draw.criterion in ([criterion] if criterion else self._views):
                rule = VoteRule(self._config.criteria[draw.criterion])
                results = labels.blind_votes(draw.id).results(rule)
                marks.update(row.text or row.source for row in draw.rows if row.item.id in results)
        return {row for row in rows if not marks.isdisjoint(_marks(row))}

    def _is_placed(self, labels: LabelStore, item: Item) -> bool:
        """Whether its text has a label in some split."""
        views = self._views.items()
        return any(
            key in labels.key_splits(name)
            for name, view in views
            for key in view.known_keys(item)[:1]
        )


def _marks(row: Sighting) -> list[Hashable]:
    return [*((id_, row.day) for id_ in row_ids(row.id)), *row.texts]
