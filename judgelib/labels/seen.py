"""Who has been shown the verdict of which row, and of which text."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from datetime import date

from judgelib.labels.records import LabelChange, Sighting
from judgelib.labels.votes import annotator_key
from judgelib.store.item_ids import row_ids

EVERYONE = ""
_MAY_BE_ANYONE = EVERYONE, "unnamed"  # the second is the annotator of a file that names none


class Seen:
    """A label store's sightings so far."""

    def __init__(self) -> None:
        self.rows_on = Counter[date | None]()  # how many of each day's anyone has seen
        self._viewers: defaultdict[Hashable, set[str]] = defaultdict(set)  # by row, and by text

    def add(self, change: LabelChange) -> None:
        for id_ in change.sightings:
            self._add(EVERYONE, Sighting(id_, None))
        for viewer, rows in change.seen.items():
            for row in rows:
                self._add(_key(viewer), row)

    def by(self, annotator: str, row: Sighting) -> bool:
        """Whether they may have seen its verdict, or a twin's. With no name, whether anyone has."""
        marks, key = [(row.id, row.day), (row.id, None), *row.texts], _key(annotator)
        found = filter(None, map(self._viewers.get, marks))
        return any(key == EVERYONE or key in own or EVERYONE in own for own in found)

    def is_new(self, viewer: str, row: Sighting) -> bool:
        keys = {_key(viewer), EVERYONE}
        return any(keys.isdisjoint(self._viewers.get(m, ())) for m in (row[:2], *row.texts))

    def _add(self, viewer: str, row: Sighting) -> None:
        self.rows_on[row.day] += row[:2] not in self._viewers
        for mark in *((id_, row.day) for id_ in row_ids(row.id)), *row.texts:
            self._viewers[mark].add(viewer)


def _key(name: str) -> str:
    return EVERYONE if (key := annotator_key(name)) in _MAY_BE_ANYONE else key
