"""How often a night finds that the judge's mean on a five-point scale fell."""

from collections.abc import Iterator

import numpy as np

from benchmarks.statistics.score import Row
from judgelib.alerts.mean_drops import fallen_parts
from judgelib.days.pooling import pooled_counts
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.class_measures import Measure
from judgelib.stats.drop import WEEK
from judgelib.store.classes import ClassCounts
from judgelib.store.day_counts import WHOLE_DAY, Counts

MEAN = Measure.mean([1, 2, 3, 4, 5])
SHARES = {
    "most in the middle": np.array([0.05, 0.1, 0.25, 0.4, 0.2]),
    "most at the ends": np.array([0.3, 0.04, 0.04, 0.04, 0.58]),
}
WOBBLE = 0.02  # of a grade: the standard deviation of a day's mean


def share_alerting(shape: str, rows: int, fall: float, nights: int) -> float:
    """Each night has a week of its own before it."""
    rng, usual = np.random.default_rng(rows), SHARES[shape]

    def day(fall: float) -> list[Counts]:
        moved = (fall + WOBBLE * rng.normal()) / 4  # from the top grade to the bottom one
        verdicts = tuple(rng.multinomial(rows, usual + moved * np.array([1, 0, 0, 0, -1])).tolist())
        classes = ClassCounts(verdicts, ClassObserved(verdicts))
        return [Counts(*WHOLE_DAY, rows, rows, 0, 0, 0, rows, 0, classes)]

    def night() -> bool:
        earlier = {age + 1: day(0) for age in range(WEEK)}
        week = pooled_counts(counts[0] for counts in earlier.values())
        return bool(fallen_parts(earlier, week, day(fall), MEAN, 1))

    return sum(night() for _ in range(nights)) / nights


def run(nights: int = 1000) -> Iterator[Row]:
    for shape in SHARES:
        for rows in 2000, 100_000:
            for fall, count in (0, nights), (0.2, nights // 4):
                share = share_alerting(shape, rows, fall, count)
                yield {"grades": shape, "rows": rows, "fall": fall, "nights": count, "alert": share}
