"""Who was shown the verdict of which row and text, and when. This decides if a vote is blind."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from datetime import date

from judgelib.labels.records import Download, Item, LabelChange, Sighting
from judgelib.labels.votes import annotator_key
from judgelib.store.forgotten import id_digest
from judgelib.store.item_ids import row_ids

EVERYONE = ""
RESERVE_ONE_IN = 4
_MAY_BE_ANYONE = EVERYONE, "unnamed"  # the second is the annotator of a file that names none


def is_reserved(id_: str, day: date) -> bool:
    # By the digest's end, since its start says which rows are judged. Ids may recur each day.
    return (int(id_digest(id_)[-2:], 16) + day.toordinal()) % RESERVE_ONE_IN == 0


class SightingIndex:
    """A label store's sightings so far."""

    def __init__(self) -> None:
        self.rows_on = Counter[date | None]()  # how many of each day's were sought
        self._sought: set[Hashable] = set()
        self._first = defaultdict[Hashable, dict[str, int]](dict)  # by row or text, and viewer
        self._first_by_id: dict[Hashable, int] = {}
        self._downloads: dict[date | None, list[tuple[Download, int]]] = {}

    def add(self, change: LabelChange, items: Mapping[str, Item]) -> None:
        for viewer, rows in change.seen.items():
            for row in rows:
                self._seek(row)
                for mark in marks(row):
                    self._first[mark].setdefault(_key(viewer), change.at)
        for row in change.withheld:
            self._seek(row)
        for download in change.downloads:
            self._downloads.setdefault(download.day, []).append((download, change.at))
        for item in filter(None, map(items.get, change.shown_inline)):
            if (item.id, item.day) not in self._first:  # or else we know who it was
                self._first_by_id.setdefault((item.id, item.day), change.at)

    def by(self, annotator: str, row: Sighting, until: int | None = None) -> bool:
        """Whether they may have seen its verdict, or a twin's. With no name, whether anyone has.

        A vote is blind unless this holds `until` the time at which it was given.
        """
        key = _key(annotator)
        return any(
            (key == EVERYONE or viewer in (key, EVERYONE)) and (until is None or at <= until)
            for viewer, at in self._sightings_of(row)
        )

    def is_new(self, viewer: str, row: Sighting) -> bool:
        keys = {_key(viewer), EVERYONE}
        return any(keys.isdisjoint(self._first.get(m, ())) for m in (row[:2], *row.texts))

    def was_sought(self, id_: str, day: date | None) -> bool:
        """Whether a page came to this very row, to show it or to keep it back."""
        return (id_, day) in self._sought or day in self._downloads

    def is_downloaded(self, day: date) -> bool:
        return day in self._downloads

    def _sightings_of(self, row: Sighting) -> Iterator[tuple[str, int]]:
        for mark in row[:2], *row.texts:
            yield from self._first.get(mark, {}).items()
        # Draws that have no keys of texts counted their labels before sightings had viewers.
        if row.texts and (at := self._first_by_id.get(row[:2])):
            yield EVERYONE, at
        for download, at in self._downloads.get(row.day, ()):
            is_kept = download.lacks_reserve and is_reserved(row.id, download.day)
            if not is_kept and download.left_out.isdisjoint([id_digest(row.id), *row.texts]):
                yield _key(download.viewer), at

    def _seek(self, row: Sighting) -> None:
        self.rows_on[row.day] += row[:2] not in self._sought
        self._sought.update((id_, row.day) for id_ in row_ids(row.id))


def marks(row: Sighting) -> list[Hashable]:
    """All that a row and its twins are known by."""
    return [*((id_, row.day) for id_ in row_ids(row.id)), *row.texts]


def _key(name: str) -> str:
    return EVERYONE if (key := annotator_key(name)) in _MAY_BE_ANYONE else key
