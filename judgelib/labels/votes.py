"""From annotators' votes to one label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from msgspec.structs import replace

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


class TimedVote(NamedTuple):
    """A vote, and when it was given."""

    at: int  # microseconds
    vote: Vote


def standing(history: Iterable[Vote]) -> list[Vote]:
    """Each annotator's last vote on one item, in the order in which they came to their labels.

    A ruling that a later vote differs from is an ordinary vote again.
    """
    latest: dict[str, Vote] = {}
    for vote in history:
        key = annotator_key(vote.annotator)
        if key in latest and (vote.is_ruling or vote.label != latest[key].label):
            del latest[key]
        latest[key] = vote
    votes = [vote for vote in latest.values() if vote.label]
    return [
        replace(vote, is_ruling=False)
        if vote.is_ruling and any(later.label != vote.label for later in votes[place:])
        else vote
        for place, vote in enumerate(votes)
    ]


def vote_by(annotator: str, votes: Iterable[Vote]) -> Vote | None:
    key = annotator_key(annotator)
    return next((vote for vote in votes if annotator_key(vote.annotator) == key), None)


class Votes:
    """All the votes that were given for one criterion or one held-out draw."""

    def __init__(self) -> None:
        self._history: dict[str, list[TimedVote]] = {}
        self._standing: dict[str, list[Vote]] = {}
        self._shown: set[tuple[str, str]] = set()

    def add(self, vote: Vote, at: int) -> None:
        if vote.saw_others or self.was_shown(vote.annotator, vote.id):
            self.show(vote.annotator, vote.id)
            vote = replace(vote, saw_others=True)
        history = self._history.setdefault(vote.id, [])
        history.append(TimedVote(at, vote))
        self._standing[vote.id] = standing(cast.vote for cast in history)

    def show(self, annotator: str, id_: str) -> None:
        """From now on, no vote of theirs on this item is independent."""
        self._shown.add((annotator_key(annotator), id_))

    def was_shown(self, annotator: str, id_: str) -> bool:
        return (annotator_key(annotator), id_) in self._shown

    def ids(self) -> Iterable[str]:
        return self._history.keys()

    def history(self, id_: str) -> Sequence[TimedVote]:
        """Oldest first, with the votes that were replaced or taken back."""
        return self._history.get(id_, ())

    def on(self, id_: str) -> list[Vote]:
        """The votes that stand."""
        return self._standing.get(id_, [])

    def by(self, annotator: str, id_: str) -> Vote | None:
        return vote_by(annotator, self.on(id_))

    def independent(self, id_: str) -> list[Vote]:
        """Each annotator's last vote from before they saw the others', for their agreement."""
        return standing(vote for _, vote in self.history(id_) if not vote.saw_others)


class VoteRule:
    """How a criterion's votes become one label: a ruling, a scale's median, or the commonest."""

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
        rulings = (self._choices.match(vote.label) for vote in votes if vote.is_ruling)
        if label := next(rulings, None):
            return Consensus(label, counts[label] / len(labels))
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
