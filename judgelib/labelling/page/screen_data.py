"""What the labelling page shows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from judgelib.labelling.entries import VoteKey
from judgelib.labelling.layout.trace import Part
from judgelib.labels.records import Vote


class Question(NamedTuple):
    """A criterion of the trace that is on the screen."""

    criterion: str
    view: int  # its place among the trace's views
    own_vote: Vote | None
    inline: str  # "shown", "hidden", or blank where inline mode does not apply


class View(NamedTuple):
    """A trace as the template of some criteria has it."""

    criteria: list[str]
    parts: list[Part]
    text: str  # as the judge is shown it


class ShownTrace(NamedTuple):
    """A trace as one annotator sees it."""

    key: str
    id: str
    is_drawn: bool
    questions: list[Question]
    views: list[View]
    not_asked: dict[str, str]  # why, by criterion


class Tab(NamedTuple):
    """A queue, and how many wait in it, if that is told."""

    queue: str
    title: str
    waiting: int | None


class PassedOver(NamedTuple):
    """The traces of a queue on which one criterion's template has failed so far."""

    criterion: str
    traces: int
    id: str  # of the last
    reason: str


@dataclass
class Screen:
    """With no trace and no reason, the queue is done."""

    trace: ShownTrace | None = None
    is_loading: bool = False
    problem: str | None = None
    fits_no_row: bool = False
    elsewhere: int = 0  # traces that wait, but are on other screens
    skipped: int = 0
    passed_over: list[PassedOver] = field(default_factory=list)
    tabs: list[Tab] = field(default_factory=list)
    own_ties: list[VoteKey] = field(default_factory=list)
