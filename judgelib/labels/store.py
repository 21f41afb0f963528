"""Every human label in a store: who gave it, for which item, and in which split."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

import msgspec

from judgelib.config import Config
from judgelib.config.criterion import Criterion
from judgelib.labels.audit_samples import as_draw
from judgelib.labels.blind_votes import BlindVotes
from judgelib.labels.journal import Journal
from judgelib.labels.records import SPLITS, Draw, Item, LabelChange, Sighting, SplitAssignment, Vote
from judgelib.labels.redacting import Redaction
from judgelib.labels.seen import SightingIndex
from judgelib.labels.splits import DRAWN_SHARES, OPEN_SPLITS, SHARES, NewItem, assign
from judgelib.labels.votes import TimedVote, VoteRule, Votes, standing
from judgelib.store.bucket import Bucket


class LabelledItem(NamedTuple):
    """An item with the one label that its votes resolve to."""

    item: Item
    label: str
    agreement: float


class ItemState(NamedTuple):
    """An item's split and resolved label, for one criterion."""

    split: str | None  # None if it is left out, to keep the splits apart
    label: str | None  # None for a tie
    agreement: float


class LabelStore:
    """The stored labels, items and splits. Opening it writes nothing, and it is not thread-safe.

    The config's `redact` applies to all that is written, and to all that was stored without it.
    """

    def __init__(self, store: Bucket, config: Config | None) -> None:
        self.store, self._journal = store, Journal(store)
        self._redaction = Redaction(config) if config else None
        self._changes: list[LabelChange] = []
        self.revision = 0  # it rises with each change that may move a figure
        self._reset()
        self.refresh()

    @classmethod
    def as_stored(cls, store: Bucket) -> Self:
        """With no `redact`, so one item may be there under several spellings of its id."""
        return cls(store, None)

    def refresh(self) -> None:
        """Take in what other writers have stored."""
        new = sorted(map(self.redacted, self._journal.read_new()), key=lambda change: change.at)
        if new and self._changes and new[0].at <= self._changes[-1].at:
            # Every reader must apply changes in one order, whichever it met first.
            known = {change.at: change for change in self._changes}
            new = [change for change in new if known.get(change.at) != change]
            if new and new[0].at <= self._changes[-1].at:
                new, self._changes = sorted(self._changes + new, key=lambda c: c.at), []
                self._reset()
        for change in new:
            self._apply(change)

    def record(self, change: LabelChange) -> None:
        """Store a change, durably and whole. An empty one writes nothing."""
        if change == LabelChange():
            return
        # Later than all that was read, even if this machine's clock is behind.
        at = max(time.time_ns() // 1000, self._changes[-1].at + 1 if self._changes else 0)
        change = msgspec.structs.replace(self.redacted(change), at=at)
        self._journal.append(change)
        self._apply(change)

    def redacted(self, change: LabelChange) -> LabelChange:
        return self._redaction.change(change) if self._redaction else change

    def labelled_items(
        self, name: str, criterion: Criterion, split: str, *, with_retired: bool = False
    ) -> list[LabelledItem]:
        """The resolved labels of a split, sorted by id.

        Test leaves out those that are retired, those that count in a declared random sample, and
        those that were drawn for dev, and so by verdict, before a relative was held out.
        """
        found = [
            LabelledItem(self.items[id_], state.label, state.agreement)
            for id_, state in sorted(self.item_states(name, criterion).items())
            if state.split == split and state.label is not None
        ]
        if split != "test":
            return found
        declared = {row.source for d in self.draws_for(name) if d.is_declared for row in d.rows}
        for_dev = self._drawn_for_dev(name)
        return [
            labelled
            for labelled in found
            if (item := labelled.item).id not in for_dev
            and (item.id, item.day) not in declared
            and (with_retired or not self.is_retired(name, item))
        ]

    def item_states(self, name: str, criterion: Criterion) -> dict[str, ItemState]:
        """Every item that has a vote, by id. Only those that changed are worked out again."""
        votes, rule = self.votes(name), VoteRule(criterion)
        key = name, rule.key
        if key not in self._states:
            self._states[key] = {}, set(votes.ids())
        states, stale = self._states[key]
        for id_ in stale:
            if state := self._state_of(name, id_, rule):
                states[id_] = state
            else:
                states.pop(id_, None)
        stale.clear()
        return states

    def votes(self, name: str, audit: str = "") -> Votes:
        return self._votes[name, audit]

    def blind_votes(self, audit: str) -> BlindVotes:
        """Those of a held-out draw that count: its voters had not seen the row's verdict."""
        return self._blind_votes[audit]

    def audits(self, name: str) -> list[str]:
        """All that a criterion's votes are filed under."""
        return ["", *(draw.id for draw in self.draws_for(name, "test"))]

    def counted(
        self, name: str, id_: str, audit: str = "", for_row: Sighting | None = None
    ) -> Sequence[TimedVote]:
        """The part of an item's history that counts: for a held-out label, the blind votes.

        Train and dev are tuned on, so every vote counts there, but not `for_row`, a held-out row
        that takes this item's label.
        """
        if audit:
            return self.blind_votes(audit).history(id_)
        history = self.votes(name).history(id_)
        if not history or not (for_row or self._is_in_test(name, id_)):
            return history
        return [c for c in history if not self.is_late(c.vote, c.at, for_row)]

    def counted_votes(
        self, name: str, id_: str, audit: str = "", for_row: Sighting | None = None
    ) -> list[Vote]:
        return standing(cast.vote for cast in self.counted(name, id_, audit, for_row))

    def is_late(self, vote: Vote, at: int | None = None, for_row: Sighting | None = None) -> bool:
        """Whether a sight of the verdict keeps a vote from counting, if given then or else now."""
        name, id_, voter = vote.criterion, vote.id, vote.annotator
        if vote.audit:
            return self.blind_votes(vote.audit).is_late(vote, at)
        item = self.items.get(id_)
        own = Sighting(id_, item.day if item else None)
        if for_row and (self.seen.by(voter, for_row, at) or self.seen.by(voter, own, at)):
            return True
        if not self._is_in_test(name, id_):
            return False
        if id_ in self.verdict_shown_at and (at is None or self.verdict_shown_at[id_] <= at):
            return True
        # Its first labels count. To drop those would thin test of the failures that people read.
        first = self._first_voted_at.get((name, id_))
        return first not in (None, at) and self.seen.by(voter, own, at)

    def draws_for(self, name: str, purpose: str | None = None) -> list[Draw]:
        """Oldest first."""
        draws = self.draws.values()
        return [
            draw for draw in draws if draw.criterion == name and purpose in (None, draw.purpose)
        ]

    def retired_before(self, name: str) -> date | None:
        return self._retired_before.get(name)

    def is_retired(self, name: str, item: Item) -> bool:
        """Whether a held-out item is older than the cut-off."""
        before = self.retired_before(name)
        return before is not None and (item.day or self.labelled_on(name, item.id)) < before

    def labelled_on(self, name: str, id_: str) -> date:
        """The UTC date of an item's first plain vote; today, if it has none."""
        at = self._first_voted_at.get((name, id_))
        return datetime.fromtimestamp(time.time() if at is None else at // 10**6, UTC).date()

    def assignments(self, name: str) -> dict[str, SplitAssignment]:
        return self._assignments[name]

    def key_splits(self, name: str) -> dict[str, str]:
        """The split that each text and cluster belongs to.

        Where one is in two splits (two writers raced, or the template changed), the split that is
        more exposed keeps it, since what was seen there is no longer held out.
        """
        if name not in self._key_splits:
            self._key_splits[name] = {}
            for assignment in self._assignments[name].values():
                self._add_keys(assignment)
        return self._key_splits[name]

    def assign_splits(
        self, name: str, criterion: Criterion, new_items: Sequence[NewItem], change: LabelChange
    ) -> list[SplitAssignment]:
        """Stratify items by the votes in the change. One whose verdict was shown avoids test."""
        if not new_items:
            return []
        votes: dict[str, list[Vote]] = {}
        for vote in change.votes:
            if vote.criterion == name and not vote.audit:
                votes.setdefault(vote.id, []).append(vote)
        rule, just_shown = VoteRule(criterion), set(change.shown_inline)
        for_dev, labelled = self._drawn_for_dev(name), []
        for new in new_items:
            result = rule.resolve(standing(votes.get(new.id, [])))
            is_open = new.id in self.verdict_shown_at or new.id in just_shown or new.id in for_dev
            allowed = OPEN_SPLITS if is_open else new.allowed
            labelled.append(new._replace(label=result.label if result else None, allowed=allowed))
        states, splits = self.item_states(name, criterion), dict[str, str]()
        for is_drawn, shares in (False, SHARES), (True, DRAWN_SHARES):
            if own := [new for new in labelled if (new.id in for_dev) == is_drawn]:
                placed = (s[:2] for id_, s in states.items() if (id_ in for_dev) == is_drawn)
                splits |= assign(own, self.key_splits(name), placed, shares)
        return [SplitAssignment(name, new.id, splits[new.id], new.keys) for new in new_items]

    def _drawn_for_dev(self, name: str) -> set[str]:
        draws = self.draws_for(name, "dev")
        return {row.item.id for draw in draws for row in draw.rows if not row.same_as}

    def _is_in_test(self, name: str, id_: str) -> bool:
        placed = self._assignments[name].get(id_)
        return bool(placed and placed.split == "test")

    def _state_of(self, name: str, id_: str, rule: VoteRule) -> ItemState | None:
        placed, splits = self._assignments[name].get(id_), self.key_splits(name)
        is_apart = placed and all(splits[key] == placed.split for key in placed.keys)
        if placed and is_apart and (result := rule.resolve(self.counted_votes(name, id_))):
            return ItemState(placed.split, *result)
        result = rule.resolve(self.votes(name).on(id_))
        return ItemState(None, *result) if result else None

    def _reset(self) -> None:
        self.items: dict[str, Item] = {}
        self.draws: dict[str, Draw] = {}
        self._retired_before: dict[str, date] = {}
        self._first_voted_at: dict[tuple[str, str], int] = {}
        self.verdict_shown_at: dict[str, int] = {}  # by item, the first time
        self.seen = SightingIndex()
        self._blind_votes: defaultdict[str, BlindVotes] = defaultdict(lambda: BlindVotes(self.seen))
        self._votes: defaultdict[tuple[str, str], Votes] = defaultdict(Votes)
        self._assignments: defaultdict[str, dict[str, SplitAssignment]] = defaultdict(dict)
        self._key_splits: dict[str, dict[str, str]] = {}
        self._states: dict[Hashable, tuple[dict[str, ItemState], set[str]]] = {}

    def _apply(self, change: LabelChange) -> None:
        self._changes.append(change)
        self.revision += bool(change.votes or change.items or change.draws or change.retirements)
        self.items.update((item.id, item) for item in change.items)
        for draw in *(as_draw(self.store, old) for old in change.audit_samples), *change.draws:
            self.draws[draw.id] = draw
            self._blind_votes[draw.id].ask(draw)
        self._retired_before.update((cut.criterion, cut.before) for cut in change.retirements)
        for id_ in change.shown_inline:
            self.verdict_shown_at.setdefault(id_, change.at)
        self.seen.add(change, self.items)
        for vote in change.votes:
            at = vote.cast_at or change.at
            self._votes[vote.criterion, vote.audit].add(vote, at)
            if vote.audit:
                self._blind_votes[vote.audit].add(vote, at)
            else:
                self._first_voted_at.setdefault((vote.criterion, vote.id), at)
        for viewing in change.viewings:
            self._votes[viewing.criterion, viewing.audit].show(viewing.annotator, viewing.id)
        for assignment in change.placements:
            self._assign(assignment)
        for _, stale in self._states.values():
            stale.update(vote.id for vote in change.votes)

    def _assign(self, assignment: SplitAssignment) -> None:
        placed = self._assignments[assignment.criterion]
        if earlier := placed.get(assignment.id):
            assignment = msgspec.structs.replace(assignment, split=earlier.split)
        placed[assignment.id] = assignment
        if earlier or (assignment.criterion in self._key_splits and self._add_keys(assignment)):
            self._key_splits.pop(assignment.criterion, None)
            self._states.clear()

    def _add_keys(self, assignment: SplitAssignment) -> bool:
        """Whether the assignment took a key from another split."""
        key_splits, took = self._key_splits[assignment.criterion], False
        for key in assignment.keys:
            earlier = key_splits.setdefault(key, assignment.split)
            if SPLITS.index(assignment.split) < SPLITS.index(earlier):
                key_splits[key], took = assignment.split, True
        return took
