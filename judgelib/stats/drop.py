"""Whether a pass rate fell by more than chance and the ordinary spread between days allow.

Under one judge that beats chance, the true rate of a steady mix falls exactly when the raw one
does. So all rates here are raw. Each column of an array is one series, such as a segment.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, rel_entr, softmax

from judgelib.stats.arrays import divide
from judgelib.stats.draws import Floats

WEEK = 7
HISTORY_DAYS = 4 * WEEK
_FEWEST_DAYS, _ASSUMED_SPREAD = 4, 0.01  # with fewer days the spread is assumed
# The prior of the spread is log-normal: two series in three lie within a factor e of 0.5 points.
_LOG_SPREADS = np.arange(-3, 4.3, 0.25)[:, None]
_SPREADS = 0.005 * np.exp(_LOG_SPREADS)
# A day is unusual if it is this far from its week's median, in rate and in standard deviations.
_UNUSUAL_GAP, _UNUSUAL_DEVIATIONS = 0.018, 4.5
_CHANCE = 0.1  # above this p-value from sampling alone, the spread is not worth estimating


class Falls(NamedTuple):
    """For each series, how far it is under the week's ordinary days, and a one-sided p-value."""

    size: Floats
    p_value: Floats


def measure_falls(history: Floats, today: Floats) -> Falls:
    """Test today against the ordinary days of the week before.

    `today` is [(passed, judged, unjudged), series], in effective counts. `history` is the same for
    each of HISTORY_DAYS days, yesterday first, as [count, day, series]; a missing day is zeros.
    The p-value is the larger of two: for sampling alone, which holds for the smallest counts,
    and for sampling with the spread between days.
    """
    passed, judged, _ = weeks = history.reshape(3, -1, WEEK, today.shape[1])
    rates = divide(passed, judged, np.nan)
    usual = (passed.sum((0, 1)) + 0.5) / (judged.sum((0, 1)) + 1)
    noise = divide(usual * (1 - usual), judged, np.nan)
    gaps = rates - _median(rates.swapaxes(0, 1))[:, None]
    is_ordinary = _are_ordinary(gaps, noise)

    week = (weeks[:, 0] * is_ordinary[0]).sum(1)
    size = divide(week[0], week[1]) - divide(today[0], today[1])
    before, after = _against_a_drop(week, today)
    p_value = np.where(today[1] > 0, _sampling_p_values(before, after), 1)

    fell = p_value < _CHANCE
    rate, rhythm = after[0, fell] / after[1, fell], _rhythm(gaps[..., fell])
    allowance = (divide(week[0], week[1]) - divide(*before))[fell]
    middle = (usual[fell] + rate) / 2
    p_value[fell] = _spread_p_values(
        np.where(is_ordinary, rates, 0)[..., fell],
        np.where(is_ordinary, noise, np.inf)[..., fell],
        today=rate + allowance - rhythm,
        today_noise=middle * (1 - middle) / today[1, fell],
        # A marked rhythm is itself measured on a day or two.
        days_in_today=np.where(rhythm < -_UNUSUAL_GAP, 2.0, 1.0),
    ).clip(p_value[fell])
    return Falls(size, p_value)


def _are_ordinary(gaps: Floats, noise: Floats) -> NDArray[np.bool_]:
    """An outage, or the far side of a lasting change, says nothing of the ordinary spread."""
    deviation = -1.48 * _median(-abs(np.concatenate(gaps)))
    sampling = np.sqrt(noise + _median(np.concatenate(noise)) / 4)
    reach = _UNUSUAL_DEVIATIONS * np.maximum(deviation, sampling)
    return np.asarray(abs(gaps) <= np.maximum(reach, _UNUSUAL_GAP))


def _rhythm(gaps: Floats) -> Floats:
    """How far under its week today's weekday has been twice, since once may be an outage.

    Where only one such day is known, any other day may be the second, as in a weekend.
    """
    lowest, second = np.sort(gaps[:, -1], axis=0)[:2]
    second_of_all = np.sort(np.concatenate(gaps), axis=0)[1]
    twice = np.where(np.isnan(second), np.maximum(lowest, second_of_all), second)
    return np.asarray(np.where(twice < 0, twice, 0.0), np.float64)


def _against_a_drop(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """Passes and rows of both periods, with any change in the unjudged share at its kindest.

    If the share rose, the extra rows count as passes after; if it fell, as fails before.
    """
    rows1, rows2 = before[1:].sum(0), after[1:].sum(0)
    rise = divide(after[2], rows2) - divide(before[2], rows1)
    fails, passes = rows1 * (-rise).clip(0), rows2 * rise.clip(0)
    return np.array([before[0], before[1] + fails]), after[:2] + passes


def _sampling_p_values(before: Floats, after: Floats) -> Floats:
    """The signed root of the 2 x 2 table's likelihood ratio, with half a row moved to no change.

    It tracks Fisher's exact test far into the tail, and takes counts that are not whole.
    """
    rows = np.array([before[1], after[1]])
    passes = np.array([before[0] - 0.5, after[0] + 0.5])
    fell = (passes[0] * rows[1] > passes[1] * rows[0]) & (rows > 0).all(axis=0)
    rows, passes = rows[:, fell], passes[:, fell]
    expected = rows * passes.sum(axis=0) / rows.sum(axis=0)
    deviance = 2 * (rel_entr(passes, expected) + rel_entr(rows - passes, rows - expected))
    p_values = np.ones(len(fell))
    p_values[fell] = ndtr(-np.sqrt(deviance.sum(axis=0).clip(0)))
    return p_values


def _spread_p_values(
    rates: Floats, noise: Floats, *, today: Floats, today_noise: Floats, days_in_today: Floats
) -> Floats:
    """The chance of a day as low as today, averaged over the posterior of the spread s.

    A day's rate is normal about its own week's level, with variance s² + its sampling `noise`.
    The levels are integrated out, so a slow trend does not count as spread.
    """
    is_known = np.isfinite(noise).sum((0, 1)) >= _FEWEST_DAYS
    spread = np.where(is_known, _SPREADS, _ASSUMED_SPREAD) ** 2
    weights = 1 / (spread[:, None, None] + noise)  # [spread, week, day, series]
    totals = weights.sum(2)
    levels = divide((weights * rates).sum(2), totals)
    misfit = (weights * (rates - levels[:, :, None]) ** 2 - _log(weights)).sum(2) + _log(totals)
    posterior = softmax(-(misfit.sum(1) + _LOG_SPREADS**2) / 2, axis=0)
    variance = days_in_today * (spread + today_noise) + 1 / totals[:, 0]
    return np.asarray((posterior * ndtr((today - levels[:, 0]) / np.sqrt(variance))).sum(0))


def _median(values: Floats) -> Floats:
    """Along the first axis, without NaNs. Of two middle values, the higher."""
    middle = np.isfinite(values).sum(0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0])


def _log(weights: Floats) -> Floats:
    """0 for a day or week that has no weight."""
    return np.log(np.where(weights > 0, weights, 1))
