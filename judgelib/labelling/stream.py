"""The drawn stream: the most useful next trace, for all criteria at once, and without end."""

import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged
from judgelib.labelling.sampling import _draw, draw_period
from judgelib.labelling.waiting import open_rows, rounds
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange, Link
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore

ROUND_SIZE, FEW_LEFT = 50, 25  # traces


class DrawnTrace(NamedTuple):
    """A trace to label blind."""

    key: str  # for `DrawnStream.find`; it outlasts a restart
    item: Item
    links: dict[str, Link]  # by criterion, the `audit` and `id` of its vote. Ask for no others


class DrawnStream:
    """Asks for what is left of the held-out draws, and draws more before they run out."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        self._drawing = threading.Lock()
        self.problem: str | None = None  # why the last `top_up` could draw nothing

    def waiting(self, labels: LabelStore, annotator: str) -> Iterator[DrawnTrace]:
        """In order. Pass over only what was skipped or is on a screen: it is unknown meanwhile."""
        for name, place, rows in open_rows(self._config, labels):
            wanted = [
                (draw, row)
                for draw, row, _, is_past_gap in rows
                if not is_past_gap
                and not labels.votes(draw.criterion, draw.id).by(annotator, row.item.id)
                and not labels.seen.by(annotator, row.sighting)
            ]
            if wanted:
                yield _trace(name, place, wanted)

    def find(self, labels: LabelStore, key: str) -> DrawnTrace | None:
        """With every criterion that it was drawn for, whether or not that has its label."""
        name, _, number = key.rpartition("/")
        place = int(number) - 1 if number.isdecimal() and len(number) < 10 else -1
        draws = rounds(self._config, labels).get(name, [])
        rows = [(draw, draw.rows[place]) for draw in draws if 0 <= place < len(draw.rows)]
        asked = [(draw, row) for draw, row in rows if not row.same_as]
        return _trace(name, place, asked) if asked else None

    def labelled_by(self, labels: LabelStore, annotator: str) -> int:
        """How many drawn traces have a label of theirs."""
        every = rounds(self._config, labels).values()
        votes = ([labels.votes(draw.criterion, draw.id) for draw in draws] for draws in every)
        return sum(
            len({id_ for own in some for id_ in own.ids() if own.by(annotator, id_)})
            for some in votes
        )

    def top_up(self) -> None:
        """Draw more if few are left. That is slow, so call it in a thread, as often as you like.

        A call waits for any that is under way, so afterwards rows wait or `problem` says why not.
        """
        with self._drawing:
            with self._shared.open() as labels:
                places = open_rows(self._config, labels)
                if sum(any(row.is_ahead for row in rows) for _, _, rows in places) >= FEW_LEFT:
                    return
            try:
                own, name = LabelStore(labels.store, self._config), next(iter(self._config.criteria))
                period = draw_period(self._config, name, None, None)
                draw, _ = _draw(self._config, own, name, period, ROUND_SIZE, "test", None)
                with self._shared.open() as labels:
                    labels.record(LabelChange(draws=[draw]))
                self.problem = None
            except (InputError, LogsChanged) as error:
                self.problem = str(error)


def _trace(name: str, place: int, rows: Iterable[tuple[Draw, DrawnRow]]) -> DrawnTrace:
    items = {draw: row.item for draw, row in (((d.criterion, d.id), row) for d, row in rows)}
    links = {criterion: Link(audit, item.id) for (criterion, audit), item in items.items()}
    return DrawnTrace(f"{name}/{place + 1}", next(iter(items.values())), links)
