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
        self._days: dict[tuple[str, date], tuple[Basis, bool] | None] = {}

    def before(self, basis: Basis) -> dict[int, list[Counts]]:
        """The counts of the like days since the last break, by how many days ago they were."""
        counted = basis.counted
        days = [counted.day - timedelta(age) for age in range(HISTORY_DAYS + 1)]
        keys = [(counted.criterion, day) for day in days]
        unread = [key for key in keys if key not in self._days]
        found = self._days | dict(zip(unread, map_ahead(self._read, unread, 8), strict=True))
        self._days = {key: day for key, day in found.items() if key[1] in days}
        moves = read_moves(self._store, counted.version)
        earlier, follows_break = {}, False
        for age, key in enumerate(keys):
            other, is_uncompared = found[key] or (None, False)
            if other and gate.is_baseline(other, counted, basis.test, moves):
                if follows_break:
                    break
                earlier[age], follows_break = other.counted.counts, is_uncompared
            else:
                follows_break = False
        earlier.pop(0, None)
        return earlier

    def _read(self, key: tuple[str, date]) -> tuple[Basis, bool] | None:
        """The day's basis, and whether it has a rate but no change since the day before."""
        criterion, day = key
        current = read_current(self._store, day, criterion)
        if current is None:
            return None
        row = current.table.slice(0, 1).to_pylist()[0] if current.table else {}
        is_uncompared = row.get("estimate") is not None and row["change_day"] is None
        return replace(current.publication.basis, baselines={}), is_uncompared
