"""Which breakdowns' shares of the traffic differ between two periods, by more than chance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, rel_entr

from judgelib.stats.draws import Floats
from judgelib.store.day_counts import Counts

FEWEST_ROWS = 30  # judged, for a segment's own rate to mean anything
_FALSE_SHIFTS = 0.001
_ABSENT = Counts("", "", 0, 0, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class MixShift:
    """One breakdown in two periods. The arrays end with one more entry: all the small segments."""

    dimension: str
    segments: list[str]
    before: Floats  # shares of the traffic
    after: Floats
    rates: Floats  # raw, over both periods

    @property
    def effect(self) -> float:
        """What the shift alone does to the overall raw rate."""
        return float((self.after - self.before) @ self.rates)

    @property
    def is_comparable(self) -> bool:
        """Whether most of the traffic is in segments that were there before."""
        return bool(self.after[self.before > 0].sum() >= 0.5)

    def grown(self) -> tuple[str | None, float, float]:
        """The segment whose growth lowered the rate most (None for the small ones); its shares."""
        growth = self.after - self.before
        harm = np.where(growth > 0, growth * (self.before @ self.rates - self.rates), -np.inf)
        place = int(harm.argmax())
        return [*self.segments, None][place], float(self.before[place]), float(self.after[place])


def mix_shifts(before: Sequence[Counts], after: Sequence[Counts]) -> list[MixShift]:
    """The shift that explains most of the change comes first. Each period begins with its whole."""
    if not (before[0].judged and after[0].judged):
        return []
    breakdowns: dict[str, dict[str, list[Counts]]] = defaultdict(dict)
    for period, counts in enumerate((before, after)):
        for row in counts[1:]:
            breakdowns[row.dimension].setdefault(row.segment, [_ABSENT, _ABSENT])[period] = row
    # Rows of one cluster come and go together, so they are worth fewer.
    worth = np.array([min(1, whole.judged / whole.n_judged) for whole in (before[0], after[0])])
    shifts = filter(None, (_shift(*breakdown, worth) for breakdown in breakdowns.items()))
    # New segments explain any change, so a breakdown that is mostly those comes last.
    return sorted(shifts, key=lambda shift: (not shift.is_comparable, -abs(shift.effect)))


def _shift(dimension: str, pairs: dict[str, list[Counts]], worth: Floats) -> MixShift | None:
    counts = np.array([[(c.n_rows, c.passed, c.judged) for c in pair] for pair in pairs.values()])
    is_large = counts[:, :, 2].sum(1) >= FEWEST_ROWS
    rows, passed, judged = np.concatenate([counts[is_large], [counts[~is_large].sum(0)]]).T
    if not (rows.sum(1).all() and judged.any() and _differ(rows * worth[:, None])):
        return None
    rates = np.full(rows.shape[1], passed.sum() / judged.sum())
    np.divide(passed.sum(0), judged.sum(0), out=rates, where=judged.any(0))
    before, after = rows / rows.sum(1, keepdims=True)
    segments = [segment for segment, large in zip(pairs, is_large, strict=True) if large]
    return MixShift(dimension, segments, before, after, rates)


def _differ(rows: Floats) -> bool:
    """The G-test of a table of [period, segment]."""
    deviance = 2 * rel_entr(rows, np.outer(rows.sum(1), rows.sum(0)) / rows.sum()).sum()
    freedom = np.count_nonzero(rows.sum(0)) - 1
    return bool(freedom and chdtrc(freedom, max(deviance, 0)) < _FALSE_SHIFTS)
