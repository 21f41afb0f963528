"""How many more labels a person must make for a narrower interval.

Each route's labels are added to the evidence as the counts that they are likely to give, and the
estimator itself says how wide the interval then is, on a day that was not labelled. The counts
allow for bad luck, since labels that show exactly the expected errors suffice only half the time.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Literal, NamedTuple

import numpy as np

from judgelib.errors import InputError
from judgelib.stats.allocation import pass_share
from judgelib.stats.counts import Confusion, Observed, check_counts
from judgelib.stats.draws import Floats
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.stats.joint import COARSE, draw_table

USUAL_ACCURACY = 0.87  # TPR and TNR
# What that is worth in labels of each class: beside real ones, and where it is all that there is.
_USUAL_WORTH, _GUESS_WORTH = 5, 50
_LUCK = 0.65  # standard deviations, in each kind of error; both together are seldom exceeded
# Luck may at most double the labels that are likely to do, and add a few: a second round is cheap.
_MOST_MARGIN, _FEW = 2, 30
_CROWDED = 0.7  # of the width. Where the rows alone give more, they are half of its variance
MOST_LABELS, _MOST_IF_CROWDED = 10_000, 2_000
_WEAK = 0.4  # TPR + TNR - 1, below which the judge is more to blame than the rows
_LEAST_CLASS = 0.1  # both classes are needed to tell the judge from chance, whatever the rate
_SIZES: list[int] = [
    *range(10, 200, 5),
    *range(200, 500, 10),
    *range(500, 2000, 50),
    *range(2000, 10_001, 100),
]

Obstacle = Literal["rows", "unjudged", "judge", "labels"]
_Route = Callable[[int, float], Evidence]
"""The evidence after so many new labels, with so many standard deviations more errors."""


@dataclass(frozen=True)
class Advice:
    """The expected width, the shares of its variance, and the labels that reach a wanted width.

    Either route will do: drawn labels, or passes and fails to import. Null is too many.
    """

    width: float
    label_share: float
    row_share: float
    more_pass_labels: int | None
    more_fail_labels: int | None
    more_drawn_labels: int | None
    is_guess: bool  # no label has measured the judge on such traffic
    # Where drawing cannot reach the width: why, and a width that it can reach, if there is one.
    obstacle: Obstacle | None = None
    reachable_width: float | None = None
    reachable_drawn_labels: int | None = None
    share_of: list[str] | None = None  # with no pass rate, widths are of these labels' joint share


class Outlook(NamedTuple):
    """The traffic that advice is for."""

    day: Observed  # the judge's verdicts on a usual day
    source_rows: float  # the judged rows that a draw would choose from
    widening: float = 1.0  # what a sample of the day adds to the width


def advise(
    evidence: Evidence,
    outlook: Outlook,
    *,
    target_width: float,
    test_share: float,
    options: IntervalOptions,
) -> Advice:
    """`test_share` is the share of imported labels that is held out, and so counts."""
    outlook.day.check()
    check_counts(source_rows=outlook.source_rows)
    if not target_width > 0:
        raise InputError(f"target_width must be above zero, not {target_width!r}.")
    if not (outlook.day.judged and outlook.source_rows):
        return Advice(1.0, 0.0, 1.0, None, None, None, evidence == Evidence(), "rows")
    # Drawn labels replace those that the traffic contradicts. Imported ones would only join them.
    is_mismatch = fit_whole(evidence, options).rate(outlook.day).status == "mismatch"
    evidence = Evidence() if is_mismatch else evidence
    forecast = _Forecast(evidence, outlook, test_share, options)
    width, least = forecast.width(evidence), forecast.least_width()
    row_share = min(least / width, 1.0) ** 2
    is_crowded = least > _CROWDED * target_width
    most = _MOST_IF_CROWDED if is_crowded else MOST_LABELS
    most_drawn = min(most, outlook.source_rows)
    drawn = forecast.labels_for(target_width, forecast.with_drawn, most_drawn)
    imported = forecast.labels_for(target_width, forecast.with_imported, 0 if is_mismatch else most)
    passes, fails = (None, None) if imported is None else forecast.split(imported)
    advice = Advice(width, 1 - row_share, row_share, passes, fails, drawn, forecast.is_guess)
    if drawn is not None:
        return advice

    obstacle: Obstacle = "rows" if is_crowded or most_drawn < most else "labels"
    if outlook.day.unjudged_share > _CROWDED * target_width / 2:
        obstacle = "unjudged"
    elif forecast.youden < _WEAK or outlook.day.passed in (0, outlook.day.judged):
        obstacle = "judge"
    reachable, size = forecast.within_reach(most_drawn)
    return replace(
        advice, obstacle=obstacle, reachable_width=reachable, reachable_drawn_labels=size
    )


def after_drawing(evidence: Evidence, outlook: Outlook, size: float, seed: int) -> Evidence:
    """With the counts that so many more drawn labels are likely to give."""
    return _Forecast(evidence, outlook, 1.0, IntervalOptions(seed=seed)).with_drawn(size, 0)


class _Forecast:
    """What new labels would show, by the posterior of the judge."""

    def __init__(
        self, evidence: Evidence, outlook: Outlook, test_share: float, options: IntervalOptions
    ) -> None:
        self._evidence, self._outlook, self._options = evidence, outlook, options
        self._test_share, day = test_share, outlook.day
        self._raw = day.passed / day.judged
        source = evidence.source if evidence.has_drawn else Observed(day.passed, day.judged)
        self.is_guess = evidence == Evidence()
        worth = _GUESS_WORTH if self.is_guess else _USUAL_WORTH
        # A judge that seldom gives a verdict cannot often give it wrongly.
        fnr, fpr = (min(1 - USUAL_ACCURACY, 0.75 * share) for share in (1 - self._raw, self._raw))
        usual = Confusion(*(worth * share for share in (1 - fnr, fnr, 1 - fpr, fpr)))
        belief = Evidence(Confusion.total(evidence.by_class, usual), evidence.by_verdict, source)
        self._tprs, self._fprs = draw_table(belief, options.seed, COARSE).judge
        self._tpr, self._fpr = float(self._tprs.mean()), float(self._fprs.mean())
        youdens = np.maximum(self._tprs - self._fprs, 0.01)
        self._rates = np.clip((self._raw - self._fprs) / youdens, 0.001, 0.999)
        self.youden = self._tpr - self._fpr

    def width(self, evidence: Evidence, day: Observed | None = None) -> float:
        found = fit_whole(evidence, self._options).rate(day or self._outlook.day)
        if found.ci_low is None or found.ci_high is None:
            return 1.0
        return min((found.ci_high - found.ci_low) * self._outlook.widening, 1.0)

    def least_width(self) -> float:
        """With the judge's error rates known."""
        cells = self._tpr, 1 - self._tpr, 1 - self._fpr, self._fpr
        known, day = Evidence(Confusion(*(1e7 * share for share in cells))), self._outlook.day
        raw = self._fpr + float(self._rates.mean()) * self.youden  # which such a judge can give
        return self.width(known, day._replace(passed=raw * day.judged))

    def labels_for(self, width: float, route: _Route, most: float) -> int | None:
        """None if even `most` are unlikely to do."""

        def fewest(sizes: list[int], *lucks: float) -> int:
            def is_enough(size: int) -> bool:
                return all(self.width(route(size, luck)) <= width for luck in lucks)

            return bisect_left(sizes, True, key=is_enough)

        if self.width(self._evidence) <= width:
            return 0
        sizes = [size for size in _SIZES if size <= most]
        if not (sizes := sizes[fewest(sizes, 0) :]):
            return None
        sizes = [size for size in sizes if size <= _MOST_MARGIN * sizes[0] + _FEW]
        # Near 0 or 1 it is fewer errors that widen the interval, by moving it off the end.
        return sizes[fewest(sizes[:-1], _LUCK, -_LUCK)]

    def within_reach(self, most: float) -> tuple[float | None, int | None]:
        """A little more than the width from the most drawn labels, which takes far fewer."""
        width = ceil(1200 * self.width(self.with_drawn(most, 0))) / 1000
        if width >= 0.9 * (now := self.width(self._evidence)):
            return (now, 0) if now < 1 else (None, None)
        size = self.labels_for(width, self.with_drawn, most)
        return (None, None) if size is None else (width, size)

    def with_drawn(self, size: float, luck: float) -> Evidence:
        judge = None if self.is_guess else (self._tpr, 1 - self._fpr)
        rows = self._outlook.source_rows  # a rare verdict runs out
        passes = min(size * pass_share(self._raw, judge), rows * self._raw)
        passes = max(passes, size - rows * (1 - self._raw))
        caught, let_by = self._rates * self._tprs, (1 - self._rates) * self._fprs
        missed, stopped = self._rates - caught, 1 - self._rates - let_by
        fp = _errors(let_by / (let_by + caught), passes, luck)
        fn = _errors(missed / (missed + stopped), size - passes, luck)
        new = Confusion(passes - fp, fn, size - passes - fn, fp)
        by_class, by_verdict, _ = self._evidence
        return Evidence(by_class, Confusion.total(by_verdict, new), self._source(size))

    def with_imported(self, size: int, luck: float) -> Evidence:
        passes, fails = (self._test_share * made for made in self.split(size))
        fn, fp = _errors(1 - self._tprs, passes, luck), _errors(self._fprs, fails, luck)
        new = Confusion(passes - fn, fn, fails - fp, fp)
        return self._evidence._replace(by_class=Confusion.total(self._evidence.by_class, new))

    def split(self, size: int) -> tuple[int, int]:
        """Towards passes / fails = θ √(TPR (1 - TPR)) / ((1 - θ) √(TNR (1 - TNR))) in test."""
        rate, tpr, fpr = float(self._rates.mean()), self._tpr, self._fpr
        for_pass, for_fail = rate * sqrt(tpr * (1 - tpr)), (1 - rate) * sqrt(fpr * (1 - fpr))
        share = min(max(for_pass / (for_pass + for_fail), _LEAST_CLASS), 1 - _LEAST_CLASS)
        tp, fn, tn, fp = (count / self._test_share for count in self._evidence.by_class)
        passes = min(max(round((tp + fn + tn + fp + size) * share - tp - fn), 0), size)
        return passes, size - passes

    def _source(self, size: float) -> Observed:
        """The new draw may be from the same days as the last, so their rows do not add up."""
        (_, by_verdict, old), rows = self._evidence, self._outlook.source_rows
        new = size / (size + sum(by_verdict))
        if not old.judged:
            return Observed(self._raw * rows, rows)
        rows = 1 / (new / rows + (1 - new) / old.judged)
        return Observed((new * self._raw + (1 - new) * old.passed / old.judged) * rows, rows)


def _errors(chances: Floats, labels: float, luck: float) -> float:
    """Among so many labels, `luck` standard deviations above the mean, given draws of the chance.

    As an angle, arcsin √x, a share of n labels has the variance 1 / 4n whatever the chance.
    """
    angles = np.arcsin(np.sqrt(chances))
    angle = angles.mean() + luck * sqrt(angles.var() + 1 / (4 * labels + 1))
    return labels * float(np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)
