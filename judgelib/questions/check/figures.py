"""A check's figures, as a pure function of counts, so that they can be asked of larger ones too."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple, Self

from judgelib import gate
from judgelib.metrics.classes import class_figures
from judgelib.metrics.estimate import compute_rows
from judgelib.questions.check.change import Pairs, raw_change, true_change
from judgelib.questions.check.growing import grown_basis
from judgelib.questions.check.results import CheckFigure
from judgelib.stats.class_evidence import as_table
from judgelib.stats.class_measures import Measure
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.metrics import Basis

SOUND = "ok", "weak_judge"  # the gate marks neither: a weak judge only has a wide interval


class Figures(NamedTuple):
    """The last two are None without a baseline."""

    candidate: CheckFigure
    baseline: CheckFigure | None = None
    change: CheckFigure | None = None


@dataclass(frozen=True)
class Inputs:
    """All that the figures are a function of."""

    candidate: Basis
    baseline: Basis | None = None
    pairs: Pairs | None = None

    def figures(self) -> Figures:
        after = _figure(self.candidate)
        if after.status in SOUND and gate.is_partial(self._dodged(), 1):
            after = replace(after, status="fewer_applicable")
        if not (self.baseline and self.pairs):
            return Figures(after)
        before = _figure(self.baseline)
        return Figures(after, before, self._change(self.pairs, before, after))

    def is_beneath_any(self) -> bool:
        """For a rate that is a `mismatch`: whether it is too low to explain, and not too high."""
        basis, rate = self.candidate, self.candidate.counted.counts[0].observed.rate
        if not (basis.test and basis.counted.passing and gate.is_sound(basis)) or rate is None:
            return False
        return rate < 1 - fit_whole(basis.test.readings[0].overall, IntervalOptions()).tnr

    def grown(self, rows: float, labels: float) -> Self:
        """With so many times the rows and the labels, in the same proportions."""
        pairs = self.pairs and self.pairs._replace(
            cells={cell: rows * count for cell, count in self.pairs.cells.items()}
        )
        baseline = self.baseline and grown_basis(self.baseline, rows, labels)
        return type(self)(grown_basis(self.candidate, rows, labels), baseline, pairs)

    def _dodged(self) -> float:
        """An answer that dodges its question may leave the denominator, as a missing row would.

        With no baseline of the same rows, it is the share beyond the labelled traffic's and noise.
        """
        counted, test = self.candidate.counted, self.candidate.test
        if self.pairs and not gate.is_partial(self.pairs.unpaired, 1):
            return self.pairs.dodged(counted.not_applicable)
        classes, own = counted.classes, counted.counts[0].classes
        if not (classes and classes.not_applicable and own and test):
            return 0
        evidence, k = test.class_readings[0].overall, len(classes.labels)
        share = Measure.share([classes.labels.index(x) for x in classes.not_applicable], k)
        usual = float(share.of(evidence.source or as_table(evidence.by_class, k).sum(axis=0)))
        noise = 2 * sqrt(usual * (1 - usual) / own.observed.size)
        return float(share.of(own.observed.judged)) - usual - noise

    def _change(self, pairs: Pairs, before: CheckFigure, after: CheckFigure) -> CheckFigure:
        """What speaks against either file's figure speaks against it."""
        basis, raw = self.candidate, raw_change(pairs, self.candidate.counted)
        status = next((f.status for f in (after, before) if f.status not in SOUND), after.status)
        if raw is None or gate.status_without_estimate(basis):
            return CheckFigure(None, None, None, "no_data" if status in SOUND else status, raw)
        found = true_change(pairs, basis)
        if found.estimate is None and status in SOUND:
            status = "uninformative"
        if gate.is_partial(pairs.unpaired, 1) and status in SOUND:
            status = "unpaired"
        return CheckFigure(**vars(found), status=status, raw=raw)


def not_applicable_share(basis: Basis) -> CheckFigure | None:
    if not basis.counted.not_applicable:
        return None
    share = class_figures(basis)[WHOLE_DAY].not_applicable
    return CheckFigure(**vars(share)) if share else None


def _figure(basis: Basis) -> CheckFigure:
    if not basis.counted.passing:
        mean = class_figures(basis)[WHOLE_DAY].mean
        assert mean
        return CheckFigure(**vars(mean))
    row = compute_rows(basis)[0]
    limits = row.get("ci_low"), row.get("ci_high")
    return CheckFigure(row.get("estimate"), *limits, row["status"], row["raw_rate"])
