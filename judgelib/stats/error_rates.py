"""The judge's TPR and TNR, to show beside a figure."""

from typing import NamedTuple

import numpy as np

from judgelib.stats.agreement import Interval, accuracy_intervals
from judgelib.stats.draws import percentiles
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole


class ErrorRates(NamedTuple):
    """A rate is None where no label speaks of it."""

    tpr: float | None
    tnr: float | None
    tpr_interval: Interval
    tnr_interval: Interval


def error_rates(evidence: Evidence, options: IntervalOptions) -> ErrorRates:
    """With the posterior's percentiles where labels were drawn, and else Wilson's intervals."""
    if not evidence.has_drawn:
        test = evidence.by_class
        return ErrorRates(test.tpr, test.tnr, *accuracy_intervals(test, 1 - 2 * options.tail))
    fit = fit_whole(evidence, options)

    def interval(point: float, draws: np.ndarray) -> Interval:
        low, high = percentiles(np.sort(draws), options.tail)
        return min(low, point), max(high, point)

    intervals = interval(fit.tpr, fit.judge.tpr), interval(fit.tnr, 1 - fit.judge.fpr)
    return ErrorRates(fit.tpr, fit.tnr, *intervals)
