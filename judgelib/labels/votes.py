"""From annotators' votes to one label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from judgelib.choices import Choices
from judgelib.config.criterion import Criterion
from judgelib.labels.records import Vote
from judgelib.store.formats import digest


class Consensus(NamedTuple):
    """The label that an item's votes resolve to."""

    label: str | None  # None for a tie
    agreement: float  # the share of the votes for that label; of a tie, the largest share


@lru_cache(maxsize=4096)
def annotator_key(name: str) -> str:
    """`rater_a` and `Rater A` are one person, who has one vote."""
    return normalize("NFC", name).casefold().replace("_", " ")


class Votes:
    """Each annotator's latest vote on each item, for one criterion or one held-out draw."""

    def __init__(self) -> None:
        self._cast: dict[str, dict[str, tuple[int, Vote]]] = {}

    def add(self, vote: Vote, at: int) -> None:
        self._cast.setdefault(vote.id, {})[annotator_key(vote.annotator)] = at, vote

    def ids(self) -> Iterable[str]:
        return self._cast.keys()

    def on(self, id_: str, before: int | None = None) -> list[Vote]:
        cast = self._cast.get(id_, {}).values()
        return [vote for at, vote in cast if vote.label and (before is None or at < before)]

    def by(self, annotator: str, id_: str) -> Vote | None:
        found = self._cast.get(id_, {}).get(annotator_key(annotator))
        return found[1] if found and found[1].label else None


class VoteRule:
    """How a criterion's votes become one label: the median on a scale, else the commonest."""

    def __init__(self, criterion: Criterion) -> None:
        self._choices, self._passing = Choices(in_order(criterion)), tuple(criterion.passing)
        self._scale = tuple(criterion.scale)
        self.key = self._choices.labels, self._passing, self._scale

    def resolve(self, votes: Sequence[Vote]) -> Consensus | None:
        """One item's label. None if no vote is for one of today's labels."""
        labels = [x for vote in votes if vote.label and (x := self._choices.match(vote.label))]
        if len(labels) < 2:
            return Consensus(labels[0], 1.0) if labels else None
        counts, on_scale = Counter(labels), Counter(x for x in labels if x in self._scale)
        # On a scale, a majority first says whether the question applies.
        if 2 * on_scale.total() > len(labels):
            label = self._median(on_scale, votes[0].id)
        elif 2 * on_scale.total() == len(labels):
            label = None
        else:
            (leader, most), *others = (counts - on_scale).most_common(2)
            label = None if others and others[0][1] == most else leader
        return Consensus(label, (counts[label] if label else max(counts.values())) / len(labels))

    def _median(self, counts: Counter[str], id_: str) -> str | None:
        ranked = sorted(counts.elements(), key=self._choices.labels.index)
        low, high = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
        if (low in self._passing) != (high in self._passing):
            return None
        # Always taking the lower, or the higher, would pull the labels one way along the scale.
        return max(low, high, key=lambda label: (counts[label], digest([id_, label])))


def in_order(criterion: Criterion) -> list[str]:
    """The labels along their scale, or else as listed. Those that do not apply come last."""
    return [*(criterion.scale or criterion.applicable), *criterion.not_applicable]


def square_table(pairs: Counter[tuple[str, str]], labels: Sequence[str]) -> list[list[int]]:
    """Counts of two raters' labels, with the first rater in rows."""
    return [[pairs[row, column] for column in labels] for row in labels]
