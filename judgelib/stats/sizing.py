"""How many rows are worth judging, and how many more labels a narrower interval takes.

To first order, the variance of the corrected rate θ is (A + p(1 - p)/n) / (TPR + TNR - 1)², where
A = θ² var TPR + (1 - θ)² var TNR comes from the labels and the rest from the n rows.
"""

from bisect import bisect_left
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import polars as pl

from judgelib.errors import InputError
from judgelib.stats.counts import Confusion, accuracy, check_counts
from judgelib.stats.fit import pool_judges
from judgelib.stats.rate import clip, estimate_rate, smoothed

_RATES = np.linspace(0, 1, 51)
_MOST_LABELS = 1_000_000
# The share of the overall tolerance that the formula may spend. The rest is for what it leaves out:
# skew, clipping, and the luck of the sample. Segments need no margin, because their heavy-tailed
# posteriors feel the rows' noise less than the formula says.
_MARGIN = 0.8

_Moments = tuple[float, float]


@dataclass(frozen=True)
class Advice:
    """The expected width, the shares of its variance, and the labels that reach a wanted width."""

    width: float
    label_share: float
    row_share: float
    more_pass_labels: int | None
    more_fail_labels: int | None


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


def advise(
    test: Confusion, *, rate: float, rows: int, target_width: float, confidence: float = 0.95
) -> Advice:
    """What limits the interval at a corrected `rate`, and the labels that reach `target_width`.

    New labels move the test set towards the best split,
    passes / fails = θ √(TPR (1 - TPR)) / ((1 - θ) √(TNR (1 - TNR))), and are assumed to show the
    same accuracy. The counts are None where a million labels would not be enough.
    """
    accuracy(test)
    check_counts(rows=rows)
    if not 0 <= rate <= 1:
        raise InputError(f"rate must lie from 0 to 1, not {rate!r}.")
    if not target_width > 0:
        raise InputError(f"target_width must be above zero, not {target_width!r}.")
    if rows == 0:
        return Advice(1.0, 0.0, 1.0, None, None)
    tpr, tpr_variance = smoothed(test.tp, test.fn)
    tnr, tnr_variance = smoothed(test.tn, test.fp)
    passes, fails = test.tp + test.fn, test.tn + test.fp
    for_pass, for_fail = rate * sqrt(tpr * (1 - tpr)), (1 - rate) * sqrt(tnr * (1 - tnr))
    # Both classes are needed to tell the judge from chance, whatever the rate.
    pass_share = min(max(for_pass / (for_pass + for_fail), 0.05), 0.95)

    def split(more: int) -> tuple[int, int]:
        more_pass = min(max(round((passes + fails + more) * pass_share) - round(passes), 0), more)
        return more_pass, more - more_pass

    def raw_rate(labels: Confusion) -> float:
        sensitivity, specificity = accuracy(labels)
        return clip(rate * sensitivity + (1 - rate) * (1 - specificity))

    def width(more: int) -> float:
        more_pass, more_fail = split(more)
        fn, fp = round(more_pass * (1 - tpr)), round(more_fail * (1 - tnr))
        labels = Confusion(
            test.tp + more_pass - fn, test.fn + fn, test.tn + more_fail - fp, test.fp + fp
        )
        found = estimate_rate(
            passed=raw_rate(labels) * rows, judged=rows, confidence=confidence, **labels._asdict()
        )
        if found.ci_low is None or found.ci_high is None:
            return 1.0
        return found.ci_high - found.ci_low

    from_labels = rate**2 * tpr_variance + (1 - rate) ** 2 * tnr_variance
    from_rows = raw_rate(test) * (1 - raw_rate(test)) / rows
    label_share = from_labels / (from_labels + from_rows)
    now, more = width(0), 0
    if now > target_width:
        more = bisect_left(range(_MOST_LABELS), True, key=lambda n: width(n) <= target_width)
    labels_needed = split(more) if more < _MOST_LABELS else (None, None)
    return Advice(now, label_share, 1 - label_share, *labels_needed)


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
