"""The votes in a file's rows, beside those that are stored."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from judgelib.config import Config
from judgelib.labels.files.label_file import Answer, Problems
from judgelib.labels.finder import Entry
from judgelib.labels.records import Vote
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule, annotator_key, vote_by


class ImportedVote(NamedTuple):
    """One annotator's vote on one item, in the file and in the store."""

    row: int
    new: Vote
    old: Vote | None
    is_change: bool
    first_label: str | None  # the independent one that it replaced, if the store lacks that


def read_votes(
    label_store: LabelStore, entries: Sequence[Entry], problems: Problems
) -> list[ImportedVote]:
    votes: dict[tuple[str, ...], ImportedVote] = {}
    rulings: dict[tuple[str, ...], ImportedVote] = {}
    for entry in entries:
        row, name, item, audit = entry
        for answer in (answer for answer in row.answers if answer.criterion == name):
            vote = _compared(label_store, entry, answer)
            first = votes.setdefault((name, audit, item.id, annotator_key(answer.annotator)), vote)
            remedy = "Remove one or, if two people gave them, name each in an annotator column."
            if first.new.label == answer.label and answer.is_ruling:
                first = rulings.setdefault((name, audit, item.id), vote)
                remedy = "Both are rulings, so clear one's judgelib_ruling."
            if first.new.label != answer.label:
                problems.add(
                    row.number,
                    f"{item.id[:80]!r} is {answer.label} here and {first.new.label} in row "
                    f"{first.row}. {remedy}",
                )
    return list(votes.values())


def to_store(votes: Sequence[ImportedVote]) -> list[Vote]:
    """Rulings go last, since a vote that came after one could end it."""
    firsts = [
        replace(vote.new, label=vote.first_label, note="", is_ruling=False, saw_others=False)
        for vote in votes
        if vote.first_label
    ]
    return firsts + sorted((vote.new for vote in votes), key=lambda new: new.is_ruling)


def count_ties(config: Config, label_store: LabelStore, votes: Sequence[Vote]) -> int:
    """Among the items of these votes, once they are stored."""
    rules = {name: VoteRule(criterion) for name, criterion in config.criteria.items()}
    results = (
        rules[name].resolve(label_store.counted_votes(name, id_, audit))
        for name, id_, audit in {(vote.criterion, vote.id, vote.audit) for vote in votes}
    )
    return sum(result.label is None for result in results if result)


def count_overruled(label_store: LabelStore, votes: Sequence[Vote]) -> int:
    """Of these stored votes, those that came too late to change an item's label."""
    return sum(
        bool(counted := label_store.counted_votes(vote.criterion, vote.id, vote.audit))
        and vote.label not in (own.label for own in counted)
        for vote in votes
        if label_store.is_late(vote)
    )


def _compared(label_store: LabelStore, entry: Entry, answer: Answer) -> ImportedVote:
    """What the file has no column for stays as it is stored."""
    row, name, item, audit = entry
    _, annotator, label, is_ruling, saw_others, first_label = answer
    old = label_store.votes(name, audit).by(annotator, item.id)
    note = old.note if old and row.note is None else row.note or ""
    if is_ruling is None:
        is_ruling = bool(old and old.is_ruling and old.label == label)
    new = Vote(name, item.id, annotator, label, note, audit, is_ruling, saw_others)
    # An export has a test item's blind vote, which must not replace a later correction.
    blind = vote_by(annotator, label_store.counted_votes(name, item.id, audit))
    known = [(vote.label, vote.note, vote.is_ruling) for vote in (old, blind) if vote]
    is_change = (label, note, is_ruling) not in known
    return ImportedVote(
        row.number, new, old, is_change, first_label if saw_others and not old else None
    )
