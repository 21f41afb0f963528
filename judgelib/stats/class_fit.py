"""A judge with several labels in one part of the traffic. Shares, means and changes follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np
from scipy.special import chdtrc

from judgelib.errors import InputError
from judgelib.stats.change import Change
from judgelib.stats.class_draws import Shares, Stream, draw_both, draw_verdicts, normalised
from judgelib.stats.class_evidence import ClassEvidence, ClassObserved
from judgelib.stats.class_intervals import Inferred, differences, possible_point
from judgelib.stats.class_judge import ClassJudge, count_rows, draw_whole, likely_confusion
from judgelib.stats.class_measures import Measure
from judgelib.stats.class_pooling import ClassPool
from judgelib.stats.class_shift import BETWEEN_DAYS, Anchor, shifted
from judgelib.stats.draws import Floats
from judgelib.stats.fit import DRAWN, POOLED, IntervalOptions
from judgelib.stats.rate import MISMATCH_SHARE, Estimate, judge_status, tidy

MOST_LABELS = 20  # time and memory grow with its square
_TOO_WIDE = 0.9  # of a measure's range, for the middle of an interval to mean anything

Pairs = Sequence[Sequence[float]]
"""Effective counts of pairs of rows, by the first one's verdict and then the second's."""


@dataclass(frozen=True)
class ClassFit:
    """The posterior of the judge's confusion, and of the true shares where labels were drawn."""

    judge: Callable[[int], ClassJudge]  # for each side of a difference
    ordered: tuple[float | None, ...]
    options: IntervalOptions
    method: str
    beats_chance: bool

    @property
    def confusion(self) -> Floats:
        """P(judge's label | human's), with a row for each of the human's."""
        return np.array(self.judge(0).confusion.draws[0])

    def estimates(
        self, observed: ClassObserved, measures: Sequence[Measure], *, is_source: bool = False
    ) -> list[Estimate]:
        """`is_source` says that these rows are among those that the labels were drawn from."""
        found = self._infer(observed, is_source)
        if isinstance(found, str):
            return [self._missing(found, measure) for measure in measures]
        return [self._estimate(measure, found) for measure in measures]

    def changes(
        self,
        before: ClassObserved,
        after: ClassObserved,
        measures: Sequence[Measure],
        pairs: Pairs | None = None,
    ) -> list[Change]:
        """After less before, under one judge, so that most of the labels' error cancels."""
        a, b = self._infer(before, False), self._infer(after, False)
        if isinstance(a, str) or isinstance(b, str):
            return [Change()] * len(measures)
        first, second = draw_both(before, after, pairs, self.options.seed)
        # What the labels missed is the same in both periods.
        start = Shares(a.shares.draws, a.shares.unseen[:0])
        random = Stream.SHIFT.random(self.options.seed, side=1)
        end = shifted(
            Anchor(start, first.draws, BETWEEN_DAYS), self.judge(0).confusion, second, random
        )
        return differences(a._replace(shares=start), b._replace(shares=end), measures, self.options)

    def _shares(self, verdicts: Shares, of_source: float, side: int = 0) -> Shares:
        random = Stream.SHIFT.random(self.options.seed, side)
        return self.judge(side).shares(verdicts, of_source, random)

    def _infer(self, observed: ClassObserved, is_source: bool) -> Inferred | str:
        """The true shares, or the status that says why there are none."""
        if not observed.size:
            return "no_data"
        is_source = is_source and self.judge(0).anchor is not None
        if not (self.beats_chance or (is_source and self.judge(0).humans is not None)):
            return "uninformative"
        verdicts = draw_verdicts(observed.judged, Stream.VERDICTS.random(self.options.seed))
        shares = self._shares(verdicts, is_source * observed.size)
        if not (is_source or _is_possible(shares, verdicts, self.judge(0))):
            return "mismatch"
        return Inferred(shares, possible_point(shares), observed.unjudged_share)

    def _estimate(self, measure: Measure, inferred: Inferred) -> Estimate:
        reading = inferred.read(measure)
        if reading is None:
            return self._missing("no_data", measure)
        low, high = reading.limits(*self.options[:2])
        value, (least, most) = tidy(reading.point), measure.ends
        unclipped = tidy(np.nan_to_num(reading.draws[0], nan=value))
        limits = tidy(reading.at_worst(low, 0)), tidy(reading.at_worst(high, 1))
        if high - low > _TOO_WIDE * (most - least):
            return Estimate(None, *limits, "uninformative", self.method, None)
        return Estimate(
            value, *limits, self._status(measure, inferred.point), self.method, unclipped
        )

    def _status(self, measure: Measure, shares: Floats) -> str:
        """By TPR and TNR, taking the labels in the upper half of the measure's range as passes."""
        counts = np.array(measure.denominator) > 0
        passes = counts & (np.array(measure.numerator) > sum(measure.ends) / 2)
        rates = (
            float(normalised((shares + 1e-9) * own) @ self.confusion @ own)
            for own in (passes, counts & ~passes)
        )
        return judge_status(*rates) if self.beats_chance else "weak_judge"

    def _missing(self, status: str, measure: Measure) -> Estimate:
        low, high = measure.ends if status == "uninformative" else (None, None)
        return Estimate(None, low, high, status, self.method, None)


