"""Which rows to draw for labelling, and the weight that each then carries."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from judgelib.stats.draws import Floats

LEAST_SHARE = 0.2  # of a draw, for each verdict, in case the calibration no longer fits
SEGMENT_SHARE = 0.5  # of an even share of the draw, for a small segment
MOST_BOOST = 4.0  # by which a small segment is favoured; more would cost the overall figure
_FEWEST_IN_A_SEGMENT = 5  # with fewer labels each, segments are too many to be served


class Traffic(NamedTuple):
    """The judged rows that a draw chooses from."""

    weights: Floats  # how many rows of the logs each stands for
    passed: NDArray[np.bool_]
    segments: Sequence[NDArray[np.intp]] = ()  # for each breakdown, numbered from 0
    labels: NDArray[np.intp] | None = None  # the verdicts by number, where there are over two

    def take(self, rows: NDArray[np.intp]) -> Traffic:
        labels = None if self.labels is None else self.labels[rows]
        segments = [segment[rows] for segment in self.segments]
        return Traffic(self.weights[rows], self.passed[rows], segments, labels)


class DrawnRows(NamedTuple):
    """Rows in random order, so that any first part of them is a fair draw too."""

    rows: NDArray[np.intp]
    weights: Floats  # a row's share of the traffic over its share of the draw; about 1 on average


def pass_share(raw_rate: float, judge: tuple[float, float] | None = None) -> float:
    """The share of a draw to take from the judge's passes, given its TPR and TNR if known.

    Neyman allocation gives √(TPR·FPR) : √(FNR·TNR), whatever the true rate. That is an even split
    for a good judge, and the traffic's own for a useless one. An unknown judge gets √p : √(1 - p),
    which lies between them.
    """
    unknown = sqrt(raw_rate) / (sqrt(raw_rate) + sqrt(1 - raw_rate))
    if judge is None or sum(judge) <= 1:
        return unknown
    tpr, tnr = (min(max(rate, 0.02), 0.98) for rate in judge)
    for_pass, for_fail = sqrt(tpr * (1 - tnr)), sqrt((1 - tpr) * tnr)
    # The measured rates are rough, so the draw goes only halfway to them.
    share = (unknown + for_pass / (for_pass + for_fail)) / 2
    return min(max(share, min(LEAST_SHARE, unknown)), max(1 - LEAST_SHARE, unknown))


def draw_rows(
    traffic: Traffic, size: int, pass_share: float | None, random: np.random.Generator
) -> DrawnRows:
    """Up to `size` distinct rows, by Madow's systematic draw, spread over verdicts and segments.

    Labels share the draw, or their side's part of it, by the square roots of their traffic.
    """
    return draw_for_all([traffic], size, [pass_share], random)[0]


def draw_for_all(
    traffics: Sequence[Traffic],
    size: int,
    pass_shares: Sequence[float | None],
    random: np.random.Generator,
) -> list[DrawnRows]:
    """The same rows for several criteria, with each one's weights. A row that it lacks weighs 0.

    If each alone would give a row the chance q, it gets √Σq². That is the chance π which minimises
    the sum of their variances, Σq²/π.
    """
    count = len(traffics[0].weights)
    if not (size := min(size, count)):
        return [DrawnRows(np.zeros(0, np.intp), np.zeros(0)) for _ in traffics]
    squares = np.zeros(count)
    for traffic, share in zip(traffics, pass_shares, strict=True):
        judged = np.flatnonzero(traffic.weights)
        own = _priorities(traffic.take(judged), size, share)
        squares[judged] += (own / own.sum()) ** 2
    chances = _chances(np.sqrt(squares), size)
    labels = [traffic.labels for traffic in traffics if traffic.labels is not None]
    verdicts = [*labels, *(traffic.passed for traffic in traffics)]
    order = np.lexsort([random.random(count), *traffics[0].segments, *verdicts])
    ends = np.cumsum(chances[order])
    points = (random.random() + np.arange(size)) * ends[-1] / size
    rows = random.permutation(np.unique(order[np.searchsorted(ends, points)]))

    def weighted(weights: Floats) -> DrawnRows:
        expected = size - chances[weights == 0].sum()
        return DrawnRows(rows, weights[rows] / weights.sum() * expected / chances[rows])

    return [weighted(traffic.weights) for traffic in traffics]


def _priorities(traffic: Traffic, size: int, pass_share: float | None) -> Floats:
    boost = np.ones(len(traffic.weights))
    for segment in traffic.segments:
        shares = np.bincount(segment, traffic.weights) / traffic.weights.sum()
        if size >= _FEWEST_IN_A_SEGMENT * (count := np.count_nonzero(shares)):
            boost = np.maximum(boost, SEGMENT_SHARE / count / shares[segment])
    priorities = traffic.weights * np.minimum(boost, MOST_BOOST)
    if (labels := traffic.labels) is not None:
        roots = np.sqrt(np.bincount(labels, traffic.weights))
        priorities *= roots[labels] / np.bincount(labels, priorities)[labels]
    if pass_share is None:
        return priorities
    for rows, share in (traffic.passed, pass_share), (~traffic.passed, 1 - pass_share):
        if rows.any():
            priorities[rows] *= max(share, 1e-9) / priorities[rows].sum()
    return priorities


def _chances(priorities: Floats, size: int) -> Floats:
    """In proportion to the priorities and adding up to `size`, but none above 1."""
    is_sure = np.zeros(len(priorities), bool)
    while not is_sure.all():
        chances = priorities * (size - is_sure.sum()) / priorities[~is_sure].sum()
        if not (chances[~is_sure] > 1).any():
            return np.where(is_sure, 1.0, chances)
        is_sure |= chances > 1
    return np.ones(len(priorities))
