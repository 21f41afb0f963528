"""From labelled items to the counts that the estimator takes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from judgelib.calibration.aimed_draws import AimedDraws
from judgelib.calibration.reweighting import evidence_for_mix
from judgelib.calibration.text_labels import TextLabels, common_shares
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Evidence, Label, count_evidence, is_like_its_source
from judgelib.store.accuracy import Reading
from judgelib.store.calibrations import SourceKey, Trial
from judgelib.store.day_counts import WHOLE_DAY, Counts, DayCounts, Part

Sources = Callable[[Collection[SourceKey]], Mapping[SourceKey, DayCounts]]
"""Gives the judge's counts of the days that were drawn from, where it has any."""
type BySegment[L] = dict[str, dict[str | None, list[L]]]
_Guess = tuple[bool, bool]
"""Whether an unknown row is taken to pass: where the judge failed it, and where it passed it."""
# All fail, or all pass, bound the rate. All against the judge, or all with it, bound its changes.
_GUESSES = (False, False), (True, True), (True, False), (False, True)


class Weigher:
    """Counts each label by how it was chosen."""

    def __init__(
        self,
        passing: Sequence[str],
        sources: Sources,
        texts: TextLabels,
        not_applicable: Collection[str] = (),
    ) -> None:
        self._left_out = set[str | None](not_applicable)
        self._passing, self._sources, self._texts = set(passing), sources, texts
        self._verdicts: dict[SourceKey | None, dict[Part, Observed]] = {None: {}}
        self._common: dict[SourceKey | None, set[str]] = {}
        self._sizes: dict[SourceKey | None, dict[Part, int]] = {}
        self._is_random: dict[int, bool] = {}  # by draw, for those that were declared so

    def for_error_rates(self, trials: Sequence[Trial]) -> list[Trial]:
        """Those with a verdict, less common texts with a label, which count by themselves.

        The other methods take only trials that this one has given.
        """
        unread = {key for t in trials if (key := t.source_key) and key not in self._verdicts}
        self._verdicts |= {key: {} for key in unread}
        for key, day in self._sources(sorted(unread)).items():
            self._add_source(key, day)
        usual = [
            trial
            for trial in trials
            if trial.judge and (not trial.drawn or trial.drawn.weight)
            if trial.key not in self._common.get(trial.source_key, ())
        ]
        declared = {t.drawn.draw for t in usual if t.drawn and not t.drawn.day_rows}
        for draw in declared - self._is_random.keys():
            own = [t for t in usual if t.drawn and t.drawn.draw == draw]
            own = [t for t in own if t.judge not in self._left_out]
            self._is_random[draw] = is_like_its_source([self._label(t, WHOLE_DAY) for t in own])
        return usual

    def is_not_random(self, trial: Trial) -> bool:
        """Whether its sample was declared random, and cannot be. It then counts as chosen."""
        return bool(trial.drawn and not self._is_random.get(trial.drawn.draw, True))

    def has_source(self, trial: Trial) -> bool:
        return bool(self._verdicts[trial.source_key])

    def evidence(self, trials: Sequence[Trial]) -> Evidence:
        """Of the whole traffic, from the labels that are known."""
        known = [t for t in trials if t.human and t.applies(self._left_out)]
        weighted = AimedDraws(known, self._sizes).within(WHOLE_DAY, known)
        return count_evidence([self._label(t, WHOLE_DAY) for t in weighted])

    def readings(self, trials: Sequence[Trial], counted: DayCounts) -> list[Reading]:
        """With the known labels alone and then, if some are not, with each guess at those."""
        trials = [trial for trial in trials if trial.applies(self._left_out)]
        known = [trial for trial in trials if trial.human]
        guesses = _GUESSES if len(known) < len(trials) else ()
        verdicts = self._without_common(counted, counted.counts[:1]).get(WHOLE_DAY)
        found = [
            self._reading(known, counted, verdicts),
            *(self._reading(trials, counted, verdicts, guess) for guess in guesses),
        ]
        return distinct(found)

    def _add_source(self, key: SourceKey, day: DayCounts) -> None:
        self._verdicts[key] = self._without_common(day, day.counts)
        self._sizes[key] = {counts[:2]: counts.n_rows for counts in day.counts}
        self._common[key] = {t.key for t in day.common_texts if self._texts(t.key) is not None}

    def _reading(
        self,
        trials: Sequence[Trial],
        counted: DayCounts,
        verdicts: Observed | None,
        guess: _Guess = _GUESSES[0],
    ) -> Reading:
        whole, for_mix, labels = self._labels(trials, counted, partial(self._label, guess=guess))
        sources = {self._label(trial, WHOLE_DAY).source for trial in trials}
        is_source = sources - {None} == {(counted.day, verdicts)}
        overall = count_evidence(whole, is_source=is_source)
        if not is_source or any(overall.by_class):
            overall = evidence_for_mix(overall, for_mix, counted.counts)
        segments = [
            (dimension, segment, count_evidence(own, is_source=is_source))
            for dimension, groups in labels.items()
            for segment, own in groups.items()
        ]
        return Reading(overall, segments, is_source)

    def _labels[L](
        self, trials: Sequence[Trial], counted: DayCounts, label_of: Callable[[Trial, Part], L]
    ) -> tuple[list[L], BySegment[L], BySegment[L]]:
        """With their weights for the whole traffic, as one and by segment; and for each segment."""
        aimed = AimedDraws(trials, self._sizes)
        whole = aimed.within(WHOLE_DAY, trials)
        for_mix = _by_segment(whole, counted, label_of, lambda _, own: own)
        labels = (
            for_mix if whole is trials else _by_segment(trials, counted, label_of, aimed.within)
        )
        return [label_of(trial, WHOLE_DAY) for trial in whole], for_mix, labels

    def _label(self, trial: Trial, part: Part, guess: _Guess = _GUESSES[0]) -> Label:
        judge = trial.judge in self._passing
        human = trial.human in self._passing if trial.human else guess[judge]
        if not trial.drawn or self.is_not_random(trial):
            return Label(human, judge, family=trial.family)
        observed = self._verdicts[trial.source_key].get(part)
        return Label(
            human, judge, trial.drawn.weight, trial.key, observed and (trial.day, observed)
        )

    def _without_common(self, day: DayCounts, counts: Sequence[Counts]) -> dict[Part, Observed]:
        common = common_shares(day, self._texts)
        verdicts = {c[:2]: common.get(c[:2], CommonShares()).rest(c.observed) for c in counts}
        return {part: observed for part, observed in verdicts.items() if observed.judged > 1e-6}


def _by_segment[L](
    trials: Sequence[Trial],
    counted: DayCounts,
    label_of: Callable[[Trial, Part], L],
    weigh: Callable[[Part, Sequence[Trial]], Sequence[Trial]],
) -> BySegment[L]:
    """For each of a day's breakdowns."""
    labels: BySegment[L] = {}
    for dimension in counted.dimensions:
        groups, labels[dimension] = defaultdict(list), {}
        for trial in trials:
            groups[trial.segments.get(dimension)].append(trial)
        for segment, own in groups.items():
            part = dimension, segment or ""
            labels[dimension][segment] = [label_of(trial, part) for trial in weigh(part, own)]
    return labels


def distinct[E](readings: Iterable[Reading[E]]) -> list[Reading[E]]:
    found = list(readings)
    return [reading for n, reading in enumerate(found) if reading not in found[:n]]
