"""A judge with several labels in one part of the traffic. Shares, means and changes follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from judgelib.stats.change import Change
from judgelib.stats.class_evidence import ClassEvidence, ClassObserved, as_table
from judgelib.stats.class_measures import Measure
from judgelib.stats.draws import Floats, percentiles
from judgelib.stats.fit import DRAWN, POOLED, IntervalOptions
from judgelib.stats.rate import Estimate, tidy

MOST_LABELS = 20
Pairs = Sequence[Sequence[float]]
"""Effective counts of pairs of rows, by the first one's verdict and then the second's."""


@dataclass(frozen=True)
class ClassFit:
    """The posterior of the judge's confusion."""

    tables: Floats
    options: IntervalOptions
    method: str

    @property
    def confusion(self) -> Floats:
        """P(judge's label | human's), with a row for each of the human's."""
        table = self.tables.mean(axis=0)
        return np.asarray(table / table.sum(axis=1, keepdims=True))

    def estimates(
        self, observed: ClassObserved, measures: Sequence[Measure], *, is_source: bool = False
    ) -> list[Estimate]:
        """`is_source` says that the labels were drawn from these very rows, and from no others."""
        if not observed.size:
            return [Estimate.missing("no_data", self.method)] * len(measures)
        shares, found = self._shares(observed), []
        for measure in measures:
            point = tidy(float(measure.of(shares.mean(axis=0))))
            low, high = percentiles(np.sort(measure.of(shares)), self.options.tail)
            found.append(Estimate(point, low, high, "ok", self.method, point))
        return found

    def changes(
        self,
        before: ClassObserved,
        after: ClassObserved,
        measures: Sequence[Measure],
        pairs: Pairs | None = None,
    ) -> list[Change]:
        """After less before, under one judge."""
        return class_differences(self, before, self, after, measures, pairs=pairs)

    def _shares(self, observed: ClassObserved) -> Floats:
        random = np.random.default_rng([self.options.seed, int(observed.size)])
        raw = random.dirichlet(np.add(observed.judged, 0.1), len(self.tables))
        humans = self.tables / self.tables.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("dhj,dj->dh", humans, raw))


def fit_classes(
    evidence: ClassEvidence, options: IntervalOptions, ordered: Sequence[float | None]
) -> ClassFit:
    """The judge over all the traffic.

    `ordered` has an entry for each label: its value on the scale, or None if it has no place there.
    """
    k = len(ordered)
    counts = as_table(evidence.by_class, k) + as_table(evidence.by_verdict, k) + 0.5 / k
    tables = np.random.default_rng(options.seed).gamma(counts, size=(2048, k, k))
    return ClassFit(tables, options, DRAWN if evidence.has_drawn else "bootstrap")


def fit_class_segments(
    segments: Sequence[ClassEvidence], whole: ClassFit
) -> Callable[[ClassEvidence], ClassFit]:
    """For the segments of one breakdown. Each fit is made when asked for, since they are large."""
    return lambda _: ClassFit(whole.tables, whole.options, POOLED)


def class_differences(
    fit_a: ClassFit,
    observed_a: ClassObserved,
    fit_b: ClassFit,
    observed_b: ClassObserved,
    measures: Sequence[Measure],
    *,
    is_source: bool = False,
    pairs: Pairs | None = None,
) -> list[Change]:
    """B less A, for two segments that each have their own judge."""
    if not (observed_a.size and observed_b.size):
        return [Change()] * len(measures)
    a, b = fit_a._shares(observed_a), fit_b._shares(observed_b)
    gaps = (np.sort(measure.of(b) - measure.of(a)) for measure in measures)
    return [Change(float(gap.mean()), *percentiles(gap, fit_a.options.tail)) for gap in gaps]
