"""How many rows are worth judging.

To first order, the variance of the corrected rate θ is (A + p(1 - p)/n) / (TPR + TNR - 1)², where
A = θ² var TPR + (1 - θ)² var TNR comes from the labels and the rest from the n rows.
"""

from math import ceil

import numpy as np
import polars as pl

from judgelib.stats.counts import Confusion, accuracy, check_counts
from judgelib.stats.fit import pool_judges
from judgelib.stats.rate import smoothed

_RATES = np.linspace(0, 1, 51)
# The share of the overall tolerance that the formula may spend. The rest is for what it leaves out:
# skew, clipping, and the luck of the sample. Segments need no margin, because their heavy-tailed
# posteriors feel the rows' noise less than the formula says.
_MARGIN = 0.8

_Moments = tuple[float, float]


def rows_needed(test: Confusion, population: int, *, tolerance: float = 0.05) -> int:
    """Rows to judge for an interval within `tolerance` of the width that all N rows would give.

    It is the least n with A + p(1 - p)/n ≤ (1 + tolerance)² (A + p(1 - p)/N) at every true rate.
    The confidence scales both widths alike, so it does not matter here.
    """
    accuracy(test)
    tpr, fpr = smoothed(test.tp, test.fn), smoothed(test.fp, test.tn)
    return _rows(tpr, fpr, population, _MARGIN * tolerance)


def segment_rows_needed(frame: pl.DataFrame, *, tolerance: float = 0.05) -> pl.Series:
    """`rows_needed` under partial pooling, for each row of segment, rows, tp, fn, tn and fp."""
    tests = [Confusion(*row) for row in frame.select(Confusion._fields).iter_rows()]
    judges = map(pool_judges(tests).__getitem__, tests)
    needed = [
        _rows((tpr.mean, tpr.variance), (fpr.mean, fpr.variance), population, tolerance)
        for (tpr, fpr), population in zip(judges, frame["rows"], strict=True)
    ]
    return pl.Series("rows_needed", needed, pl.Int64)


def _rows(tpr: _Moments, fpr: _Moments, population: int, tolerance: float) -> int:
    """The rows needed, from the mean and variance of TPR and of 1 - TNR."""
    check_counts(population=population, tolerance=tolerance)
    if population == 0:
        return 0
    raw = _RATES * tpr[0] + (1 - _RATES) * fpr[0]
    from_labels = _RATES**2 * tpr[1] + (1 - _RATES) ** 2 * fpr[1]
    worst = float((from_labels / (raw * (1 - raw))).min())
    allowed = (1 + tolerance) ** 2
    return min(population, ceil(1 / ((allowed - 1) * worst + allowed / population)))
