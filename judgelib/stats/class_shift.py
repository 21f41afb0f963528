"""From the true shares of some traffic to those of other traffic, by how the verdicts differ.

A shift δ of the true shares moves the verdicts by δM, where M[h, j] = P(judge j | human h). A judge
that treats two labels alike makes M nearly singular, so δ has a normal prior and is found by an
ensemble Kalman step. What the judge can see is then inverted, as by Rogan-Gladen. What it cannot
see keeps the prior's spread, which grows with the shift that it can.
"""

from typing import NamedTuple

import numpy as np

from judgelib.stats.class_draws import Shares, covariance, normalised, one_more
from judgelib.stats.draws import Floats

# Spreads of the prior. At s, a share θ moves with a standard deviation of about s·√(θ(1 - θ)).
BETWEEN_DAYS, BETWEEN_SEGMENTS, UNKNOWN = 0.05, 0.15, 0.5
_HIDDEN = 2.0  # the prior's variance, over that of the shift that shows
_CAUTION = 10.0  # the gain takes the prior to be this much wider, so as not to shrink what shows
_EVEN = 0.3  # of the prior's variance, so that a label that was rare can grow


class ConfusionDraws(NamedTuple):
    """Draws of M, and the labels that each of its rows is worth."""

    draws: Floats
    sizes: Floats

    def verdicts(self, shares: Floats) -> Floats:
        """For each draw of true shares, or of a shift in them."""
        return np.asarray(np.einsum("dh,dhj->dj", shares, self.draws))


class Anchor(NamedTuple):
    """Traffic whose true shares are known, and its verdicts. `spread` is the least to allow for."""

    shares: Shares
    verdicts: Floats
    spread: float


def shifted(
    anchor: Anchor | None, confusion: ConfusionDraws, verdicts: Shares, random: np.random.Generator
) -> Shares:
    """The true shares of traffic with these verdicts."""
    mean = confusion.draws[0]
    start, before, least = anchor or _guess(confusion, verdicts)
    gap = verdicts.draws - before
    noise = covariance(gap)

    weights = (1 - _EVEN) * normalised(start.draws[0].clip(0)) + _EVEN / len(mean)
    prior = np.diag(weights) - np.outer(weights, weights)
    shifts = random.standard_normal(gap.shape) * np.sqrt(weights)
    shifts -= shifts.sum(axis=1, keepdims=True) * weights
    shifts[0] = 0

    def through_errors(shift: Floats) -> Floats:
        return np.asarray(confusion.verdicts(shift) - shift @ mean)

    signal = mean.T @ prior @ mean + covariance(through_errors(shifts))
    shown = (gap[0] @ gap[0] + noise.trace()) / signal.trace()
    variance = min(least**2 + _HIDDEN * shown, UNKNOWN**2)
    gain = solve(signal + noise / (_CAUTION * variance), mean.T @ prior)
    # A row of M with few labels makes the step fall short. A second one explains what it leaves.
    gain = 2 * gain - gain @ mean @ gain

    shift = guess = shifts * np.sqrt(variance)
    for _ in range(2):  # the errors of M count in proportion to the shift, once that is known
        shift = guess + (gap - guess @ mean - through_errors(shift)) @ gain
    draws = start.draws + shift
    levers = shift[0] if anchor else draws[0]
    labels = -levers[:, None, None] * one_more(mean, confusion.sizes)
    return Shares(draws, np.vstack([start.unseen, np.vstack([*labels, verdicts.unseen]) @ gain]))


def solve(spread: Floats, against: Floats) -> Floats:
    """spread⁻¹ · against, for a covariance of shares, which is singular since they add up to 1."""
    k = len(spread)
    return np.asarray(
        np.linalg.solve(spread + spread.trace() / k * (1 + 1e-9 * np.eye(k)), against)
    )


def _guess(confusion: ConfusionDraws, verdicts: Shares) -> Anchor:
    """A few steps of EM from equal shares, which leave look-alike labels about equal."""
    mean, k = confusion.draws[0], len(confusion.sizes)
    shares = np.full(k, 1 / k)
    for _ in range(20):
        shares = normalised(shares * (mean @ (verdicts.draws[0] / (shares @ mean + 1e-12)) + 1e-12))
    draws = np.broadcast_to(shares, verdicts.draws.shape)
    return Anchor(Shares(draws, np.zeros((0, k))), confusion.verdicts(draws), UNKNOWN)
