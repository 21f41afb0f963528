"""The earlier days that a published day is tested against."""

from dataclasses import replace
from datetime import date, timedelta

from judgelib import gate
from judgelib.stats.drop import HISTORY_DAYS
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import Counts
from judgelib.store.drifts import read_moves
from judgelib.store.metrics import Basis, read_current
from judgelib.threads import map_ahead


class History:
    """Reads each published day once, since neighbouring days share most of their history."""

    def __init__(self, store: Bucket) -> None:
        self._store = store
        self._days: dict[tuple[str, date], Basis | None] = {}

    def before(self, basis: Basis) -> dict[int, list[Counts]]:
        """The counts of the like days, by how many days ago they were."""
        counted = basis.counted
        days = [counted.day - timedelta(age) for age in range(1, HISTORY_DAYS + 1)]
        keys = [(counted.criterion, day) for day in days]
        unread = [key for key in keys if key not in self._days]
        found = self._days | dict(zip(unread, map_ahead(self._read, unread, 8), strict=True))
        self._days = {key: day for key, day in found.items() if key[1] in days}
        moves = read_moves(self._store, counted.version)
        return {
            age: other.counted.counts
            for age, key in enumerate(keys, 1)
            if (other := found[key]) and gate.is_baseline(other, counted, basis.test, moves)
        }

    def _read(self, key: tuple[str, date]) -> Basis | None:
        current = read_current(self._store, key[1], key[0])
        return replace(current.publication.basis, baselines={}, test=None) if current else None
