"""The judge in one part of the traffic, as the labels show it. Rates and changes follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from judgelib.stats.change import Change, paired_change
from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.draws import DRAWS, Axis, Floats, JudgeDraws, draw_judge, draw_rate, percentiles
from judgelib.stats.evidence import Evidence
from judgelib.stats.joint import Table, draw_table
from judgelib.stats.joint_pooling import Pool, pool_of
from judgelib.stats.pooling import Pooled, chance_below, pool_classes
from judgelib.stats.posterior import posterior_limits
from judgelib.stats.rate import (
    MISMATCH_SHARE,
    Estimate,
    corrected,
    judge_status,
    rogan_gladen,
)

DRAWN, POOLED = "audit", "partial-pooling"  # as the metrics' `method`
_TOO_WIDE = 0.9  # for the middle of an interval to mean anything
_NEAR_END = 0.01


class IntervalOptions(NamedTuple):
    """How intervals are computed."""

    tail: float = 0.025
    seed: int = 0
    method: str = "bootstrap"


@dataclass(frozen=True)
class Fit(ABC):
    """The posterior of TPR and FPR, with their point estimates."""

    tpr: float
    tnr: float
    options: IntervalOptions

    @abstractmethod
    def draw(self) -> JudgeDraws:
        """One value of TPR and FPR for each point of the lattice."""

    @abstractmethod
    def rate(self, observed: Observed, *, is_source: bool = False) -> Estimate:
        """`is_source` says that the labels were drawn from these very rows, and from no others."""

    @cached_property
    def judge(self) -> JudgeDraws:
        return self.draw()

    @cached_property
    def beats_chance(self) -> bool:
        return bool(np.mean(self.judge.tpr <= self.judge.fpr) <= self.options.tail)

    @property
    def youden(self) -> float:
        return self.tpr + self.tnr - 1

    def change(self, before: Observed, after: Observed) -> Change:
        if not (before.judged and after.judged):
            return Change()
        return paired_change(before, after, self.judge, self.youden, *self.options[:2])


@dataclass(frozen=True)
class _ByClass(Fit):
    """Labels chosen by human class alone: Rogan-Gladen, with mid-p draws."""

    test: Confusion

    def draw(self) -> JudgeDraws:
        return draw_judge(self.test, self.options.seed)

    def rate(self, observed: Observed, *, is_source: bool = False) -> Estimate:
        return corrected(observed, self.judge, (self.tpr, self.tnr), self.test, *self.options)


@dataclass(frozen=True)
class _Drawn(Fit):
    """Drawn labels, with any others."""

    evidence: Evidence
    table: Table
    source_rate: float  # the true rate of the traffic that was drawn from

    def draw(self) -> JudgeDraws:
        return JudgeDraws(*(np.repeat(x, DRAWS // len(x)) for x in self.table.judge))

    def rate(self, observed: Observed, *, is_source: bool = False) -> Estimate:
        if is_source and observed.judged:
            return self._of_draws(self.table.rate, self.source_rate, observed, DRAWN)
        tail, seed, _ = self.options
        found = corrected(observed, self.judge, (self.tpr, self.tnr), None, tail, seed, DRAWN)
        if found.unclipped is None or found.ci_low is None or found.ci_high is None:
            return found
        low, high = self._to_ends(found.ci_low, found.ci_high)
        return replace(found, ci_low=low, ci_high=high)

    def _of_draws(self, rates: Floats, point: float, observed: Observed, method: str) -> Estimate:
        limits = self._to_ends(*percentiles(np.sort(rates), self.options.tail))
        status = judge_status(self.tpr, self.tnr) if self.beats_chance else "weak_judge"
        return Estimate.bounded(point, limits, observed, status, method)

    def _to_ends(self, low: float, high: float) -> tuple[float, float]:
        """A percentile never reaches 0 or 1, yet traffic in which no drawn row failed may be so."""
        tp, fn, tn, fp = self.evidence.by_verdict
        return (
            0.0 if low < _NEAR_END and not tp + fn else low,
            1.0 if high > 1 - _NEAR_END and not tn + fp else high,
        )


@dataclass(frozen=True)
class _DrawnSegment(_Drawn):
    """A segment that has drawn labels."""

    whole: Fit

    def rate(self, observed: Observed, *, is_source: bool = False) -> Estimate:
        """A few labels leave the judge near chance possible, so the draws that fit are kept."""
        if observed.judged == 0:
            return Estimate.missing("no_data", POOLED)
        rates = self.table.rate
        if not is_source:
            if not self.whole.beats_chance and not self.beats_chance:
                return Estimate.missing("uninformative", POOLED)
            tpr, fpr = self.judge
            rates = (draw_rate(observed, Axis.RATE, self.options.seed) - fpr) / (tpr - fpr + 1e-300)
            rates = rates[(rates >= 0) & (rates <= 1)]
            if len(rates) < MISMATCH_SHARE * DRAWS:
                return Estimate.missing("mismatch", POOLED)
        found = self._of_draws(rates, float(np.median(rates)), observed, POOLED)
        return found if self.beats_chance else _if_narrow_enough(found, observed)


@dataclass(frozen=True)
class _PooledSegment(Fit):
    """A segment that has none, whose TPR and FPR are taken as independent."""

    on_pass: Pooled
    on_fail: Pooled
    whole: Fit

    def draw(self) -> JudgeDraws:
        seed = self.options.seed
        return JudgeDraws(
            self.on_pass.distribution.draw(Axis.TPR, seed),
            self.on_fail.distribution.draw(Axis.FPR, seed),
        )

    def rate(self, observed: Observed, *, is_source: bool = False) -> Estimate:
        """The posterior interval, around Rogan-Gladen at the segment's mean TPR and TNR.

        Where the segment's judge may be at chance that ratio is unstable, and the posterior median
        stands in for it. If the judge as a whole may be at chance too, or the interval is nearly
        everything, there is no point estimate.
        """
        tail = self.options.tail
        if observed.judged == 0:
            return Estimate.missing("no_data", POOLED)
        at_chance = chance_below(self.on_pass, self.on_fail)
        beats_chance = at_chance <= tail and self.youden > 0
        if not beats_chance and (at_chance >= 1 - tail or self.whole.youden <= 1e-12):
            return Estimate.missing("uninformative", POOLED)
        limits = posterior_limits(self.on_pass, self.on_fail, observed, tail)
        if limits is None:
            return Estimate.missing("mismatch", POOLED)
        low, median, high = limits
        if beats_chance:
            point = rogan_gladen(observed.passed / observed.judged, self.tpr, self.tnr)
            status = judge_status(self.tpr, self.tnr)
            return Estimate.bounded(point, (low, high), observed, status, POOLED)
        weak = Estimate.bounded(median, (low, high), observed, "weak_judge", POOLED)
        return _if_narrow_enough(weak, observed) if self.whole.beats_chance else _no_point(weak)


def fit_whole(evidence: Evidence, options: IntervalOptions) -> Fit:
    """The judge over all the traffic."""
    if not evidence.has_drawn:
        test = evidence.by_class
        return _ByClass(test.tpr or 0, test.tnr or 0, options, test)
    table = draw_table(evidence, options.seed)
    centre = table.median()
    if not any(evidence.by_class):  # the labels' own shares are unbiased
        (tp, fn, tn, fp), source = evidence.by_verdict, evidence.source
        centre = Table(
            np.asarray(source.passed / source.judged),
            np.asarray(tp / (tp + fp)) if tp + fp else centre.among_passed,
            np.asarray(fn / (fn + tn)) if fn + tn else centre.among_failed,
        )
    judge = centre.judge if 0 < centre.rate < 1 else table.median().judge
    return _Drawn(
        float(judge.tpr), 1 - float(judge.fpr), options, evidence, table, float(centre.rate)
    )


def fit_segments(segments: Sequence[Evidence], whole: Fit) -> Callable[[Evidence], Fit]:
    """For the segments of one breakdown. Each fit is made when asked for, since they are large."""
    if not any(evidence.has_drawn for evidence in segments):
        rates = pool_judges([evidence.by_class for evidence in segments])
        return lambda evidence: _pooled(*rates[evidence.by_class], whole)
    return partial(fit_segment, pool_of(labelled(segments), whole.options.seed), whole)


def fit_segment(pool: Pool, whole: Fit, evidence: Evidence) -> Fit:
    if not evidence.has_drawn:
        return _pooled(*pool.rates(evidence), whole)
    table = pool.table(evidence)
    centre = table.median()
    tpr, fpr = map(float, centre.judge)
    return _DrawnSegment(tpr, 1 - fpr, whole.options, evidence, table, float(centre.rate), whole)


def labelled(segments: Iterable[Evidence]) -> tuple[Evidence, ...]:
    """Those that have any labels, in an order of their own."""
    return tuple(sorted(own for own in segments if own != Evidence()))


def pool_judges(tests: Sequence[Confusion]) -> dict[Confusion, tuple[Pooled, Pooled]]:
    """For each segment's labels, chosen by class, the posteriors of its TPR and FPR."""
    tprs = pool_classes((test.tp, test.fn) for test in tests)
    fprs = pool_classes((test.fp, test.tn) for test in tests)
    return {test: (tprs[test.tp, test.fn], fprs[test.fp, test.tn]) for test in tests}


def _pooled(on_pass: Pooled, on_fail: Pooled, whole: Fit) -> Fit:
    return _PooledSegment(on_pass.mean, 1 - on_fail.mean, whole.options, on_pass, on_fail, whole)


def _if_narrow_enough(weak: Estimate, observed: Observed) -> Estimate:
    f = observed.unjudged_share
    width = ((weak.ci_high or 0) - (weak.ci_low or 0) - f) / (1 - f)
    return weak if width <= _TOO_WIDE else _no_point(weak)


def _no_point(weak: Estimate) -> Estimate:
    return replace(weak, estimate=None, unclipped=None, status="uninformative")