def fit_classes(
    evidence: ClassEvidence, options: IntervalOptions, ordered: Sequence[float | None]
) -> ClassFit:
    """The judge over all the traffic.

    `ordered` has an entry for each label: its value on the scale, or None if it has no place there.
    Raises InputError for more than `MOST_LABELS` of them.
    """
    if len(ordered) > MOST_LABELS:
        raise InputError(
            f"Shares can be corrected for at most {MOST_LABELS} labels, not {len(ordered)}. "
            "Merge the rare ones."
        )
    scale = tuple(ordered)
    return ClassFit(
        lambda _: _draw_whole(evidence, scale, options.seed),
        scale,
        options,
        DRAWN if evidence.has_drawn else "bootstrap",
        _beats_chance(count_rows(evidence, len(scale)), options.tail),
    )


def fit_class_segments(
    segments: Sequence[ClassEvidence], whole: ClassFit
) -> Callable[[ClassEvidence], ClassFit]:
    """For the segments of one breakdown. Each fit is made when asked for, since they are large."""
    pool = ClassPool(segments, whole.judge(0), whole.ordered, whole.options.seed)
    return lambda own: replace(whole, judge=cache(partial(pool.judge, own)), method=POOLED)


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
    """B less A, for two segments of one breakdown, which the judge need not treat alike."""
    a, b = fit_a._infer(observed_a, is_source), fit_b._infer(observed_b, is_source)
    if isinstance(a, str) or isinstance(b, str):
        return [Change()] * len(measures)
    # The points stay those of `estimates`, and only the draws are made again, side by side.
    first, second = draw_both(observed_a, observed_b, pairs, fit_a.options.seed)
    a = a._replace(shares=fit_a._shares(first, is_source * observed_a.size))
    b = b._replace(shares=fit_b._shares(second, is_source * observed_b.size, side=1))
    return differences(a, b, measures, fit_a.options)


@lru_cache(maxsize=8)  # One set of labels serves many days.
def _draw_whole(evidence: ClassEvidence, scale: tuple[float | None, ...], seed: int) -> ClassJudge:
    return draw_whole(evidence, likely_confusion(scale), Stream.JUDGE.random(seed))


def _beats_chance(rows: Floats, tail: float) -> bool:
    """By Pearson's test of whether the verdicts depend on the human's label at all."""
    rows = rows[rows.any(axis=1)][:, rows.any(axis=0)]
    if min(rows.shape) < 2:
        return False
    expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / rows.sum()
    freedom = (len(rows) - 1) * (len(rows.T) - 1)
    return bool(chdtrc(freedom, ((rows - expected) ** 2 / expected).sum()) < tail)


def _is_possible(shares: Shares, verdicts: Shares, judge: ClassJudge) -> bool:
    """Whether no share need be negative, and no verdict is commoner than any class makes it."""
    room = shares.draws + 2 * shares.unseen.max(axis=0)
    most = judge.confusion.draws.max(axis=1) + 1 / (judge.confusion.sizes.max() + 1)
    fits = np.hstack([room >= 0, verdicts.draws <= most])
    return bool(fits.mean(axis=0).min() >= MISMATCH_SHARE)
