"""One criterion's dev labels, and how each judge version does on them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from judgelib import gate
from judgelib.alignment.history import DevVerdict, History
from judgelib.alignment.scores import Alike, Score, VersionChanges, count_alike, score_counts
from judgelib.alignment.ties import settled
from judgelib.config import Config
from judgelib.labels.draws import dev_weights
from judgelib.labels.records import Vote
from judgelib.labels.store import ItemState, LabelStore
from judgelib.stats.agreement import paired_test


class Judged(NamedTuple):
    """What one judge version made of the dev items that have a label."""

    unjudged: Counter[str]  # by outcome
    is_partial: bool
    score: Score


class _Tally:
    """One version's verdicts against the labels. A changed label is removed, and added again."""

    def __init__(self, verdicts: Mapping[str, str]) -> None:
        self.verdicts, self.alike = verdicts, Alike()
        self.wrong: set[str] = set()
        self.missing: set[str] = set()

    def add(self, human: Mapping[str, str], weights: Mapping[str, float]) -> None:
        self.alike += count_alike(human, self.verdicts, weights)
        for id_, label in human.items():
            if (verdict := self.verdicts.get(id_)) != label:
                (self.wrong if verdict else self.missing).add(id_)

    def remove(self, human: Mapping[str, str], weights: Mapping[str, float]) -> None:
        self.alike -= count_alike(human, self.verdicts, weights)
        self.wrong.difference_update(human)
        self.missing.difference_update(human)


class DevSplit:
    """Every version is scored on today's labels, so that versions are comparable.

    A server keeps it, so that a page counts only the labels that changed since the last.
    """

    def __init__(self, config: Config, name: str, history: History) -> None:
        self.name, self.criterion = name, config.criteria[name]
        self._confidence, self._history = config.statistics.confidence, history
        self.human: dict[str, str] = {}
        self.tied: dict[str, list[Vote]] = {}
        self.weights: dict[str, float] = {}
        self._states: dict[str, ItemState] = {}
        self._tallies: dict[str | None, _Tally] = {}
        self._judged: dict[str | None, Judged] = {}

    def refresh(self, labels: LabelStore) -> None:
        """Call it after the history's own, and before reading anything."""
        states = dict(labels.item_states(self.name, self.criterion))
        weights = dev_weights(labels, self.name, self.criterion)
        changed = {id_ for id_, _ in states.items() ^ self._states.items()}
        changed.update(id_ for id_, _ in weights.items() ^ self.weights.items())
        dev = {i: s.label for i in changed if (s := states.get(i)) and s.split == "dev"}
        old = {id_: self.human.pop(id_) for id_ in changed if id_ in self.human}
        new = {id_: label for id_, label in dev.items() if label}
        self._tallies = {v: t for v, t in self._tallies.items() if t.verdicts is self.labels(v)}
        for tally in self._tallies.values():
            tally.remove(old, self.weights)
            tally.add(new, weights)
        tied = (self.tied.keys() - changed) | (dev.keys() - new)
        self.tied = {id_: labels.votes(self.name).on(id_) for id_ in sorted(tied)}
        self.human |= new
        self._states, self.weights, self._judged = states, weights, {}

    def verdicts(self, version: str | None) -> Mapping[str, DevVerdict]:
        return self._history.verdicts.get(version or "", {})

    def labels(self, version: str | None) -> Mapping[str, str]:
        """By item, whether or not that is still in dev."""
        return self._history.labels_and_failures(version or "")[0]

    def judged(self, version: str | None) -> Judged:
        if version not in self._judged:
            _, failures = self._history.labels_and_failures(version or "")
            alike = self._tally(version).alike
            unjudged = Counter(outcome for id_, outcome in failures.items() if id_ in self.human)
            n = sum(count for (_, verdict, _), count in alike.items() if verdict)
            is_partial = gate.is_partial(unjudged.total(), unjudged.total() + n)
            found = self._score(alike)
            found = replace(found, rating=None) if is_partial else found
            self._judged[version] = Judged(unjudged, is_partial, found)
        return self._judged[version]

    def judged_ties(self, version: str | None) -> dict[str, str]:
        known = self.labels(version)
        return {id_: known[id_] for id_ in self.tied if known.get(id_) in self.criterion.labels}

    def once_settled(self, version: str | None) -> tuple[Score, Score]:
        """The score if every tie that has a verdict went against the judge, and if for it."""
        ties, alike = self.judged_ties(version), self._tally(version).alike
        worst, best = (
            self._score(alike + count_alike(labels, ties, self.weights))
            for labels in settled(self.tied, ties, self.criterion)
        )
        return worst, best

    def disagreements(self, version: str | None) -> dict[str, list[str]]:
        """By kind. The most confident mistakes come first: they show a gap in the rubric."""
        kinds = {pair: self._kind(*pair) for pair in permutations(self.criterion.labels, 2)}
        tally, found = self._tally(version), dict[str, list[str]]()
        for id_ in filter(tally.wrong.__contains__, tally.verdicts):
            if kind := kinds.get((self.human[id_], tally.verdicts[id_])):
                found.setdefault(kind, []).append(id_)
        return found

    def changes(self, old: str, new: str) -> VersionChanges:
        before, after = self._tally(old), self._tally(new)
        fixed = sorted(before.wrong - after.wrong - after.missing)
        broken = sorted(after.wrong - before.wrong - before.missing)
        n = len(self.human) - len(before.missing | after.missing)
        return VersionChanges(n, fixed, broken, paired_test(len(fixed), len(broken)))

    def _tally(self, version: str | None) -> _Tally:
        if version not in self._tallies:
            self._tallies[version] = _Tally(self.labels(version))
            self._tallies[version].add(self.human, self.weights)
        return self._tallies[version]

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
