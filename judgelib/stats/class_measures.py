"""Figures that follow from the true share of each label."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from judgelib.stats.draws import Floats


class Measure(NamedTuple):
    """(numerator · θ) / (denominator · θ) of the shares θ.

    The denominator is 1 for a label that counts. For one that does not, both are 0.
    """

    numerator: tuple[float, ...]
    denominator: tuple[float, ...]

    @classmethod
    def share(cls, labels: Collection[int], k: int, left_out: Collection[int] = ()) -> Measure:
        """Of some labels together, such as those that pass, among all that are not left out."""
        return cls.mean([None if n in left_out else float(n in labels) for n in range(k)])

    @classmethod
    def mean(cls, values: Sequence[float | None]) -> Measure:
        """Of each label's value. A label that has none is left out."""
        return cls(tuple(v or 0.0 for v in values), tuple(float(v is not None) for v in values))

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the most that it can be."""
        values = [n / d for n, d in zip(self.numerator, self.denominator, strict=True) if d]
        return min(values), max(values)

    def of(self, shares: Floats | Sequence[float]) -> Floats:
        """For shares or counts, with labels on the last axis. NaN where no row counts."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.dot(shares, self.numerator) / np.dot(shares, self.denominator))
