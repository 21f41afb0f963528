"""From draws of the true shares to a measure's estimate, or the difference between two."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from judgelib.stats.change import Change
from judgelib.stats.class_draws import DRAWS, Shares, Stream, covariance, normalised
from judgelib.stats.class_measures import Measure
from judgelib.stats.draws import Floats, percentiles
from judgelib.stats.fit import IntervalOptions
from judgelib.stats.rate import tidy

_NEGLIGIBLE = 1e-9


class Reading(NamedTuple):
    """One measure in one part of the traffic."""

    point: float
    draws: Floats  # NaN where no row counts
    unseen: tuple[float, float]  # the furthest down and up that one more label would move it
    unjudged: float  # as a share of the rows that may count
    ends: tuple[float, float]

    def limits(self, tail: float, seed: int) -> tuple[float, float]:
        """Of the judged rows, stretched to hold the point."""
        draws = _with_unseen(self.draws, self.unseen, seed)
        (least, most), (low, high) = self.ends, _limits(draws, tail)
        # Near an end the clipped percentiles collapse; those of the possible draws do not.
        inside = np.sort(draws[(least <= draws) & (draws <= most)])
        near = percentiles(inside, tail) if len(inside) else self.ends
        return max(min(low, near[0], self.point), least), min(max(high, near[1], self.point), most)

    def at_worst[T: (float, Floats)](self, values: T, end: int) -> T:
        """If every unjudged row were at the lower end (0), or at the upper (1)."""
        return values + self.unjudged * (self.ends[end] - values)


class Inferred(NamedTuple):
    """The true shares of some traffic."""

    shares: Shares
    point: Floats
    unjudged: float  # as a share of all its rows

    def read(self, measure: Measure) -> Reading | None:
        """None if no row counts towards the measure."""
        (shares, unseen), point, unjudged = self
        counted = float(point @ measure.denominator)
        if counted < _NEGLIGIBLE:
            return None
        value = float(measure.of(point))
        moves = unseen @ (measure.numerator - value * np.array(measure.denominator)) / counted
        return Reading(
            value,
            np.where(shares @ measure.denominator > 0, measure.of(shares), np.nan),
            (moves.min(initial=0), moves.max(initial=0)),
            unjudged / (unjudged + (1 - unjudged) * counted),
            measure.ends,
        )


def differences(
    first: Inferred, second: Inferred, measures: Sequence[Measure], options: IntervalOptions
) -> list[Change]:
    """The second less the first, draw by draw."""
    readings = ((first.read(measure), second.read(measure)) for measure in measures)
    return [_difference(a, b, *options[:2]) if a and b else Change() for a, b in readings]


def _difference(a: Reading, b: Reading, tail: float, seed: int) -> Change:
    point, reach = b.point - a.point, a.ends[1] - a.ends[0]
    unseen = min(b.unseen[0], -a.unseen[1]), max(b.unseen[1], -a.unseen[0])
    lows, highs = (b.at_worst(b.draws, end) - a.at_worst(a.draws, 1 - end) for end in range(2))
    low = _limits(_with_unseen(lows, unseen, seed), tail)[0]
    high = _limits(_with_unseen(highs, unseen, seed), tail)[1]
    return Change(*map(tidy, (point, max(min(low, point), -reach), min(max(high, point), reach))))


def possible_point(shares: Shares) -> Floats:
    """The nearest shares with none negative, moving most what is least sure (Hildreth's method)."""
    point = shares.draws[0].copy()
    if point.min() < -_NEGLIGIBLE:
        spread, pushes = covariance(shares.draws), np.zeros(len(point))
        for _ in range(50):
            for label, own in enumerate(spread):
                push = max(-point[label] / own[label], -pushes[label])
                pushes[label] += push
                point += push * own
            if point.min() > -1e-4:
                break
    return normalised(point.clip(0))


def _with_unseen(draws: Floats, unseen: tuple[float, float], seed: int) -> Floats:
    """Half of the draws gain a label at each extreme. For one proportion that is mid-p."""
    return np.asarray(draws + _exponentials(seed) * np.tile(unseen, DRAWS // 2))


def _limits(draws: Floats, tail: float) -> tuple[float, float]:
    """Percentiles in which draws that have no value count against both limits."""
    known = np.sort(draws[~np.isnan(draws)])
    cut = int(tail * DRAWS) - (DRAWS - len(known))
    return (float(known[cut]), float(known[-1 - cut])) if cut >= 0 else (-np.inf, np.inf)


@lru_cache(maxsize=4)
def _exponentials(seed: int) -> Floats:
    return Stream.UNSEEN.random(seed).standard_exponential(DRAWS)
