"""The judge's verdicts on the days that labels were drawn from."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date

from judgelib import gate
from judgelib.errors import InputError
from judgelib.judge.stored import Identity
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import Calibration, SourceKey
from judgelib.store.day_counts import DayCounts, every_day_counts
from judgelib.store.drifts import Move, read_moves
from judgelib.threads import map_ahead

MOST_GROWTH = 0.02  # of a day's rows since the draw; beyond it they are other traffic


class StoredSources:
    """The newest counts of each such day by this judge, of the rows that the day then had."""

    def __init__(
        self,
        store: Bucket,
        calibration: Calibration,
        identity: Identity,
        view: Callable[[DayCounts], DayCounts] = lambda counted: counted,
    ) -> None:
        """`view` may count a day by other segments, or under the calibration's classes."""
        self._view = view
        self._store, self._calibration, self._identity = store, calibration, identity
        self._known: dict[SourceKey, DayCounts | None] = {}

    def __call__(self, keys: Collection[SourceKey]) -> dict[SourceKey, DayCounts]:
        if unread := [key for key in keys if key not in self._known]:
            moves = read_moves(self._store, self._calibration.version)
            found = map_ahead(lambda key: self._read(key, moves), unread, self._store.reads_at_once)
            self._known.update(zip(unread, found, strict=True))
        return {key: counted for key in keys if (counted := self._known[key])}

    def forget(self, days: Collection[date]) -> None:
        """They have been counted again."""
        self._known = {key: found for key, found in self._known.items() if key[0] not in days}

    def _read(self, key: SourceKey, moves: list[Move]) -> DayCounts | None:
        (day, rows), ours = key, self._calibration
        for counted in every_day_counts(self._store, ours.criterion, ours.version, day):
            if (
                (not rows or abs(counted.counts[0].n_rows - rows) <= MOST_GROWTH * rows)
                and counted.counts[0].n_judged
                and not any(map(self._identity.is_other_model, counted.models))
                and not gate.counts_other_judge(counted, moves)
            ):
                with suppress(
                    InputError
                ):  # it is too old to be counted under these classes or this `passing`
                    seen = self._view(counted)
                    if (seen.upper_side, seen.not_applicable) == (
                        ours.passing,
                        ours.not_applicable,
                    ):
                        # Less what takes most of its memory.
                        return replace(seen, by_label=[], sources=[])
        return None
