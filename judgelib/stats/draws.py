"""Quasi-random draws of proportions.

Each uncertain quantity takes one axis of a rank-1 lattice, through its inverse distribution
function. Every row of output uses the same lattice, so its draws depend on its counts and the seed
alone: not on its position, nor on the thread that computes it.
"""

from enum import IntEnum
from functools import lru_cache
from math import asin, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from judgelib.stats.counts import Confusion, Observed

Floats = NDArray[np.float64]

DRAWS = 16_384
# Chosen one component at a time, to minimise the lattice's P2 worst-case error.
_GENERATOR = (1, 6229, 2691, 3349, 5893)
_LEVELS = (np.arange(DRAWS) + 0.5) / DRAWS
_NODES = np.linspace(0, 1, 129)


class Axis(IntEnum):
    """Quantities on different axes are drawn independently."""

    RATE = 0
    TPR = 1
    FPR = 2
    SECOND = 3
    THIRD = 4


class Distribution(NamedTuple):
    """A distribution function at ascending nodes. The mass beyond an end node sits on it."""

    nodes: Floats
    cdf: Floats

    def at(self, values: Floats) -> Floats:
        """P(X ≤ value) for each value."""
        return np.interp(values, self.nodes, self.cdf, left=0, right=1)

    def mirrored(self) -> Distribution:
        """The distribution of 1 - X."""
        return Distribution(1 - self.nodes[::-1], 1 - self.cdf[::-1])

    def draw(self, axis: Axis, seed: int) -> Floats:
        """One value for each point of the lattice."""
        ascending: Floats = np.interp(_LEVELS, self.cdf, self.nodes)
        return ascending if axis is Axis.RATE else ascending.take(_order(axis, seed))


class JudgeDraws(NamedTuple):
    """Draws of the chances that the judge passes a true pass and a true fail (1 - TNR)."""

    tpr: Floats
    fpr: Floats


def mid_p(k: float, n: float) -> Distribution:
    """An even mix of Beta(k, n - k + 1) and Beta(k + 1, n - k); a zero parameter gives 0 or 1."""
    if n == 0:
        return Distribution(np.array([0.0, 1.0]), np.array([0.5, 0.5]))
    nodes = _nodes(k, n)
    lower = betainc(k, n - k + 1, nodes) if k > 0 else 1.0
    upper = betainc(k + 1, n - k, nodes) if k < n else 0.0
    return Distribution(nodes, np.asarray((lower + upper) / 2))


def likelihood(k: float, n: float) -> Distribution:
    """Beta(k + 1, n - k + 1): the binomial likelihood, scaled to a density."""
    nodes = _nodes(k, n)
    return Distribution(nodes, betainc(k + 1, n - k + 1, nodes))


def draw_rate(observed: Observed, axis: Axis, seed: int) -> Floats:
    """Draws of the share of rows that the judge passes."""
    return _draw(observed.passed, observed.judged, axis, seed)


def draw_judge(test: Confusion, seed: int) -> JudgeDraws:
    """Draws of the judge's error rates, from one test set."""
    return JudgeDraws(
        _draw(test.tp, test.tp + test.fn, Axis.TPR, seed),
        _draw(test.fp, test.fp + test.tn, Axis.FPR, seed),
    )


def levels(axis: Axis, seed: int) -> Floats:
    """Each point's place along an axis, from 0 to 1."""
    return _LEVELS.take(_order(axis, seed))


def percentiles(ascending: Floats, tail: float) -> tuple[float, float]:
    """The values that cut off a share `tail` at each end of sorted draws."""
    cut = int(tail * len(ascending))
    return float(ascending[cut]), float(ascending[-1 - cut])


def _nodes(k: float, n: float) -> Floats:
    # On the arcsine scale the standard deviation is about 1 / (2 sqrt n), whatever k is.
    centre, reach = asin(sqrt(k / n)), 3 / sqrt(n)
    first, last = max(centre - reach, 0), min(centre + reach, pi / 2)
    return np.sin(first + (last - first) * _NODES) ** 2


@lru_cache(maxsize=64)  # One test set serves every day, and one day every baseline.
def _draw(k: float, n: float, axis: Axis, seed: int) -> Floats:
    draws = mid_p(k, n).draw(axis, seed)
    draws.flags.writeable = False
    return draws


@lru_cache(maxsize=64)
def _order(axis: Axis, seed: int) -> NDArray[np.intp]:
    # The seed shifts the lattice along each axis, which keeps it as even as it was.
    shift = np.random.SeedSequence([seed % 2**64, axis]).generate_state(1)[0]
    return (np.arange(DRAWS) * _GENERATOR[axis] + int(shift)) % DRAWS
