"""A labelled item as the list and its own page show it, and the record of who has seen it."""

from collections.abc import Iterable
from typing import NamedTuple

from judgelib.choices import Choices
from judgelib.config.criterion import Criterion
from judgelib.errors import InputError, suggest
from judgelib.labels.records import Item, LabelChange, Vote, VotesShown
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule, annotator_key

DRAWN_SPLIT, LEFT_OUT = "drawn", "left out"  # in place of a split
LONGEST_NOTE = 5000


class VoteKey(NamedTuple):
    """Where an item's votes are kept."""

    criterion: str
    id: str
    audit: str = ""  # its held-out draw, if it has one


class LabelEntry(NamedTuple):
    """An item's votes, and what they come to."""

    address: VoteKey
    item: Item
    split: str  # or DRAWN_SPLIT, or LEFT_OUT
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
            return DRAWN_SPLIT
        placed = self._states.get(id_) or self._labels.assignments(self._name).get(id_)
        return (placed.split if placed else None) or LEFT_OUT

    def entry(self, id_: str) -> LabelEntry:
        votes = self.votes.on(id_)
        counted = self._labels.counted_votes(self._name, id_, self._audit)
        result = self.rule.resolve(counted)
        return LabelEntry(
            VoteKey(self._name, id_, self._audit),
            self.items[id_],
            self.split(id_),
            votes,
            label=result.label if result else None,
            is_tied=result is not None and result.label is None,
            ruling=ruling_in(counted),
            at=self.votes.history(id_)[-1].at,
        )


def known_label(criterion: Criterion, label: str) -> str:
    """As the config spells it."""
    if (chosen := Choices(criterion.labels).match(label)) is None:
        raise InputError(f"{label[:40]!r} is no label. {suggest(label, criterion.labels)}")
    return chosen


def ruling_in(votes: Iterable[Vote]) -> Vote | None:
    return next((vote for vote in votes if vote.is_ruling), None)


def record_viewings(labels: LabelStore, annotator: str, shown: Iterable[VoteKey]) -> None:
    """Call this before showing someone these items' labels."""
    key, viewings = annotator_key(annotator), []
    for name, id_, audit in shown:
        votes = labels.votes(name, audit)
        voters = {annotator_key(vote.annotator) for _, vote in votes.history(id_)}
        if voters - {key} and not votes.was_shown(annotator, id_):
            viewings.append(VotesShown(name, id_, annotator, audit))
    record_showing(labels, LabelChange(viewings=viewings))


def record_showing(labels: LabelStore, change: LabelChange) -> None:
    """Someone who only reads a page does not expect it to write."""
    try:
        labels.record(change)
    except InputError as error:
        raise InputError(
            f"This page must store who sees it, to keep labels blind. {error}"
        ) from None
