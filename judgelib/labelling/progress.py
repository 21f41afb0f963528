"""How far each draw has come, for `labels status` and for an import."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from judgelib.config.criterion import Criterion
from judgelib.labels.draws import LONGEST_GAP, draw_state
from judgelib.labels.records import FORGOTTEN, Draw, span
from judgelib.labels.store import LabelStore

_MANY_UNKNOWN = 0.05
_SUMMED = "labelled", "unknown", "repeats", "retired", "not_blind"


@dataclass(frozen=True)
class AuditProgress:
    """How much of a draw is labelled."""

    id: str
    day: date  # the first of its period
    last: date
    purpose: str
    is_declared: bool  # by `labels import --random`
    version: str
    size: int  # the rows that need a label
    labelled: int
    unknown: int  # skipped or tied, in the part that counts
    waiting: int  # labels after a long gap, which do not count yet
    repeats: int  # further rows, which take another row's label
    retired: int  # of its labels
    not_blind: int = 0  # of the unknown rows, those labelled only after their verdict was shown
    is_stream: bool = False  # all that the labelling page has drawn, as one

    @property
    def period(self) -> str:
        return span(self.day, self.last)


def progress_of(label_store: LabelStore, draw: Draw, criterion: Criterion) -> AuditProgress:
    state, is_held_out = draw_state(label_store, draw, criterion), draw.purpose == "test"
    late = label_store.blind_votes(draw.id).late
    labelled = [draw.rows[place].item for place in state.asked if state.labels[place]]
    return AuditProgress(
        id=draw.id,
        day=draw.first,
        last=draw.last,
        purpose=draw.purpose,
        is_declared=draw.is_declared,
        version=draw.version,
        size=len(state.asked),
        labelled=len(labelled),
        unknown=state.unknown if is_held_out else 0,
        waiting=state.waiting if is_held_out else 0,
        repeats=sum(row.same_as not in (None, FORGOTTEN) for row in draw.rows),
        retired=sum(is_held_out and label_store.is_retired(draw.criterion, i) for i in labelled),
        not_blind=sum(bool(late(draw.rows[place].item.id)) for place in state.open),
        is_stream=bool(draw.stream),
    )


def progress_of_all(
    label_store: LabelStore, draws: Iterable[Draw], criterion: Criterion
) -> list[AuditProgress]:
    """The stream's rounds come last, as one, whose size is the rows that it has asked for."""
    every = [progress_of(label_store, draw, criterion) for draw in draws]
    found, rounds = ([own for own in every if own.is_stream is kind] for kind in (False, True))
    if not rounds:
        return found
    sums: dict[str, Any] = {name: sum(getattr(own, name) for own in rounds) for name in _SUMMED}
    size, first = sums["labelled"] + sums["unknown"], min(own.day for own in rounds)
    return [*found, replace(rounds[-1], id="stream", day=first, size=size, **sums)]


def progress_warnings(draw: AuditProgress) -> Iterator[str]:
    if draw.retired and draw.retired == draw.labelled:
        return
    if draw.waiting:
        yield (
            f"{draw.waiting:,} labels of the draw of {draw.period} wait, and do not count yet: "
            f"{LONGEST_GAP} or more rows in a row before them have none. Label the sheet from the "
            "top, in its own order."
        )
    if draw.not_blind:
        yield (
            f"{draw.not_blind:,} rows of the draw of {draw.period} were labelled only by someone "
            "who had been shown their verdict. Each is unknown until someone else labels it."
        )
    if draw.unknown - draw.not_blind > _MANY_UNKNOWN * (draw.labelled - draw.waiting):
        yield (
            f"{draw.unknown - draw.not_blind:,} rows of the draw of {draw.period} are skipped or tied. "
            "Each is unknown, and widens the interval, so label them before you draw more."
        )
