"""One criterion's dev labels at one moment, and how each judge version does on them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from judgelib import gate
from judgelib.alignment.history import DevVerdict, History
from judgelib.alignment.scores import Score, score
from judgelib.alignment.ties import settled
from judgelib.config import Config
from judgelib.labels.draws import dev_weights
from judgelib.labels.records import Vote
from judgelib.labels.store import LabelStore


class Judged(NamedTuple):
    """What one judge version made of the dev items that have a label."""

    labels: dict[str, str]  # by item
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

    def judged(self, version: str | None) -> Judged:
        if version not in self._judged:
            known, human = self.verdicts(version).items(), self.human
            labels = {id_: v.label for id_, v in known if v.label and id_ in human}
            unjudged = Counter(v.outcome for id_, v in known if not v.label and id_ in human)
            is_partial = gate.is_partial(unjudged.total(), unjudged.total() + len(labels))
            found = self._score(human, labels)
            found = replace(found, rating=None) if is_partial else found
            self._judged[version] = Judged(labels, unjudged, is_partial, found)
        return self._judged[version]

    def judged_ties(self, version: str | None) -> dict[str, str]:
        known, labels = self.verdicts(version), self.criterion.labels
        return {i: x for i in self.tied if i in known and (x := known[i].label) and x in labels}

    def once_settled(self, version: str | None) -> tuple[Score, Score]:
        """The score if every tie that has a verdict went against the judge, and if for it."""
        ties = self.judged_ties(version)
        judged = self.judged(version).labels | ties
        worst, best = settled(self.tied, ties, self.criterion)
        return self._score(self.human | worst, judged), self._score(self.human | best, judged)

    def disagreements(self, version: str | None) -> dict[str, list[str]]:
        """By kind. The most confident mistakes come first: they show a gap in the rubric."""
        labels, known, human = self.criterion.labels, self.verdicts(version), self.human
        wrong = [id_ for id_, x in self.judged(version).labels.items() if x != human[id_]]
        kinds: dict[tuple[str, str | None], str] = {
            (label, verdict): self._kind(label, verdict) for label in labels for verdict in labels
        }
        found: dict[str, list[str]] = {}
        for id_ in sorted(wrong, key=lambda id_: (-(known[id_].confidence or 0), id_)):
            if kind := kinds.get((human[id_], known[id_].label)):
                found.setdefault(kind, []).append(id_)
        return found

    def _score(self, human: Mapping[str, str], judged: Mapping[str, str]) -> Score:
        return score(human, judged, self.weights, self.criterion, self._confidence)

    def _kind(self, human: str, judge: str) -> str:
        criterion = self.criterion
        if (human in criterion.not_applicable) != (judge in criterion.not_applicable):
            return "applicability"
        if side := criterion.side_of(judge):
            return "same_side" if side == criterion.side_of(human) else f"false_{side}"
        if judge in (scale := criterion.scale):
            return "too_high" if scale[judge] > scale[human] else "too_low"
        return "other_label"
