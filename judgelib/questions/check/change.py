"""The change in a true rate or mean between two files, from their pairs and one calibration."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from math import isnan
from typing import NamedTuple

import numpy as np

from judgelib.metrics.class_estimator import pass_rate
from judgelib.metrics.widening import widened
from judgelib.stats.change import Change
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.class_fit import ClassFit, fit_classes
from judgelib.stats.class_measures import Measure
from judgelib.stats.common_classes import CommonClasses
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Observed, tail_of
from judgelib.stats.draws import Floats
from judgelib.stats.fit import Fit, IntervalOptions, fit_whole
from judgelib.stats.paired import change_of_pairs
from judgelib.stats.rate import tidy
from judgelib.store.classes import Classes
from judgelib.store.day_counts import DayCounts
from judgelib.store.metrics import Basis

_SIDES = Measure.mean([0.0, 1.0])


class Moved(NamedTuple):
    """What common texts have lost, or gained, of the judged pairs."""

    sides: CommonShares = CommonShares()
    classes: CommonClasses | None = None


class Pairs(NamedTuple):
    """What became of the baseline's rows."""

    cells: Mapping[tuple[str, str], float]  # effective counts, by the label before and after
    judged: float = 1.0  # the share that have both
    unknown: float = 0.0  # that lack one, and whose text has changed
    lost: Moved = Moved()
    gained: Moved = Moved()
    unpaired: float = 0.0  # the share of the candidate's rows that the baseline lacks

    def dodged(self, not_applicable: Collection[str]) -> float:
        """The share of judged pairs that each label has lost to these, less what it got back."""
        lost = defaultdict[str, float](float)
        for (a, b), count in self.cells.items():
            if way := (b in not_applicable) - (a in not_applicable):
                lost[a if way > 0 else b] += way * count
        return sum(max(count, 0) for count in lost.values()) / (sum(self.cells.values()) or 1)


class _Table(NamedTuple):
    """Pairs by the class before and then after; or by side, where that is all that matters."""

    counts: Floats
    measure: Measure
    classes: Classes | None

    @classmethod
    def of(cls, pairs: Pairs, counted: DayCounts) -> _Table:
        classes, passing = counted.classes, counted.passing
        if classes and (classes.not_applicable or not passing):
            measure = pass_rate(classes, passing) if passing else Measure.mean(classes.values)
        else:
            classes, measure = None, _SIDES
        counts = np.zeros([len(measure.numerator)] * 2)
        for cell, count in pairs.cells.items():
            a, b = (classes.labels.index(x) if classes else int(x in passing) for x in cell)
            counts[a, b] += count
        return cls(counts, measure, classes)

    @property
    def margins(self) -> tuple[Floats, Floats]:
        return self.counts.sum(axis=1), self.counts.sum(axis=0)


def raw_change(pairs: Pairs, counted: DayCounts) -> float | None:
    table = _Table.of(pairs, counted)
    before, after = map(table.measure.of, table.margins)
    return None if isnan(after - before) else tidy(float(after - before))


def true_change(pairs: Pairs, basis: Basis) -> Change:
    """A pair that lacks a verdict may have gone either way, unless its text is the same.

    One that is no longer applicable may have failed.
    """
    table = _Table.of(pairs, basis.counted)
    reach = table.measure.ends[1] - table.measure.ends[0]
    first, *others = _each_reading(table, pairs, basis)
    found = widened(first, others, -reach, reach)
    if found.estimate is None or found.ci_low is None or found.ci_high is None:
        return Change()
    applicable = min(own @ table.measure.denominator for own in table.margins) / table.counts.sum()
    total = 1 - pairs.judged * (1 - applicable)
    judged, unknown = pairs.judged * applicable / total, pairs.unknown / total
    point = found.estimate * judged / (1 - unknown)
    dodged = pairs.judged * pairs.dodged(basis.counted.not_applicable) / total
    low = min(judged * max(found.ci_low, -reach) - (unknown + dodged) * reach, point)
    high = max(judged * min(found.ci_high, reach) + unknown * reach, point)
    return Change(*(tidy(np.clip(value, -reach, reach)) for value in (point, low, high)))


def _each_reading(table: _Table, pairs: Pairs, basis: Basis) -> Iterator[Change]:
    """A common text counts by its label. One without widens the interval by what it has moved."""
    assert basis.test
    options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
    if table.classes:
        for by_class in basis.test.class_readings:
            fit = fit_classes(by_class.overall, options, table.classes.values)
            yield _of_classes(table, pairs.lost.classes, pairs.gained.classes, fit)
    else:
        for reading in basis.test.readings:
            judge = fit_whole(reading.overall, options)
            yield _of_sides(table, pairs.lost.sides, pairs.gained.sides, judge)


def _of_sides(table: _Table, lost: CommonShares, gained: CommonShares, fit: Fit) -> Change:
    size = float(table.counts.sum())
    found = change_of_pairs(table.counts[1, 0], table.counts[0, 1], size, fit)
    if found.estimate is None:
        return found
    before, after = (Observed(float(margin[1]), size) for margin in table.margins)
    shift = gained.as_usual(after, fit).passed - after.passed
    shift -= lost.as_usual(before, fit).passed - before.passed
    below = gained.unlabelled_passed + lost.unlabelled_failed
    above = gained.unlabelled_failed + lost.unlabelled_passed
    return _moved(found, *(value / fit.youden for value in (shift / size, below, above)))


def _of_classes(
    table: _Table, lost: CommonClasses | None, gained: CommonClasses | None, fit: ClassFit
) -> Change:
    def side(margin: Floats, common: CommonClasses | None) -> tuple[ClassObserved, float, float]:
        """Its verdicts, and how far unlabelled texts widen its own interval, down and up."""
        observed = ClassObserved(tuple(margin.tolist()))
        if not common:
            return observed, 0, 0
        none = (0.0,) * len(margin)
        [plain], [wide] = (
            CommonClasses(none, none, own).estimates(observed, fit, measures, is_source=False)
            for own in (none, common.unlabelled)
        )
        below = (plain.ci_low or 0) - (wide.ci_low or 0)
        return common.as_usual(observed, fit), below, (wide.ci_high or 0) - (plain.ci_high or 0)

    measures = [table.measure]
    before, was_below, was_above = side(table.margins[0], lost)
    after, below, above = side(table.margins[1], gained)
    [found] = fit.changes(before, after, measures, table.counts.tolist())
    return _moved(found, 0, below + was_above, above + was_below)


def _moved(found: Change, shift: float, below: float, above: float) -> Change:
    if found.estimate is None or found.ci_low is None or found.ci_high is None:
        return found
    low, high = found.ci_low - below, found.ci_high + above
    return Change(found.estimate + shift, low + shift, high + shift)
