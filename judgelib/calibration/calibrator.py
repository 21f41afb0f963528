"""A calibration as each day sees it. It reads nothing, so simulations use it as runs do."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from statistics import fmean

from judgelib.calibration.common_texts import TextLabels, pooled_shares
from judgelib.calibration.misfits import Choice, Chooser
from judgelib.calibration.weighing import Weigher
from judgelib.calibration.window import near
from judgelib.config.model import Statistics
from judgelib.stats.common_texts import CommonShares
from judgelib.stats.counts import Confusion
from judgelib.stats.evidence import Evidence
from judgelib.stats.misfit import fit_p_value
from judgelib.store.accuracy import Accuracy, LabelsUsed
from judgelib.store.calibrations import Calibration, SourceKey, Trial
from judgelib.store.day_counts import DayCounts


class Calibrator:
    """Chooses the labels that count for a day, and counts them."""

    def __init__(
        self,
        calibration: Calibration,
        statistics: Statistics,
        sources: Mapping[SourceKey, DayCounts],
        texts: TextLabels,
    ) -> None:
        self._calibration, self._statistics, self._texts = calibration, statistics, texts
        self._weigher = Weigher(calibration.passing, sources, texts)
        self._trials = list(filter(self._weigher.counts, calibration.trials))
        self._chooser = Chooser(self._test, self._raw_rate)
        self._choices: dict[tuple[date, float | None], tuple[Choice, bool]] = {}

    @property
    def last_day(self) -> date:
        """Of the newest labelled row."""
        return max(filter(None, (t.day or t.labelled_on for t in self._trials)), default=date.min)

    def choice(self, day: date | DayCounts) -> Choice:
        return self._choose(day)[0]

    def evidence(self, day: date) -> Evidence:
        """For the whole traffic, in the labels' own mix."""
        return self._weigher.evidence(self.choice(day).trials)

    def used(self, day: date | DayCounts) -> LabelsUsed:
        choice, is_stale = self._choose(day)
        drawn = [trial for trial in choice.trials if trial.drawn]
        days = [trial.day for trial in choice.trials if trial.day]
        return LabelsUsed(
            drawn=sum(1 for trial in drawn if trial.human),
            imported=len(choice.trials) - len(drawn),
            unknown=sum(1 for trial in drawn if not trial.human),
            without_source=sum(not self._weigher.has_source(trial) for trial in drawn),
            first_day=min(days, default=None),
            last_day=max(days, default=None),
            is_stale=is_stale,
            is_doubted=bool(choice.others),
            fit=choice.p_value,
        )

    def accuracy(self, counted: DayCounts, models: Sequence[str]) -> Accuracy:
        calibration, choice = self._calibration, self.choice(counted)
        imported = [trial for trial in choice.trials if not trial.drawn]
        by_segment: defaultdict[tuple[str, str | None], list[Trial]] = defaultdict(list)
        for dimension in dict.fromkeys(counts.dimension for counts in counted.counts[1:]):
            for trial in imported:
                by_segment[dimension, trial.segments.get(dimension)].append(trial)
        return Accuracy(
            calibration.id,
            list(models),
            calibration.count(imported),
            [(*part, calibration.count(own)) for part, own in by_segment.items()],
            [
                reading
                for trials in (choice.trials, *choice.others)
                for reading in self._weigher.readings(trials, counted)
            ],
            self.used(counted),
        )

    def drawn_counts(self, day: DayCounts) -> Confusion | None:
        counts = self._calibration.count(trial for trial in self.choice(day).trials if trial.drawn)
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

    def _choose(self, when: date | DayCounts) -> tuple[Choice, bool]:
        """A day's counts help to place it, where it lies between two judges."""
        day, raw_rate = (
            (when, None) if isinstance(when, date) else (when.day, when.counts[0].observed.rate)
        )
        if (day, raw_rate) not in self._choices:
            days, passing = self._statistics.label_days, self._calibration.passing
            trials, is_stale = near(self._trials, day, days, passing)
            self._choices[day, raw_rate] = self._chooser.choose(trials, day, raw_rate), is_stale
        return self._choices[day, raw_rate]

    def _raw_rate(self, trials: Sequence[Trial]) -> float | None:
        return self._weigher.evidence(trials).source.rate

    def _test(self, newer: Sequence[Trial], older: Sequence[Trial]) -> float:
        known = [t for t in newer if t.human]
        passes = [t.human in self._calibration.passing for t in known]
        rate = fmean(passes, [t.drawn.weight if t.drawn else 1 for t in known])
        count = self._weigher.evidence
        return fit_p_value(count(newer), count(older), rate, self._statistics.seed)
