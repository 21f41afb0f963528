"""The votes that count in a held-out draw, and the labels that they give."""

from collections import defaultdict
from collections.abc import Hashable

from judgelib.labels.records import Draw, DrawnRow, Vote
from judgelib.labels.seen import SightingIndex
from judgelib.labels.votes import Consensus, VoteRule, Votes, annotator_key

_UNKNOWN = Consensus(None, 0.0)


class BlindVotes(Votes):
    """One draw's votes, less those given after the voter saw the verdict, which pulls a label.

    A later correction or withdrawal thus leaves the first label standing. A row that has only such
    votes is unknown, as a tie is: to drop it would thin the draw of the rows that people look at.
    """

    def __init__(self, seen: SightingIndex) -> None:
        super().__init__()
        self._seen = seen
        self._rows: dict[str, DrawnRow] = {}
        self._late = Votes()
        self.inherited: set[str] = set()  # rows that took over a forgotten row's votes
        self._results: dict[Hashable, tuple[dict[str, Consensus], set[str]]] = {}
        self._is_done: dict[Hashable, bool] = {}
        self._voted = defaultdict[str, set[str]](set)

    def ask(self, draw: Draw) -> None:
        self._rows = {row.item.id: row for row in draw.rows if not row.same_as}
        self._is_done.clear()

    def is_late(self, vote: Vote, at: int | None) -> bool:
        row = self._rows.get(vote.id)
        return bool(row and self._seen.by(vote.annotator, row.sighting, at))

    def add(self, vote: Vote, at: int) -> None:
        if self.is_late(vote, at):
            self._late.add(vote, at)
        else:
            super().add(vote, at)
        if vote.cast_at:
            self.inherited.add(vote.id)
        voted = self._voted[annotator_key(vote.annotator)]
        (voted.add if vote.label else voted.discard)(vote.id)
        self._is_done.clear()
        for _, stale in self._results.values():
            stale.add(vote.id)

    def labelled_by(self, annotator: str) -> set[str]:
        """The rows that have a label of theirs, blind or not."""
        return self._voted.get(annotator_key(annotator), set())

    @property
    def is_begun(self) -> bool:
        """Whether someone has labelled a row that was asked of them."""
        return any(ids - self.inherited for ids in self._voted.values())

    def is_done(self, rule: VoteRule) -> bool:
        """Whether every row that needs a label has one."""
        if rule.key not in self._is_done:
            results = self.results(rule)
            self._is_done[rule.key] = all(results.get(id_, _UNKNOWN).label for id_ in self._rows)
        return self._is_done[rule.key]

    def late(self, id_: str) -> list[Vote]:
        """The votes on a row that do not count."""
        return self._late.on(id_)

    def results(self, rule: VoteRule) -> dict[str, Consensus]:
        """Of every row that has a vote, by id. Only those that changed are worked out again."""
        if rule.key not in self._results:
            self._results[rule.key] = {}, {*self.ids(), *self._late.ids()}
        results, stale = self._results[rule.key]
        for id_ in stale:
            if result := rule.resolve(self.on(id_)) or (self.late(id_) and _UNKNOWN):
                results[id_] = result
            else:
                results.pop(id_, None)
        stale.clear()
        return results
