"""From labelled items to the counts that the estimator of classes takes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import fsum

from judgelib.calibration.reweighting import class_evidence_for_mix
from judgelib.calibration.text_labels import TextLabels, TextVotes, common_classes
from judgelib.calibration.weighing import Sources, Weigher, distinct
from judgelib.stats.class_evidence import (
    ClassEvidence,
    ClassLabel,
    ClassObserved,
    count_class_evidence,
)
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Label
from judgelib.store.accuracy import Reading
from judgelib.store.calibrations import SourceKey, Trial
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, Counts, DayCounts, Part

_Guess = Mapping[str, str]
"""The label that an unknown row is taken to have, by its verdict."""


class ClassWeigher(Weigher):
    """Also counts each label by its class, with the weight and the source that it has as a side."""

    def __init__(
        self,
        passing: Sequence[str],
        sources: Sources,
        texts: TextLabels,
        classes: Classes,
        votes: TextVotes,
    ) -> None:
        super().__init__(passing, sources, texts, classes.not_applicable)
        self._classes, self._votes = classes, votes
        self._places: dict[str | None, int] = {own: n for n, own in enumerate(classes.labels)}
        self._class_verdicts: dict[SourceKey | None, dict[Part, ClassObserved]] = {}

    def fits(self, counted: DayCounts) -> bool:
        """Whether a day was counted by these labels. An earlier judge may have had others."""
        return counted.classes is not None and counted.classes.labels == self._classes.labels

    def class_readings(
        self, trials: Sequence[Trial], counted: DayCounts
    ) -> list[Reading[ClassEvidence]]:
        """With the known labels alone and then, if some are not, with each guess at those."""
        trials = [trial for trial in trials if trial.judge in self._places]
        known = [trial for trial in trials if trial.human]
        verdicts = self._by_class(counted, counted.counts[:1]).get(WHOLE_DAY)
        guesses = self._guesses() if len(known) < len(trials) else []
        return distinct(
            self._class_reading(trials if guess else known, counted, verdicts, guess)
            for guess in ({}, *guesses)
        )

    def _guesses(self) -> list[_Guess]:
        """All of one label bound each figure. With the judge, or against it, bound its changes."""
        labels, left_out = self._classes.labels, self._classes.not_applicable
        values = dict(zip(labels, self._classes.values, strict=True))
        ranked = sorted(
            (label for label in labels if label not in left_out),
            key=lambda label: (label in self._passing, values[label] or 0),
        )
        return [
            *(dict.fromkeys(labels, label) for label in labels),
            {label: label for label in labels},
            {label: ranked[0 if label in self._passing else -1] for label in labels},
        ]

    def _class_reading(
        self,
        trials: Sequence[Trial],
        counted: DayCounts,
        verdicts: ClassObserved | None,
        guess: _Guess,
    ) -> Reading[ClassEvidence]:
        both = partial(self._both_labels, guess)
        whole, for_mix, labels = self._labels(trials, counted, both)
        sources = {both(trial, WHOLE_DAY)[1].source for trial in trials}
        is_source = sources - {None} == {(counted.day, verdicts)}
        count: Callable[[Sequence[ClassLabel]], ClassEvidence] = partial(
            count_class_evidence, k=len(self._places), is_source=is_source
        )
        overall = count([label for _, label in whole])
        if not is_source or overall.by_class:
            sides = [self._among_all(counts) for counts in counted.counts]
            overall = class_evidence_for_mix(for_mix, sides, len(self._places)) or overall
        segments = [
            (dimension, segment, count([label for _, label in own]))
            for dimension, groups in labels.items()
            for segment, own in groups.items()
        ]
        return Reading(overall, segments, is_source)

    def _both_labels(self, guess: _Guess, trial: Trial, part: Part) -> tuple[Label, ClassLabel]:
        human, side = trial.human or guess[trial.judge or ""], self._label(trial, part)
        observed = side.source and self._class_verdicts[trial.source_key].get(part)
        label = ClassLabel(
            self._places[human],
            self._places[trial.judge],
            side.weight,
            side.family,
            (trial.day, observed) if observed else None,
        )
        source = side.source if observed else None
        return side._replace(human=human in self._passing, source=source), label

    def _among_all(self, counts: Counts) -> Counts:
        """With the rows that are not applicable on the lower side."""
        if not counts.classes:
            return counts
        observed = counts.classes.observed
        passed = self._sides(observed).passed
        return counts._replace(passed=passed, judged=observed.size, classes=None)

    def _add_source(self, key: SourceKey, day: DayCounts) -> None:
        super()._add_source(key, day)
        self._class_verdicts[key] = self._by_class(day, day.counts)

    def _without_common(self, day: DayCounts, counts: Sequence[Counts]) -> dict[Part, Observed]:
        if not self._left_out:
            return super()._without_common(day, counts)
        sides = {part: self._sides(own) for part, own in self._by_class(day, counts).items()}
        return {part: observed for part, observed in sides.items() if observed.judged}

    def _sides(self, observed: ClassObserved) -> Observed:
        verdicts = list(zip(self._classes.labels, observed.judged, strict=True))
        return Observed(
            fsum(n for label, n in verdicts if label in self._passing),
            fsum(n for label, n in verdicts if label not in self._left_out),
        )

    def _by_class(self, day: DayCounts, counts: Sequence[Counts]) -> dict[Part, ClassObserved]:
        """Less the common texts that have a label."""
        if not self.fits(day):
            return {}
        common, found = common_classes([day], self._votes), {}
        for part, own in ((c[:2], c.classes.observed) for c in counts if c.classes):
            found[part] = ClassObserved((common[part].rest(own) if part in common else own).judged)
        return {part: observed for part, observed in found.items() if observed.size}
