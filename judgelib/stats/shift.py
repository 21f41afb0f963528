"""How far a rate moves when another judge is put on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from judgelib.stats.rate import tidy


@dataclass(frozen=True)
class Shift:
    """A rate under the published judge and under the new one, with the interval of the shift."""

    current: float
    shadow: float
    shift: float
    ci_low: float
    ci_high: float


class Part(NamedTuple):
    """One judge's corrected rate on some of the days."""

    weight: float
    estimate: float
    ci_low: float
    ci_high: float


def raw_shift(current: float, shadow: float, flipped: float, rows: float, tail: float) -> Shift:
    """From the share of rows that flipped, with one more flip each way (Bonett and Price, 2012)."""
    shift, scale = shadow - current, rows / (rows + 2)
    centre, flips = shift * scale, flipped * scale + 2 / (rows + 2)
    reach = float(ndtri(1 - tail)) * sqrt((flips - centre**2) / (rows + 2))
    return _shift(current, shadow, min(centre - reach, shift), max(centre + reach, shift))


def corrected_shift(current: Sequence[Part], shadow: Sequence[Part], most: float = 1) -> Shift:
    """A side's parts may share labels, so their limits are averaged: no error is taken to cancel.

    The two sides' errors are added as if independent, each in its own direction (MOVER). Judges
    that share rows and labels tend to err together, which makes that too wide and not too narrow.
    """
    old, new = _mean(current), _mean(shadow)
    shift = new.estimate - old.estimate
    below = hypot(new.estimate - new.ci_low, old.ci_high - old.estimate)
    above = hypot(new.ci_high - new.estimate, old.estimate - old.ci_low)
    return _shift(old.estimate, new.estimate, shift - below, shift + above, most)


def _mean(parts: Sequence[Part]) -> Part:
    return Part(*np.average(parts, axis=0, weights=[part.weight for part in parts]).tolist())


def _shift(current: float, shadow: float, low: float, high: float, most: float = 1) -> Shift:
    return Shift(*map(tidy, (current, shadow, shadow - current, max(low, -most), min(high, most))))
