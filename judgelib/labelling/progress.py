"""How far each draw has come, for `labels status` and for an import."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from judgelib.config.criterion import Criterion
from judgelib.labels.draws import LONGEST_GAP, draw_state
from judgelib.labels.records import Draw, span
from judgelib.labels.store import LabelStore

_MANY_UNKNOWN = 0.05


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

    @property
    def period(self) -> str:
        return span(self.day, self.last)


def progress_of(label_store: LabelStore, draw: Draw, criterion: Criterion) -> AuditProgress:
    state, is_held_out = draw_state(label_store, draw, criterion), draw.purpose == "test"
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
        repeats=len(draw.rows) - len(state.asked),
        retired=sum(is_held_out and label_store.is_retired(draw.criterion, i) for i in labelled),
    )


def progress_warnings(draw: AuditProgress) -> Iterator[str]:
    if draw.retired and draw.retired == draw.labelled:
        return
    if draw.waiting:
        yield (
            f"{draw.waiting:,} labels of the draw of {draw.period} wait, and do not count yet: "
            f"{LONGEST_GAP} or more rows in a row before them have none. Label the sheet from the "
            "top, in its own order."
        )
    if draw.unknown > _MANY_UNKNOWN * (draw.labelled - draw.waiting):
        yield (
            f"{draw.unknown:,} rows of the draw of {draw.period} are skipped or tied. Each is "
            "unknown, and widens the interval, so label them before you draw more."
        )
