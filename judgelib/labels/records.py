"""What the label store keeps. Only `forget` removes a record; `at` says which is the later."""

from datetime import date
from typing import Any, NamedTuple

import msgspec

SPLITS = ("train", "dev", "test")
PURPOSES = ("test", "dev")  # of a draw


class Item(msgspec.Struct, frozen=True):
    """A labelled row, kept whole because logs expire."""

    id: str
    fields: dict[str, Any]
    day: date | None = None


class Vote(msgspec.Struct, frozen=True, omit_defaults=True):
    """One annotator's label, which replaces their earlier one. None takes that one back."""

    criterion: str
    id: str
    annotator: str
    label: str | None
    note: str = ""
    audit: str = ""  # the held-out draw that asked for this label; blank for a plain vote
    is_ruling: bool = False  # it decides the item's label, until a later vote differs
    saw_others: bool = False  # so it is no independent opinion
    cast_at: int = 0  # if it was given for another row, which `forget` took; else its change's `at`


class VotesShown(msgspec.Struct, frozen=True, omit_defaults=True):
    """An annotator was shown other people's votes on an item."""

    criterion: str
    id: str
    annotator: str
    audit: str = ""


class SplitAssignment(msgspec.Struct, frozen=True):
    """An item's split, which never changes, and the keys that it shares with its relatives."""

    criterion: str
    id: str
    split: str
    keys: tuple[str, ...]


class Link(NamedTuple):
    """Where a label is kept."""

    audit: str  # as in its votes
    id: str


FORGOTTEN = Link("forgotten", "")  # a drawn row with this link keeps its place, and does not count


class DrawnBy(NamedTuple):
    """The verdict that a row had when it was drawn. Its text may have another on another day."""

    version: str
    label: str
    model: str | None


class Sighting(NamedTuple):
    """A row whose verdict was shown, with the keys by which its twins are known."""

    id: str
    day: date | None
    texts: tuple[str, ...] = ()


class Download(msgspec.Struct, frozen=True):
    """A file of too many verdicts to list. It stands for a sighting of all the rest of its day."""

    viewer: str
    day: date
    left_out: frozenset[str]  # digests of ids, and keys of texts
    lacks_reserve: bool


class DrawnRow(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of a draw. Its item has a day, and an id that no other row of the draw has."""

    item: Item
    weight: float  # its share of the traffic over its share of the draw
    same_as: Link | None = None  # the label of the same text, so that nobody is asked again
    logged_id: str = ""  # if its item had to take another
    verdict: DrawnBy | None = None
    text: str = ""  # its key, as in a sighting

    @property
    def source(self) -> tuple[str, date | None]:
        """Its id as the logs have it, and its day."""
        return self.logged_id or self.item.id, self.item.day

    @property
    def sighting(self) -> Sighting:
        return Sighting(*self.source, (self.text,) if self.text else ())


class Draw(msgspec.Struct, frozen=True):
    """Rows of a period in random order, each with a known chance. A later record replaces it."""

    id: str
    criterion: str
    purpose: str  # test, which is held out, or dev
    first: date
    last: date
    version: str  # of the judge of its newest day; blank if it is declared
    size: int  # as asked for
    rows: list[DrawnRow]
    day_rows: dict[date, int]  # each day's n_rows when it was drawn
    is_declared: bool = False  # a file that its owner calls a simple random sample
    aim: str = ""  # a digest of the comparison whose two sides have most of its rows, if any
    stream: str = ""  # shared by the stream's draws, one for each criterion, of the same rows

    @property
    def audit(self) -> str:
        """What its votes are filed under. Those of a draw for dev are plain."""
        return self.id if self.purpose == "test" else ""

    @property
    def period(self) -> str:
        return span(self.first, self.last)

    def rows_on(self, row: DrawnRow) -> int:
        """How many rows this one's day had; 0 if that is not known."""
        return self.day_rows.get(row.item.day or date.min, 0)


def span(first: date, last: date) -> str:
    return str(first) if first == last else f"{first} to {last}"


class Retirement(msgspec.Struct, frozen=True):
    """Held-out labels of rows before this day do not count. It replaces any earlier cut-off."""

    criterion: str
    before: date


class AuditSample(msgspec.Struct, frozen=True):
    """A draw of one day, as release 0.1.0 stored it."""

    id: str
    criterion: str
    day: date
    version: str
    passing: list[str]
    size: int  # as asked for
    judged: int  # the rows that it was drawn from
    items: list[Item]
    judge_passed: list[bool]


class LabelChange(msgspec.Struct, omit_defaults=True):
    """All that one import or one save adds. It is stored whole or not at all."""

    items: list[Item] = []
    votes: list[Vote] = []
    placements: list[SplitAssignment] = []
    shown_inline: list[str] = msgspec.field(name="sightings", default_factory=list)  # items' ids
    seen: dict[str, list[Sighting]] = {}  # by viewer; a blank name stands for everyone
    withheld: list[Sighting] = []  # rows that a page came to, and kept back
    downloads: list[Download] = []
    draws: list[Draw] = []
    audit_samples: list[AuditSample] = []
    retirements: list[Retirement] = []
    viewings: list[VotesShown] = []
    at: int = 0  # microseconds
