"""Arithmetic on arrays of counts, in which a count may be 0."""

import numpy as np

from judgelib.stats.draws import Floats


def divide(numerator: Floats, denominator: Floats, otherwise: float = 0.0) -> Floats:
    """The quotient, or `otherwise` where there is nothing to divide by."""
    quotient = np.full(np.broadcast(numerator, denominator).shape, otherwise)
    np.divide(numerator, denominator, out=quotient, where=denominator > 0)
    return quotient
