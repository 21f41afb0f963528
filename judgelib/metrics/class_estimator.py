"""Any measure of the labels' true shares, in any part of a basis, over all of its readings."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from math import hypot

from judgelib.metrics.widening import widened
from judgelib.stats.change import Change
from judgelib.stats.class_evidence import ClassEvidence, ClassObserved
from judgelib.stats.class_fit import (
    ClassFit,
    Pairs,
    class_differences,
    fit_class_segments,
    fit_classes,
)
from judgelib.stats.class_measures import Measure
from judgelib.stats.counts import tail_of
from judgelib.stats.fit import IntervalOptions
from judgelib.stats.rate import Estimate, tidy
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, Counts, Part
from judgelib.store.metrics import THE_DAY, Basis

_FITS_KEPT = 8  # they are large, and each serves one part's figures in a row


def pass_rate(classes: Classes, passing: Sequence[str]) -> Measure:
    """P(pass) / P(applicable)."""
    passes, left_out = (
        [classes.labels.index(label) for label in own] for own in (passing, classes.not_applicable)
    )
    return Measure.share(passes, len(classes.labels), left_out)


class ClassEstimator:
    """The first reading gives each figure. The others widen its interval until it holds theirs."""

    def __init__(self, basis: Basis, classes: Classes) -> None:
        self._readings = basis.test.class_readings if basis.test else []
        options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
        self._wholes = [fit_classes(r.overall, options, classes.values) for r in self._readings]
        self._evidence = [{(d, s): own for d, s, own in r.segments} for r in self._readings]
        periods: dict[str, Sequence[Counts]] = {THE_DAY: basis.counted.counts, **basis.baselines}
        self._observed = {
            (period, *counts[:2]): counts.classes.observed
            for period, rows in periods.items()
            for counts in rows
            if counts.classes
        }
        self._parts = [counts[:2] for counts in basis.counted.counts]
        self._nothing = ClassObserved((0.0,) * len(classes.labels))
        self._common = {(period, d, s): own for period, d, s, own in basis.common_classes}
        self._fitters = cache(self._fit_breakdown)
        self._fits = lru_cache(_FITS_KEPT)(self._fit_part)
        self._known: dict[object, list[Estimate]] = {}

    def observed(self, part: Part, period: str = THE_DAY) -> ClassObserved:
        return self._observed.get((period, *part), self._nothing)

    def estimates(self, part: Part, measures: Sequence[Measure]) -> list[Estimate]:
        # Small segments with no labels often have the same counts, and so the same figures.
        is_own = any(part in known for known in self._evidence) or (THE_DAY, *part) in self._common
        key = part if is_own else (part[0], self.observed(part)), *measures
        if key not in self._known:
            columns = zip(*self._each_reading(part, measures), strict=True)
            self._known[key] = [
                widened(first, others, *measure.ends)
                for measure, (first, *others) in zip(measures, columns, strict=True)
            ]
        return self._known[key]

    def changes(self, baseline: str, part: Part, measures: Sequence[Measure]) -> list[Change]:
        """The day less a baseline, under one judge."""

        def usual(period: str, fit: ClassFit) -> ClassObserved:
            observed, common = self.observed(part, period), self._common.get((period, *part))
            return common.as_usual(observed, fit) if common else observed

        found = (
            f.changes(usual(baseline, f), usual(THE_DAY, f), measures) for f in self._fits(part)
        )
        return _over_readings(found, measures)

    def differences(
        self, a: Part, b: Part, measures: Sequence[Measure], pairs: Pairs | None
    ) -> list[Change]:
        """B less A, each under its own judge."""
        if (THE_DAY, *a) in self._common or (THE_DAY, *b) in self._common:
            # A text's one verdict is no draw of the judge, so each side is corrected by itself.
            sides = self.estimates(a, measures), self.estimates(b, measures)
            return list(map(_apart, *sides, strict=True))
        fits = zip(self._fits(a), self._fits(b), self._readings, strict=True)
        first, second = self.observed(a), self.observed(b)
        found = (
            class_differences(x, first, y, second, measures, is_source=r.is_source, pairs=pairs)
            for x, y, r in fits
        )
        return _over_readings(found, measures)

    def _each_reading(self, part: Part, measures: Sequence[Measure]) -> Iterable[list[Estimate]]:
        observed, common = self.observed(part), self._common.get((THE_DAY, *part))
        for fit, reading in zip(self._fits(part), self._readings, strict=True):
            if common and observed.size:
                yield common.estimates(observed, fit, measures, is_source=reading.is_source)
            else:
                yield fit.estimates(observed, measures, is_source=reading.is_source)

    def _fit_part(self, part: Part) -> list[ClassFit]:
        if part == WHOLE_DAY:
            return self._wholes
        fitters = zip(self._fitters(part[0]), self._evidence, strict=True)
        return [fit(evidence.get(part, ClassEvidence())) for fit, evidence in fitters]

    def _fit_breakdown(self, dimension: str) -> list[Callable[[ClassEvidence], ClassFit]]:
        # Labels of segments that had no traffic that day still tell how much segments differ.
        every = (dict.fromkeys(self._parts, ClassEvidence()) | known for known in self._evidence)
        return [
            fit_class_segments([own for part, own in parts.items() if part[0] == dimension], whole)
            for parts, whole in zip(every, self._wholes, strict=True)
        ]


def _over_readings(found: Iterable[list[Change]], measures: Sequence[Measure]) -> list[Change]:
    reaches = (most - least for least, most in (measure.ends for measure in measures))
    return [
        widened(first, others, -reach, reach)
        for reach, (first, *others) in zip(reaches, zip(*found, strict=True), strict=True)
    ]


def _apart(a: Estimate, b: Estimate) -> Change:
    """B less A, with their errors taken as independent."""
    if a.estimate is None or b.estimate is None:
        return Change()
    (a_down, a_up), (b_down, b_up) = (
        ((own.ci_low or 0) - point, (own.ci_high or 0) - point)
        for own, point in ((a, a.estimate), (b, b.estimate))
    )
    gap = b.estimate - a.estimate
    return Change(*map(tidy, (gap, gap - hypot(b_down, a_up), gap + hypot(b_up, a_down))))
