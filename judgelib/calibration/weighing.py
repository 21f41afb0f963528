"""From labelled items to the counts that the estimator takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from judgelib.calibration.common_texts import Part, TextLabels, common_shares
from judgelib.calibration.mix import evidence_for_mix
from judgelib.stats.common_texts import CommonShares
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Evidence, Label, count_evidence
from judgelib.store.accuracy import Reading
from judgelib.store.calibrations import SourceKey, Trial
from judgelib.store.day_counts import WHOLE_DAY, DayCounts


class Weigher:
    """Counts each label by how it was chosen. `sources` are the days that were drawn from."""

    def __init__(
        self, passing: Sequence[str], sources: Mapping[SourceKey, DayCounts], texts: TextLabels
    ) -> None:
        self._passing, self._texts = set(passing), texts
        self._verdicts = {key: self._apart_from_common(day) for key, day in sources.items()}
        self._common = {key: {t.key for t in day.common_texts} for key, day in sources.items()}

    def counts(self, trial: Trial) -> bool:
        """A common text with a label is no part of the error rates: it counts by itself."""
        if not (trial.drawn and (key := trial.source_key)):
            return bool(trial.judge)
        is_apart = trial.key in self._common.get(key, ()) and self._texts(trial.key) is not None
        return bool(trial.judge and trial.drawn.weight and not is_apart)

    def has_source(self, trial: Trial) -> bool:
        return trial.source_key in self._verdicts

    def evidence(self, trials: Sequence[Trial]) -> Evidence:
        """Of the whole traffic, from the labels that are known."""
        return count_evidence([self._label(t, WHOLE_DAY, False) for t in trials if t.human])

    def readings(self, trials: Sequence[Trial], counted: DayCounts) -> list[Reading]:
        """With the known labels alone and then, if some are not, with those all fails or passes."""
        known = [trial for trial in trials if trial.human]
        ways = [(trials, False), (trials, True)] if len(known) < len(trials) else []
        return [self._reading(*way, counted) for way in [(known, False), *ways]]

    def _reading(self, trials: Sequence[Trial], unknown_pass: bool, counted: DayCounts) -> Reading:
        whole = [self._label(trial, WHOLE_DAY, unknown_pass) for trial in trials]
        labels: dict[str, dict[str | None, list[Label]]] = {}
        for dimension in dict.fromkeys(counts.dimension for counts in counted.counts[1:]):
            labels[dimension] = defaultdict(list)
            for trial in trials:
                segment = trial.segments.get(dimension)
                label = self._label(trial, (dimension, segment or ""), unknown_pass)
                labels[dimension][segment].append(label)
        sources = {label.source for label in whole if label.source}
        own = counted.day, self._apart_from_common(counted, whole_only=True).get(WHOLE_DAY)
        is_source, overall = sources == {own}, count_evidence(whole)
        if not is_source or any(overall.by_class):
            overall = evidence_for_mix(overall, labels, counted.counts)
        segments = [
            (dimension, segment, count_evidence(own))
            for dimension, by_segment in labels.items()
            for segment, own in by_segment.items()
        ]
        return Reading(overall, segments, is_source)

    def _label(self, trial: Trial, part: Part, unknown_pass: bool) -> Label:
        human = trial.human in self._passing if trial.human else unknown_pass
        judge = trial.judge in self._passing
        if not (trial.drawn and (key := trial.source_key)):
            return Label(human, judge, family=trial.family)
        observed = self._verdicts.get(key, {}).get(part)
        return Label(human, judge, trial.drawn.weight, None, observed and (trial.day, observed))

    def _apart_from_common(
        self, day: DayCounts, *, whole_only: bool = False
    ) -> dict[Part, Observed]:
        common = common_shares(day, self._texts) if day.common_texts else {}
        verdicts = {
            c[:2]: common.get(c[:2], CommonShares()).rest(c.observed)
            for c in (day.counts[:1] if whole_only else day.counts)
        }
        return {part: observed for part, observed in verdicts.items() if observed.judged > 1e-6}
