"""Common texts under a judge with several labels. One verdict decides all the rows of each."""

from collections.abc import Sequence
from dataclasses import replace
from math import fsum
from statistics import fmean
from typing import NamedTuple

import numpy as np

from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.class_fit import ClassFit
from judgelib.stats.class_measures import Measure
from judgelib.stats.rate import Estimate, tidy

_LEAST_YOUDEN, _NEARLY_NONE = 0.05, 0.01


class CommonClasses(NamedTuple):
    """The shares of some judged traffic that common texts take, for each label."""

    judge: tuple[float, ...]  # in labelled texts, by their verdict
    human: tuple[float, ...]  # and by their label
    unlabelled: tuple[float, ...]  # by verdict, as the root of the sum of their squared shares

    @property
    def labelled(self) -> float:
        return min(fsum(self.judge), 1.0)

    def rest(self, observed: ClassObserved) -> ClassObserved:
        """The verdicts on all but the labelled texts."""
        left = np.subtract(observed.judged, np.multiply(self.judge, observed.size))
        return observed._replace(judged=tuple(np.where(left > 1e-6, left, 0).tolist()))

    def as_usual(self, observed: ClassObserved, fit: ClassFit) -> ClassObserved:
        """Had the judge erred on the labelled texts only as often as on other rows."""
        usual = observed.size * np.dot(self.human, fit.confusion) + self.rest(observed).judged
        return observed._replace(judged=tuple(usual.tolist()))

    def estimates(
        self,
        observed: ClassObserved,
        fit: ClassFit,
        measures: Sequence[Measure],
        *,
        is_source: bool,
    ) -> list[Estimate]:
        """A labelled text counts by its label. One without widens the interval by its share."""
        known = self._replace(human=tuple(h * (1 - observed.unjudged_share) for h in self.human))
        # How much of the other rows each measure counts is itself an estimate.
        counted = [Measure.mean(measure.denominator) for measure in measures]
        found = fit.estimates(self.rest(observed), [*measures, *counted], is_source=is_source)
        youden = (float(np.trace(fit.confusion)) - 1) / (len(self.human) - 1)  # as for two labels
        return [
            known._with_rest(measure, rest, share, max(youden, _LEAST_YOUDEN))
            for measure, rest, share in zip(measures, found, found[len(measures) :], strict=False)
        ]

    def _with_rest(
        self, measure: Measure, rest: Estimate, counted: Estimate, youden: float
    ) -> Estimate:
        left, (least, most) = max(1 - fsum(self.human), 0), measure.ends
        if rest.estimate is None:
            if left > 1 / 2:
                return rest
            # The rest may be anything, and the labelled texts still say most of it.
            point = float(measure.of(np.ones(len(self.human))))
            status = "weak_judge" if left > _NEARLY_NONE else "ok"
            rest = Estimate(point, least, most, status, rest.method, point)
        total, weight = (float(np.dot(self.human, side)) for side in measure)
        if all(measure.denominator):
            share, shares = 1.0, [1.0]
        elif counted.estimate is None:
            share, shares = fmean(measure.denominator), [0.0, 1.0]
        else:
            share, shares = counted.estimate, [counted.ci_low or 0, counted.ci_high or 0]
        if not (size := weight + left * share):
            return Estimate.missing("no_data", rest.method)

        def mixed(value: float | None, share: float) -> float:
            size = weight + left * share
            return (total + left * share * (value or 0)) / size if size else value or 0

        point = mixed(rest.estimate, share)
        values = np.where(measure.denominator, measure.numerator, point)
        down, up = (
            float(np.linalg.norm(np.multiply(self.unlabelled, values - end))) / size / youden
            for end in (least, most)
        )
        low = min(max(mixed(rest.ci_low, own) - down, mixed(least, own)) for own in shares)
        high = max(min(mixed(rest.ci_high, own) + up, mixed(most, own)) for own in shares)
        point, low, high = map(tidy, (point, min(low, point), max(high, point)))
        return replace(rest, estimate=point, ci_low=low, ci_high=high, unclipped=point)
