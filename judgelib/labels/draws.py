"""The labels of a draw, and how much of it counts before it is finished."""

from collections.abc import Callable, Container
from itertools import chain
from typing import NamedTuple

from judgelib.config.criterion import Criterion
from judgelib.labels.records import FORGOTTEN, Draw, DrawnBy, DrawnRow, Item
from judgelib.labels.rounds import asked_after
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import VoteRule
from judgelib.store.item_ids import dated_ids

LONGEST_GAP = 20  # so many asked rows in a row with no vote were not skipped, but never read


class DrawnLabel(NamedTuple):
    """A row of a held-out draw, as the estimator takes it."""

    item: Item  # .day is always set
    label: str | None  # None: skipped or tied, so unknown
    weight: float  # share of the traffic over share of the draw; 0 for a text asked out of turn
    day_rows: int  # n_rows of its day when drawn; 0 if not known
    is_repeat: bool  # it takes its label from another row with the same text
    logged_id: str = ""  # if its item had to take another
    verdict: DrawnBy | None = None


class DrawState(NamedTuple):
    """How far a draw's labelling has come. Places count from 0."""

    labels: list[str | None]  # of every row
    reached: int  # how many of the first rows count
    asked: list[int]  # the places of the rows that need a label of their own

    @property
    def open(self) -> list[int]:
        """The asked places that are blank or tied."""
        return [place for place in self.asked if self.labels[place] is None]

    @property
    def unknown(self) -> int:
        return sum(place < self.reached for place in self.open)

    @property
    def waiting(self) -> int:
        """Labels that lie beyond a long gap."""
        return sum(place >= self.reached for place in self.asked if self.labels[place])


def drawn_labels(
    label_store: LabelStore, name: str, criterion: Criterion
) -> list[list[DrawnLabel]]:
    """For each held-out draw, oldest first: the rows that are reached and not retired, in order."""
    found = []
    for draw in label_store.draws_for(name, "test"):
        labels, reached, _ = draw_state(label_store, draw, criterion)
        found.append(
            [
                DrawnLabel(
                    row.item,
                    label,
                    row.weight,
                    draw.rows_on(row),
                    bool(row.same_as),
                    row.logged_id,
                    row.verdict,
                )
                for row, label in zip(draw.rows[:reached], labels, strict=False)
                if row.same_as != FORGOTTEN and not label_store.is_retired(name, row.item)
            ]
        )
    return found


def draw_numbers(label_store: LabelStore, name: str) -> list[int]:
    """Of each held-out draw. The stream's rounds of the same days take the first one's.

    They are one draw, made in parts. Tested against each other, they would give hints by chance.
    """
    firsts: dict[object, int] = {}
    return [
        firsts.setdefault((*draw.day_rows.items(),) if draw.stream else draw.id, number)
        for number, draw in enumerate(label_store.draws_for(name, "test"))
    ]


def dev_weights(label_store: LabelStore, name: str, criterion: Criterion) -> dict[str, float]:
    """By id, for the items that draws for dev have weighted. Any other weighs 1."""
    weights: dict[str, float] = {}
    for draw in label_store.draws_for(name, "dev"):
        reached = draw_state(label_store, draw, criterion).reached
        for place, row in enumerate(draw.rows):
            if not row.same_as:
                weights[row.item.id] = weights.get(row.item.id, 0) + row.weight
            elif place < reached and not row.same_as.audit:
                weights[row.same_as.id] = weights.get(row.same_as.id, 1) + row.weight
    return weights


def open_draws(
    label_store: LabelStore, name: str, criterion: Criterion
) -> list[tuple[Draw, list[int]]]:
    """Unfinished sheets that are not wholly retired, each with the places that need a label."""
    before = label_store.retired_before(name)
    return [
        (draw, places)
        for draw in label_store.draws_for(name)
        if not draw.stream
        and not (draw.audit and before and draw.last < before)
        and (places := draw_state(label_store, draw, criterion).open)
    ]


def new_row(item: Item, weight: float, is_taken: Callable[[str], bool]) -> DrawnRow:
    """Ids are unique only within a day, so one that is taken gets its day added."""
    ids = chain([item.id], dated_ids(item.id, item.day))
    if (free := next(id_ for id_ in ids if not is_taken(id_))) == item.id:
        return DrawnRow(item, weight)
    return DrawnRow(Item(free, item.fields, item.day), weight, logged_id=item.id)


def draw_state(label_store: LabelStore, draw: Draw, criterion: Criterion) -> DrawState:
    name, rule = draw.criterion, VoteRule(criterion)
    plain = label_store.item_states(name, criterion)

    def label(row: DrawnRow) -> str | None:
        audit, id_ = row.same_as or (draw.audit, row.item.id)
        if audit:
            result = label_store.blind_votes(audit).results(rule).get(id_)
        elif draw.audit:
            result = rule.resolve(label_store.counted_votes(name, id_, for_row=row.sighting))
        else:
            return plain[id_].label if id_ in plain else None
        return result.label if result else None

    voted = label_store.blind_votes(draw.id).results(rule) if draw.audit else plain
    asked = [place for place, row in enumerate(draw.rows) if not row.same_as]
    return DrawState(list(map(label, draw.rows)), rows_reached(label_store, draw, voted), asked)


def rows_reached(label_store: LabelStore, draw: Draw, voted: Container[str]) -> int:
    """How many of a draw's first rows count. Those among them that have no label are unknown."""
    reached, gap, inherited = 0, 0, label_store.blind_votes(draw.id).inherited
    for place, row in enumerate(draw.rows):
        if row.same_as or row.item.id in inherited:  # nobody was asked for it in its turn
            continue
        if row.item.id in voted:
            reached, gap = place + 1, 0
        elif (gap := gap + 1) == LONGEST_GAP and not draw.stream:  # which is asked in order
            break
    if draw.is_declared or not gap:
        return len(draw.rows)
    later = asked_after(draw, label_store.draws.values())
    is_passed = any(label_store.blind_votes(other.id).is_begun for other in later)
    return len(draw.rows) if is_passed else reached
