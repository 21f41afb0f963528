"""A calibration as each day sees it. It reads nothing, so simulations use it as runs do."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from statistics import fmean
from typing import NamedTuple

from judgelib.calibration.class_weighing import ClassWeigher
from judgelib.calibration.cuts import days_of, known
from judgelib.calibration.misfits import Choice, Chooser
from judgelib.calibration.text_labels import TextLabels, TextVotes, common_classes, pooled_shares
from judgelib.calibration.weighing import Sources, Weigher
from judgelib.calibration.window import near
from judgelib.config.model import Statistics
from judgelib.stats.common_classes import CommonClasses
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence
from judgelib.stats.misfit import fit_p_value
from judgelib.store.accuracy import Accuracy, LabelsUsed
from judgelib.store.calibrations import Calibration, Trial
from judgelib.store.day_counts import DayCounts


class Span(NamedTuple):
    """Several days that are taken as one."""

    first: date
    last: date
    draws: Collection[int]  # those from these days, and from no others


class _Chosen(NamedTuple):
    choice: Choice
    is_stale: bool
    common: list[Trial]  # of common texts, which count by themselves


class Calibrator:
    """Chooses the labels that count for a day, and counts them."""

    def __init__(
        self,
        calibration: Calibration,
        statistics: Statistics,
        sources: Sources,
        texts: TextLabels,
        span: Span | None = None,
        votes: TextVotes = lambda _: (),
    ) -> None:
        self._span, self._votes = span, votes
        self._calibration, self._statistics, self._texts = calibration, statistics, texts
        self._weigher = Weigher(calibration.passing, sources, texts)
        if classes := calibration.classes:
            self._weigher = ClassWeigher(calibration.passing, sources, texts, classes, votes)
        self._chooser = Chooser(self._test, self._raw_rate)
        self._choices: dict[tuple[date, float | None], _Chosen] = {}

    @property
    def last_day(self) -> date:
        return self._calibration.last_day

    @property
    def last_drawn_day(self) -> date | None:
        return max((t.day for t in self._calibration.trials if t.drawn and t.day), default=None)

    def choice(self, day: date | DayCounts) -> Choice:
        return self._choose(day).choice

    def evidence(self, day: date) -> Evidence:
        """For the whole traffic, in the labels' own mix."""
        return self._weigher.evidence(self.choice(day).trials)

    def used(self, day: date | DayCounts) -> LabelsUsed:
        choice, is_stale, common = self._choose(day)
        drawn, days = choice.drawn, days_of([*choice.trials, *common])
        asked = [t for t in (*drawn, *common) if t.drawn and not t.drawn.is_repeat]
        changes = (m.by for m in choice.misfits if m.after and m.after < choice.day)
        return LabelsUsed(
            drawn=known(asked),
            imported=len(choice.imported),
            unknown=len(asked) - known(asked),
            without_source=sum(not self._weigher.has_source(trial) for trial in drawn),
            not_random=sum(map(self._weigher.is_not_random, drawn)),
            first_day=min(days, default=None),
            last_day=max(days, default=None),
            is_stale=is_stale,
            is_doubted=bool(choice.others),
            fit=choice.p_value,
            judge_since=max(changes, default=None),
        )

    def accuracy(self, counted: DayCounts, models: Sequence[str]) -> Accuracy:
        calibration, choice = self._calibration, self.choice(counted)
        imported, weigher = choice.imported, self._weigher
        choices = choice.trials, *choice.others
        by_segment: defaultdict[tuple[str, str | None], list[Trial]] = defaultdict(list)
        for dimension in counted.dimensions:
            for trial in imported:
                by_segment[dimension, trial.segments.get(dimension)].append(trial)
        by_class = []
        if isinstance(weigher, ClassWeigher) and weigher.fits(counted):
            by_class = [
                own for trials in choices for own in weigher.class_readings(trials, counted)
            ]
        return Accuracy(
            calibration.id,
            list(models),
            calibration.count(imported),
            [(*part, calibration.count(own)) for part, own in by_segment.items()],
            [reading for trials in choices for reading in weigher.readings(trials, counted)],
            self.used(counted),
            by_class,
        )

    def drawn_counts(self, day: DayCounts) -> Confusion | None:
        counts = self._calibration.count(self.choice(day).drawn)
        return counts if any(counts) else None

    def common_shares(
        self, periods: Mapping[str, Sequence[DayCounts]]
    ) -> list[tuple[str, str, str, CommonShares]]:
        """By the name of each period, and by dimension and segment."""
        return [
            (name, *part, shares)
            for name, days in periods.items()
            for part, shares in pooled_shares(days, self._texts).items()
        ]

    def common_classes(
        self, periods: Mapping[str, Sequence[DayCounts]]
    ) -> list[tuple[str, str, str, CommonClasses]]:
        """The same by label."""
        return [
            (name, *part, shares)
            for name, days in periods.items()
            for part, shares in common_classes(days, self._votes).items()
        ]

    def _choose(self, when: date | DayCounts) -> _Chosen:
        """A day's counts help to place it, where it lies between two judges."""
        day, raw_rate = (
            (when, None) if isinstance(when, date) else (when.day, when.counts[0].observed.rate)
        )
        if (day, raw_rate) not in self._choices:
            trials, is_stale = self._near(day)
            usual = self._weigher.for_error_rates(trials)
            counted = set(map(id, usual))
            common = [trial for trial in trials if trial.judge and id(trial) not in counted]
            choice = self._chooser.choose(usual, day, raw_rate, self._span and self._span.draws)
            for end in self._span[:2] if self._span and choice.misfits else ():
                # The judge changed, perhaps within the span. The interval holds both of its sides.
                other = self._chooser.choose(usual, end, None, ())
                choice.others += [t for t in (other.trials, *other.others) if t != choice.trials]
            self._choices[day, raw_rate] = _Chosen(choice, is_stale, common)
        return self._choices[day, raw_rate]

    def _near(self, day: date) -> tuple[list[Trial], bool]:
        """For a span, those near any of its days. It is stale if either end is, or its middle."""
        calibration, days = self._calibration, self._statistics.label_days
        if not self._span:
            return near(calibration, day, days)
        first, last, _ = self._span
        is_stale = any(near(calibration, own, days)[1] for own in (first, day, last))
        return near(calibration, day, days + max(day - first, last - day).days)[0], is_stale

    def _raw_rate(self, trials: Sequence[Trial]) -> float | None:
        return self._weigher.evidence(trials).source.rate

    def _test(self, newer: Sequence[Trial], older: Sequence[Trial]) -> float:
        left_out = self._calibration.not_applicable
        known, earlier = (
            [t for t in own if t.human and t.applies(left_out)] for own in (newer, older)
        )
        if left_out and not (known and earlier):
            return 1.0
        passes = [t.human in self._calibration.passing for t in known]
        rate = fmean(passes, [t.drawn.weight if t.drawn else 1 for t in known])
        count = self._weigher.evidence
        return fit_p_value(count(newer), count(older), rate, self._statistics.seed)
