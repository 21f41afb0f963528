"""From annotators' votes to one label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from judgelib.choices import Choices
from judgelib.gold.records import Vote


class Tally(NamedTuple):
    label: str | None  # None for a tie
    agreement: float  # the share of the votes that the leading label has


class Ballot:
    """Each annotator's latest vote on each item, for one criterion or one audit sample."""

    def __init__(self) -> None:
        self._cast: dict[str, dict[str, tuple[int, Vote]]] = {}

    def add(self, vote: Vote, at: int) -> None:
        self._cast.setdefault(vote.id, {})[vote.annotator.casefold()] = at, vote

    def ids(self) -> Iterable[str]:
        return self._cast.keys()

    def on(self, id_: str, before: int | None = None) -> list[Vote]:
        cast = self._cast.get(id_, {}).values()
        return [vote for at, vote in cast if vote.label and (before is None or at < before)]

    def by(self, annotator: str, id_: str) -> Vote | None:
        found = self._cast.get(id_, {}).get(annotator.casefold())
        return found[1] if found and found[1].label else None


def tally(votes: Iterable[Vote], choices: Choices) -> Tally | None:
    """The label with the most votes. None if no vote is for one of today's labels."""
    labels = [label for vote in votes if vote.label and (label := choices.match(vote.label))]
    if len(labels) < 2:
        return Tally(labels[0], 1.0) if labels else None
    (leader, most), *others = Counter(labels).most_common(2)
    return Tally(None if others and others[0][1] == most else leader, most / len(labels))


def square_table(pairs: Counter[tuple[str, str]], labels: Sequence[str]) -> list[list[int]]:
    """Counts of two raters' labels, with the first rater in rows."""
    return [[pairs[row, column] for column in labels] for row in labels]
