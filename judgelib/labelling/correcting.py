"""Changing one's own vote on a labelled item, and settling a tie. No verdict is ever shown here."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.labelling.entries import (
    DRAWN_SPLIT,
    LEFT_OUT,
    Entries,
    LabelEntry,
    VoteKey,
    known_label,
    record_viewings,
    ruling_in,
)
from judgelib.labelling.layout.trace import Part, lay_out
from judgelib.labels.items import ItemView
from judgelib.labels.records import LabelChange, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import TimedVote, annotator_key, standing, vote_by

_WITHOUT_A_LABEL = {
    DRAWN_SPLIT: "is unknown in its draw, which widens the interval",
    LEFT_OUT: "counts nowhere",
    "train": "is left out of train",
    "dev": "is left out of dev, which can flatter the judge",
    "test": "is left out of test, which can flatter the judge",
}


class OutOfDate(InputError):
    """The votes are no longer those that the person was shown."""


class Option(NamedTuple):
    """What would come of one label, or of None, which takes one's own back."""

    label: str | None
    effect: str
    is_tie: bool
    may_rule: bool


@dataclass(frozen=True)
class Review:
    """An item with all its votes, as one annotator sees it."""

    entry: LabelEntry
    parts: list[Part]  # none if the template fails on it
    text: str
    votes: list[TimedVote]  # that stand
    earlier: list[TimedVote]  # newest first
    own: Vote | None
    counted: set[int]  # the times of the votes that count
    is_late: bool  # whether a sight of the verdict keeps this annotator's vote from counting
    options: list[Option]
    state: str  # to send back with a correction


class Corrections:
    """Keeps nothing itself, so a restart or a second server changes nothing."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        self._views = {name: ItemView(config, name) for name in config.criteria}

    def review(self, annotator: str, address: VoteKey) -> Review:
        with self._shared.open() as labels:
            current = _ItemVotes(self._config, labels, annotator, address)
            record_viewings(labels, annotator, [current.entry.address])
        entry, view, parts = current.entry, self._views[address.criterion], []
        with suppress(InputError):
            parts = lay_out(view, entry.item)
        last = {annotator_key(cast.vote.annotator): cast for cast in current.history}
        stored = [last[annotator_key(vote.annotator)] for vote in entry.votes]
        choices = [*self._config.criteria[address.criterion].labels, *[None] * bool(current.own)]
        return Review(
            entry,
            parts,
            text=view.text_to_read(entry.item),
            votes=[
                TimedVote(cast.at, vote) for cast, vote in zip(stored, entry.votes, strict=True)
            ],
            earlier=[cast for cast in reversed(current.history) if cast not in stored],
            own=current.own,
            counted={cast.at for cast in current.counted},
            is_late=current.is_late,
            options=list(map(current.option, choices)),
            state=current.state,
        )

    def correct(
        self,
        annotator: str,
        address: VoteKey,
        label: str | None,
        *,
        note: str,
        is_ruling: bool,
        state: str,
    ) -> str:
        """Store a vote, and say what came of it. `state` shows that its effect was told first."""
        criterion = self._config.criterion(address.criterion)
        chosen = None if label is None else known_label(criterion, label)
        with self._shared.open() as labels:
            current = _ItemVotes(self._config, labels, annotator, address)
            change = labels.redacted(LabelChange(votes=[current.vote(chosen, note, is_ruling)]))
            (vote,), own = change.votes, current.own
            if _content(vote) != _content(own):  # or else it is a second press
                if state != current.state:
                    raise OutOfDate(
                        "The votes on this item have changed, so yours was not saved. "
                        "Look at them, and save again."
                    )
                if is_ruling and not current.option(chosen).may_rule:
                    raise InputError("There is nothing here that a ruling would settle.")
                labels.record(change)
        where = f"{current.entry.address.id} ({address.criterion})"
        if chosen is None:
            return f"Took back your label of {where}. {current.effect(vote)}"
        kind = "ruling" if is_ruling else "label"
        return f"Saved your {kind} “{chosen}” for {where}. {current.effect(vote)}"


class _ItemVotes:
    """One item's votes at one moment, and what one annotator's next vote would make of them."""

    def __init__(
        self, config: Config, labels: LabelStore, annotator: str, address: VoteKey
    ) -> None:
        criterion = config.criterion(address.criterion)
        name, id_, audit = _followed(labels, address)
        entries = Entries(labels, name, criterion, audit)
        self.history = list(entries.votes.history(id_))
        if not self.history:
            raise InputError(f"{address.id[:80]!r} has no label for {name} to correct.")
        self._annotator, self._rule, self.entry = annotator, entries.rule, entries.entry(id_)
        self.counted = list(labels.counted(name, id_, audit))
        self.is_late = labels.is_late(self.vote(None))
        self._is_late_for_a_draw = any(
            row.same_as == (audit, id_) and labels.is_late(self.vote(None), for_row=row.sighting)
            for draw in labels.draws_for(name, "test")
            for row in draw.rows
        )
        votes = self.entry.votes if self.is_late else labels.counted_votes(name, id_, audit)
        self.own = vote_by(annotator, votes)
        self.state = f"{len(self.history)}-{self.is_late}"

    def vote(self, label: str | None, note: str = "", is_ruling: bool = False) -> Vote:
        name, id_, audit = self.entry.address
        return Vote(name, id_, self._annotator, label, note.strip(), audit, is_ruling)

    def option(self, label: str | None) -> Option:
        vote = self.vote(label)
        result = self._rule.resolve(self._with(vote))
        decided = result.label if result else None
        is_own_ruling = bool(self.own and self.own.is_ruling and self.own.label == label)
        may_rule = bool(label) and not self.is_late and (decided != label or is_own_ruling)
        return Option(label, self.effect(vote), bool(result) and not decided, may_rule)

    def effect(self, vote: Vote) -> str:
        votes, was, ruling = self._with(vote), self.entry.label, self.entry.ruling
        result, without = self._rule.resolve(votes), _WITHOUT_A_LABEL[self.entry.split]
        if result is None:
            told = f"The item has no label, and {without}."
        elif result.label is None:
            told = f"The votes tie. Until that is settled, the item {without}."
        elif result.label == was:
            told = f"The item's label stays “{was}”."
        else:
            before = f" from “{was}”" if was else ""
            told = f"The item's label changes{before} to “{result.label}”."
        if self.is_late:
            return (
                f"This does not count, since it comes after the judge's verdict was shown. {told}"
            )
        if self._is_late_for_a_draw:
            told += " A draw that shares it keeps the label from before you saw the verdict."
        if ruling and not ruling_in(votes):
            return f"The ruling by {ruling.annotator} ends. {told}"
        return told

    def _with(self, vote: Vote) -> list[Vote]:
        earlier = [cast.vote for cast in self.counted]
        return standing(earlier if self.is_late else [*earlier, vote])


def _followed(labels: LabelStore, address: VoteKey) -> VoteKey:
    """A row of a draw for dev has plain votes, and a repeated text has another row's."""
    name, id_, audit = address
    if not audit:
        return address
    draw = labels.draws.get(audit)
    if draw is None or draw.criterion != name:
        raise InputError(f"{name} has no draw {audit[:40]!r}.")
    link = next((row.same_as for row in draw.rows if row.item.id == id_), None)
    return (
        VoteKey(name, link.id, link.audit) if link and link.id else VoteKey(name, id_, draw.audit)
    )


def _content(vote: Vote | None) -> tuple[str, str, bool] | None:
    return (vote.label, vote.note, vote.is_ruling) if vote and vote.label else None
