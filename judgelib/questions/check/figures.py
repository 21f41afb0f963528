"""A check's figures, as a pure function of counts, so that they can be asked of larger ones too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from judgelib import gate
from judgelib.metrics.estimate import compute_rows
from judgelib.questions.check.results import CheckFigure
from judgelib.stats.change import Change
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Confusion, Observed, tail_of
from judgelib.stats.fit import Fit, IntervalOptions, fit_whole
from judgelib.stats.paired import change_of_pairs
from judgelib.stats.rate import clip, tidy
from judgelib.store.metrics import Basis

SOUND = "ok", "weak_judge"  # the gate marks neither: a weak judge only has a wide interval


class Pairs(NamedTuple):
    """What became of the baseline's rows."""

    table: Mapping[tuple[str, str], float]  # effective counts, by the label before and after
    judged: float = 1.0  # the share that have both
    unknown: float = 0.0  # that lack one, and whose text has changed
    lost: CommonShares = CommonShares()  # what common texts have lost of the judged pairs
    gained: CommonShares = CommonShares()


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
        if not (self.baseline and self.pairs):
            return Figures(after)
        before = _figure(self.baseline)
        return Figures(after, before, self._change(self.pairs, before, after))

    def is_beneath_any(self) -> bool:
        """For a rate that is a `mismatch`: whether it is too low to explain, and not too high."""
        basis, rate = self.candidate, self.candidate.counted.counts[0].observed.rate
        if not (basis.test and gate.is_sound(basis)) or rate is None:
            return False
        return rate < 1 - fit_whole(basis.test.readings[0].overall, IntervalOptions()).tnr

    def grown(self, rows: float, labels: float) -> Self:
        """With so many times the rows and the labels, in the same proportions."""
        pairs = self.pairs and self.pairs._replace(
            table={cell: rows * count for cell, count in self.pairs.table.items()}
        )
        baseline = self.baseline and _grown(self.baseline, rows, labels)
        return type(self)(_grown(self.candidate, rows, labels), baseline, pairs)

    def _change(self, pairs: Pairs, before: CheckFigure, after: CheckFigure) -> CheckFigure:
        """The first reading gives it, and the others widen it. A mark on either file is its own."""
        basis, passing = self.candidate, self.candidate.counted.passing
        status = next((f.status for f in (after, before) if f.status not in SOUND), after.status)
        size = sum(pairs.table.values())
        moves = [(a in passing, b in passing, n) for (a, b), n in pairs.table.items()]
        raw = tidy(sum((b - a) * n for a, b, n in moves) / size) if size else None
        if basis.test is None or raw is None or gate.status_without_estimate(basis):
            return CheckFigure(None, None, None, "no_data" if status in SOUND else status, raw)
        options = IntervalOptions(tail_of(basis.confidence), basis.seed, basis.method)
        fits = (fit_whole(reading.overall, options) for reading in basis.test.readings)
        changes = [_of_rates(moves, pairs, fit) for fit in fits]
        if (point := changes[0].estimate) is None:
            return CheckFigure(None, None, None, "uninformative", raw)
        low = min(-1 if own.ci_low is None else own.ci_low for own in changes)
        high = max(1 if own.ci_high is None else own.ci_high for own in changes)
        # A pair that lacks a verdict may have gone either way, unless its text is the same.
        point *= pairs.judged / (1 - pairs.unknown)
        low = min(pairs.judged * max(low, -1) - pairs.unknown, point)
        high = max(pairs.judged * min(high, 1) + pairs.unknown, point)
        point, low, high = (tidy(clip(value, -1)) for value in (point, low, high))
        return CheckFigure(point, low, high, status, raw)


def _figure(basis: Basis) -> CheckFigure:
    row = compute_rows(basis)[0]
    limits = row.get("ci_low"), row.get("ci_high")
    return CheckFigure(row.get("estimate"), *limits, row["status"], row["raw_rate"])


def _of_rates(moves: list[tuple[bool, bool, float]], pairs: Pairs, fit: Fit) -> Change:
    """A common text counts by its label. One without widens the interval by what it has moved."""
    size = sum(n for *_, n in moves)
    broke, fixed = sum(n for a, b, n in moves if a > b), sum(n for a, b, n in moves if a < b)
    found = change_of_pairs(broke, fixed, size, fit)
    if found.estimate is None or found.ci_low is None or found.ci_high is None:
        return found
    lost, gained = pairs.lost, pairs.gained
    before, after = (Observed(sum(m[2] for m in moves if m[side]), size) for side in (0, 1))
    shift = gained.as_usual(after, fit).passed - after.passed
    shift -= lost.as_usual(before, fit).passed - before.passed
    shift /= size * fit.youden
    below = (gained.unlabelled_passed + lost.unlabelled_failed) / fit.youden
    above = (gained.unlabelled_failed + lost.unlabelled_passed) / fit.youden
    return Change(
        found.estimate + shift, found.ci_low + shift - below, found.ci_high + shift + above
    )


def _grown(basis: Basis, rows: float, labels: float) -> Basis:
    def times(cells: Confusion) -> Confusion:
        return Confusion(*(labels * count for count in cells))

    whole, test = basis.counted.counts[0], basis.test
    whole = whole._replace(**{name: rows * n for name, n in whole.observed._asdict().items()})
    if test:
        readings = [
            replace(
                own, overall=e._replace(by_class=times(e.by_class), by_verdict=times(e.by_verdict))
            )
            for own in test.readings
            for e in [own.overall]
        ]
        test = replace(test, readings=readings)
    return replace(basis, counted=replace(basis.counted, counts=[whole]), test=test)
