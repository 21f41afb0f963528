"""A labelled item as the list and its own page show it, and the record of who has seen it."""

from collections.abc import Iterable
from typing import NamedTuple

from judgelib.config.criterion import Criterion
from judgelib.labels.records import Item, LabelChange, Viewing, Vote
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule, annotator_key

DRAWN, LEFT_OUT = "drawn", "left out"  # in place of a split


class Address(NamedTuple):
    """Where an item's votes are kept."""

    criterion: str
    id: str
    audit: str = ""  # its held-out draw, if it has one


class LabelEntry(NamedTuple):
    """An item's votes, and what they come to."""

    address: Address
    item: Item
    split: str  # or DRAWN, or LEFT_OUT
    votes: list[Vote]
    label: str | None
    is_tied: bool
    ruling: Vote | None
    at: int  # of its last vote


class Entries:
    """Reads the entries of one criterion, or of one of its held-out draws."""

    def __init__(self, labels: LabelStore, name: str, criterion: Criterion, audit: str) -> None:
        self._labels, self._name, self._audit = labels, name, audit
        self.rule, self.votes = VoteRule(criterion), labels.votes(name, audit)
        self._states = {} if audit else labels.item_states(name, criterion)
        rows = labels.draws[audit].rows if audit else ()
        self.items = {row.item.id: row.item for row in rows} if audit else labels.items

    def split(self, id_: str) -> str:
        if self._audit:
            return DRAWN
        placed = self._states.get(id_) or self._labels.assignments(self._name).get(id_)
        return (placed.split if placed else None) or LEFT_OUT

    def entry(self, id_: str) -> LabelEntry:
        votes = self.votes.on(id_)
        counted = self._labels.counted_votes(self._name, id_, self._audit)
        result = self.rule.resolve(counted)
        return LabelEntry(
            Address(self._name, id_, self._audit),
            self.items[id_],
            self.split(id_),
            votes,
            label=result.label if result else None,
            is_tied=result is not None and result.label is None,
            ruling=ruling_in(counted),
            at=self.votes.history(id_)[-1].at,
        )


def ruling_in(votes: Iterable[Vote]) -> Vote | None:
    return next((vote for vote in votes if vote.is_ruling), None)


def record_viewings(labels: LabelStore, annotator: str, shown: Iterable[Address]) -> None:
    """Call this before showing someone these items' labels."""
    key, viewings = annotator_key(annotator), []
    for name, id_, audit in shown:
        votes = labels.votes(name, audit)
        voters = {annotator_key(vote.annotator) for _, vote in votes.history(id_)}
        if voters - {key} and not votes.was_shown(annotator, id_):
            viewings.append(Viewing(name, id_, annotator, audit))
    labels.record(LabelChange(viewings=viewings))
