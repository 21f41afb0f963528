"""False alarms and power of the paired change, and of the drift test."""

from collections.abc import Iterator

import numpy as np

from benchmarks.statistics.score import Row, score
from benchmarks.statistics.simulate import Judge
from judgelib.stats.change import Change
from judgelib.stats.drift import drift_test
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole

JUDGE = Judge(0.9, 0.9)
RATE = 0.85


def run(pairs: int = 10_000) -> Iterator[Row]:
    """Two days of 10,000 rows, and 50 + 50 labels. An alarm is an interval that leaves out 0."""
    rng = np.random.default_rng(0)
    for change in (0.0, -0.03):
        found = [_measure(rng, change) for _ in range(pairs)]
        limits = [(each.ci_low, each.ci_high) for each in found]
        alarms = sum(not low <= 0 <= high for low, high in limits if low and high)
        held = score((*pair, change) for pair in limits)
        yield {
            "true change": change,
            "alarms": alarms / pairs,
            "coverage": held.coverage,
            "width": held.width,
        }


def _measure(rng: np.random.Generator, change: float) -> Change:
    before, after = (JUDGE.traffic(rng, rate, 10_000) for rate in (RATE, RATE + change))
    return fit_whole(Evidence(JUDGE.test_set(rng, 50)), IntervalOptions()).change(before, after)


def run_drift(nights: int = 4000) -> Iterator[Row]:
    """100 items, on a fifth of which the judge wavers. An alarm is a p-value of 0.05 or less."""
    rng = np.random.default_rng(0)
    human = np.arange(100) < 50
    before = np.where(np.arange(100) % 5 == 0, np.where(human, 0.7, 0.3), human)
    for name, to_pass, to_fail in (
        ("none", 0, 0),
        ("10 fails now pass", 10, 0),
        ("10 passes now fail", 0, 10),
        ("5 each way", 5, 5),
    ):
        after = before.copy()
        after[np.flatnonzero(before == 0)[:to_pass]] = 1
        after[np.flatnonzero(before == 1)[:to_fail]] = 0
        alarms = 0
        for _ in range(nights):
            stored, first, second = (rng.random((3, 100)) < [before, after, after]).tolist()
            alarms += drift_test(stored, first, second, human.tolist()).p_value <= 0.05
        yield {"drift": name, "alarms": alarms / nights}
