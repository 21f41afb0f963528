"""The first reading of the labels gives a figure, and the others widen its interval."""

from collections.abc import Sequence
from copy import replace

from judgelib.stats.change import Change
from judgelib.stats.difference import Figure
from judgelib.stats.rate import Estimate


def widened[T: (Estimate, Change, Figure)](
    first: T, others: Sequence[T], least: float, most: float = 1.0
) -> T:
    """A reading that gives no interval rules nothing out."""
    if first.ci_low is None or first.ci_high is None or not others:
        return first
    lows = (least if other.ci_low is None else other.ci_low for other in others)
    highs = (most if other.ci_high is None else other.ci_high for other in others)
    low, high = min(first.ci_low, *lows), max(first.ci_high, *highs)
    return replace(first, ci_low=low, ci_high=high)  # type: ignore[arg-type]
