"""One criterion's dev labels at one moment, and how each judge version does on them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from judgelib import gate
from judgelib.alignment.history import DevVerdict, History
from judgelib.alignment.scores import Alike, Score, count_alike, score_counts
from judgelib.alignment.ties import settled
from judgelib.config import Config
from judgelib.labels.draws import dev_weights
from judgelib.labels.records import Vote
from judgelib.labels.store import LabelStore


class Judged(NamedTuple):
    """What one judge version made of the dev items that have a label."""

    alike: Alike
    unjudged: Counter[str]  # by outcome
    is_partial: bool
    score: Score


class DevSplit:
    """Every version is scored on today's labels, so that versions are comparable."""

    def __init__(self, config: Config, name: str, labels: LabelStore, history: History) -> None:
        self.name, self.criterion = name, config.criteria[name]
        self._confidence, self._history = config.statistics.confidence, history
        states = labels.item_states(name, self.criterion).items()
        self.human = {id_: label for id_, (split, label, _) in states if label and split == "dev"}
        tied = sorted(id_ for id_, (split, label, _) in states if not label and split == "dev")
        self.tied: dict[str, list[Vote]] = {id_: labels.votes(name).on(id_) for id_ in tied}
        self.weights = dev_weights(labels, name, self.criterion)
        self._judged: dict[str | None, Judged] = {}

    def verdicts(self, version: str | None) -> Mapping[str, DevVerdict]:
        return self._history.verdicts.get(version or "", {})

    def labels(self, version: str | None) -> Mapping[str, str]:
        """By item, whether or not that is still in dev."""
        return self._history.labels_and_failures(version or "")[0]

    def judged(self, version: str | None) -> Judged:
        if version not in self._judged:
            labels, failures = self._history.labels_and_failures(version or "")
            alike = count_alike(self.human, labels, self.weights)
            unjudged = Counter(outcome for id_, outcome in failures.items() if id_ in self.human)
            n = sum(count for (_, verdict, _), count in alike.items() if verdict)
            is_partial = gate.is_partial(unjudged.total(), unjudged.total() + n)
            found = self._score(alike)
            found = replace(found, rating=None) if is_partial else found
            self._judged[version] = Judged(alike, unjudged, is_partial, found)
        return self._judged[version]

    def judged_ties(self, version: str | None) -> dict[str, str]:
        known = self.labels(version)
        return {id_: known[id_] for id_ in self.tied if known.get(id_) in self.criterion.labels}

    def once_settled(self, version: str | None) -> tuple[Score, Score]:
        """The score if every tie that has a verdict went against the judge, and if for it."""
        ties, alike = self.judged_ties(version), self.judged(version).alike
        worst, best = (
            self._score(alike + count_alike(labels, ties, self.weights))
            for labels in settled(self.tied, ties, self.criterion)
        )
        return worst, best

    def disagreements(self, version: str | None) -> dict[str, list[str]]:
        """By kind. The most confident mistakes come first: they show a gap in the rubric."""
        labels, human = self.criterion.labels, self.human
        kinds = {pair: self._kind(*pair) for pair in permutations(labels, 2)}
        found: dict[str, list[str]] = {}
        for id_, verdict in self.labels(version).items():
            label = human.get(id_, verdict)
            if label != verdict and (kind := kinds.get((label, verdict))):
                found.setdefault(kind, []).append(id_)
        return found

    def _score(self, alike: Alike) -> Score:
        return score_counts(alike, self.criterion, self._confidence)

    def _kind(self, human: str, judge: str) -> str:
        criterion = self.criterion
        if (human in criterion.not_applicable) != (judge in criterion.not_applicable):
            return "applicability"
        if side := criterion.side_of(judge):
            return "same_side" if side == criterion.side_of(human) else f"false_{side}"
        if judge in (scale := criterion.scale):
            return "too_high" if scale[judge] > scale[human] else "too_low"
        return "other_label"
