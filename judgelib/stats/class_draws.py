"""Draws of the shares of several labels.

In every array of draws the first is the point estimate, which so takes the same path as the rest.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.draws import Floats

DRAWS = 2048

Pairs = Sequence[Sequence[float]]
"""Effective counts of pairs of rows, by the first one's verdict and then the second's."""


class Stream(IntEnum):
    """Quantities on different streams are drawn independently."""

    JUDGE = 0
    SEGMENT = 1
    VERDICTS = 2
    SHIFT = 3
    UNSEEN = 4

    def random(self, seed: int, side: int = 0) -> np.random.Generator:
        """Each `side` of a difference has a stream of its own."""
        return np.random.default_rng([seed % 2**64, self, side])


class Shares(NamedTuple):
    """Draws of shares that add up to 1. Some may be negative, since clipping would bias the rest.

    Draws cannot show what a sample happened to miss. So each of `unseen` is how far the shares
    would move with one more label or verdict of some kind, and an interval allows for the worst.
    """

    draws: Floats
    unseen: Floats


def normalised(counts: Floats) -> Floats:
    """As shares along the last axis. No counts give zeros."""
    totals = counts @ np.ones(counts.shape[-1])  # far faster than `sum` along a short axis
    return np.asarray(counts / np.maximum(totals, 1e-300)[..., None])


def draw_errors(counts: Floats, random: np.random.Generator) -> Floats:
    """Dirichlet draws along the last axis, less their mean: a prior adds doubt, but no bias."""
    gammas = random.standard_gamma(counts) + 1e-200 * counts  # tiny counts can all draw 0
    errors = normalised(gammas) - normalised(counts)
    errors[0] = 0
    return errors


def for_each_draw(values: Floats) -> Floats:
    return np.broadcast_to(values, (DRAWS, *values.shape))


def covariance(draws: Floats) -> Floats:
    errors = draws - draws.mean(axis=0)
    return np.asarray(errors.T @ errors / len(draws))


def one_more(shares: Floats, sizes: Floats | float) -> Floats:
    """How far shares of so many counts move with one more, which is each label in turn."""
    moves = np.eye(shares.shape[-1]) - shares[..., None, :]
    return np.asarray(moves / (np.asarray(sizes)[..., None, None] + 1))


def draw_verdicts(judged: Sequence[float], random: np.random.Generator) -> Shares:
    """The shares of the judge's own labels."""
    counts = np.array(judged, float)
    return _around(counts, draw_errors(for_each_draw(counts + 1 / len(counts)), random))


def draw_both(
    first: ClassObserved, second: ClassObserved, pairs: Pairs | None, seed: int
) -> tuple[Shares, Shares]:
    """The verdicts of two sides, whose errors go together as far as their pairs do."""
    randoms = [Stream.VERDICTS.random(seed, side) for side in range(2)]
    if pairs is None or not np.any(pairs):
        return draw_verdicts(first.judged, randoms[0]), draw_verdicts(second.judged, randoms[1])
    counts = np.ravel(pairs) + 1 / np.size(pairs)
    errors = draw_errors(for_each_draw(counts), randoms[0]).reshape(DRAWS, *np.shape(pairs))
    return (
        _around(np.array(first.judged, float), errors.sum(axis=2)),
        _around(np.array(second.judged, float), errors.sum(axis=1)),
    )


def _around(counts: Floats, errors: Floats) -> Shares:
    shares = normalised(counts)
    return Shares(shares + errors, one_more(shares, counts.sum()))
