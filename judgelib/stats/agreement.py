"""Agreement between two raters or among many, and tests on labelled items."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, combinations
from math import fsum, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtri

from judgelib.errors import InputError
from judgelib.stats.counts import Confusion, check_counts, tail_of
from judgelib.stats.rate import tidy

Interval = tuple[float, float]

_BANDS = ((0.2, "slight"), (0.4, "fair"), (0.6, "moderate"), (0.8, "substantial"))


def cohen_kappa(table: ArrayLike, *, quadratic: bool = False) -> float | None:
    """κ = (observed - expected) / (1 - expected) agreement, from a square table of counts.

    `quadratic` gives partial credit for near misses among ordered labels. None with no items, or
    one label throughout.
    """
    counts = _square(table)
    items = counts.sum()
    if items == 0 or counts.diagonal().max() == items:
        return None
    steps = np.arange(len(counts))
    distance = np.abs(steps[:, None] - steps) / steps[-1]
    credit = 1 - distance**2 if quadratic else np.eye(len(counts))
    shares = counts / items
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    expected = (credit * np.outer(rows, columns)).sum()
    # Rounded, so that a kappa on the edge of a band is not pushed over it.
    return tidy(((credit * shares).sum() - expected) / (1 - expected))


def landis_koch(kappa: float | None) -> str | None:
    """The name that Landis and Koch (1977) give to this much agreement."""
    if kappa is None:
        return None
    if kappa < 0:
        return "poor"
    return next((band for top, band in _BANDS if kappa <= top), "almost perfect")


def krippendorff_alpha(
    ratings: Iterable[Sequence[Hashable]], *, scale: Sequence[Hashable] | None = None
) -> float | None:
    """Alpha = 1 - observed / expected disagreement, from each item's labels.

    It is nominal or, given the labels in order as `scale`, ordinal: two labels then differ by the
    squared distance between their mean ranks among all the votes (Krippendorff 2011).
    None counts as no label, and an item needs two. The result is None with one label throughout.
    """
    items = [Counter(label for label in labels if label is not None) for labels in ratings]
    items = [counts for counts in items if counts.total() > 1]
    totals: Counter[Hashable] = Counter()
    for counts in items:
        totals.update(counts)
    if len(totals) < 2:
        return None
    ranks = None
    if scale is not None:
        ends = accumulate(totals[label] for label in scale)
        ranks = {label: end - totals[label] / 2 for label, end in zip(scale, ends, strict=True)}
    return 1 - fsum(_disagreement(counts, ranks) for counts in items) / _disagreement(totals, ranks)


def proportion_interval(k: float, n: float, confidence: float = 0.95) -> Interval:
    """Wilson's score interval for k of n; [0, 1] when n is 0."""
    check_counts(k=k, n=n)
    if k > n:
        raise InputError(f"k ({k}) cannot exceed n ({n}).")
    z = float(ndtri(1 - tail_of(confidence)))
    if n == 0:
        return 0.0, 1.0
    centre, reach = k + z * z / 2, z * sqrt(k * (n - k) / n + z * z / 4)
    low, high = (centre - reach) / (n + z * z), (centre + reach) / (n + z * z)
    return (low if k > 0 else 0.0), (high if k < n else 1.0)


def accuracy_intervals(test: Confusion, confidence: float) -> tuple[Interval, Interval]:
    """Wilson's intervals for TPR and TNR."""
    for_tpr = proportion_interval(test.tp, test.tp + test.fn, confidence)
    return for_tpr, proportion_interval(test.tn, test.tn + test.fp, confidence)


def paired_test(fixed: int, broken: int) -> float:
    """McNemar's exact two-sided p-value: 2 P(X ≤ the smaller count), X ~ Binomial(both, ½)."""
    check_counts(fixed=fixed, broken=broken)
    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def _square(table: ArrayLike) -> np.ndarray:
    problem = InputError("Kappa needs a square table of counts of zero or more.")
    try:
        counts = np.asarray(table, dtype=np.float64)
    except TypeError, ValueError:
        raise problem from None
    square = counts.size == 0 or (counts.ndim == 2 and counts.shape[0] == counts.shape[1])
    if not square or not (np.isfinite(counts) & (counts >= 0)).all():
        raise problem
    return counts


def _disagreement(counts: Counter[Hashable], ranks: Mapping[Hashable, float] | None) -> float:
    """The distances of all pairs of labels, over the number of partners that each label has."""
    distances = (
        counts[a] * counts[b] * ((ranks[a] - ranks[b]) ** 2 if ranks else 1)
        for a, b in combinations(counts, 2)
    )
    return fsum(distances) / (counts.total() - 1)
