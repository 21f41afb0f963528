"""Keys that both sides of a comparison have, as a table of the judge's verdicts on them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from judgelib.stats.draws import Floats


class PairSums:
    """Sums over keys, which any number of them fits in.

    A key has a weight and, for each side, the shares of its rows with each of K labels and with
    none. The products of those shares hold both the table of pairs and how keys vary.
    """

    def __init__(self, labels: int) -> None:
        self._size = labels + 1
        self._products = np.zeros((2 * self._size, 2 * self._size))
        self._weight = self._squares = 0.0

    def add(self, shares: Floats, weights: Floats) -> None:
        """`shares` has a row for each key: A's K + 1, and then B's."""
        self._products += (shares.T * weights) @ shares
        self._weight += float(weights.sum())
        self._squares += float((weights**2).sum())

    def table(self, passes: NDArray[np.bool_], most: float) -> Floats:
        """Effective counts, `most` at most, by A's verdict and then B's. The last is none."""
        shares = self._products[: self._size, self._size :] / self._weight
        keys = self._weight**2 / self._squares
        # The variance of few keys is itself uncertain.
        trust = (stdtrit(max(most, 1), 0.975) / stdtrit(max(keys - 1, 1), 0.975)) ** 2
        return np.asarray(shares * min(keys * max(trust * self._gain(shares, passes), 1), most))

    def _gain(self, table: Floats, passes: NDArray[np.bool_]) -> float:
        """How many single pairs a key is worth, for the figure that gains least by its rows."""
        sets = np.vstack([np.eye(self._size)[:-1], [*passes, False]])
        figures = np.block([[sets, 0 * sets], [0 * sets, sets], [-sets, sets]])
        a, b = table.sum(axis=1), table.sum(axis=0)
        single = np.block([[np.diag(a), table], [table.T, np.diag(b)]])
        centre = (figures @ np.concatenate([a, b])) ** 2
        of_pair, of_key = (
            (figures @ products * figures).sum(axis=1) - centre
            for products in (single, self._products / self._weight)
        )
        varies = of_pair > 1e-12
        return float(min(of_pair[varies] / np.maximum(of_key[varies], 1e-12), default=1))
