"""The drawn stream: the most useful next trace, for all criteria at once, and without end."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged
from judgelib.labelling.drawing.candidates import find_candidates, newest_days
from judgelib.labelling.drawing.choosing import RowChooser
from judgelib.labelling.drawing.published import Published, read_newest
from judgelib.labelling.drawing.waiting import Round, is_outdated, open_rows, replaces, rounds
from judgelib.labels.items import KEY_DIGITS
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange, Link, span
from judgelib.labels.seen import EVERYONE
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.store.bucket import Bucket
from judgelib.store.formats import DamagedFile, digest

ROUND_SIZE, FEW_LEFT = 50, 25  # traces
_PAUSE = 60  # seconds between looks for newer days, and between tries that drew nothing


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
        self._tried: object = None
        self._look_after = 0.0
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
        return sum(
            len(set().union(*(labels.blind_votes(draw.id).labelled_by(annotator) for draw in own)))
            for own in rounds(self._config, labels).values()
        )

    def top_up(self, annotator: str = EVERYONE) -> None:
        """Draw more if few are left. That is slow, so call it in a thread, as often as you like.

        A call waits for any that is under way, so afterwards rows wait or `problem` says why not.
        """
        with self._drawing:
            try:
                self._top_up(annotator)
            except (InputError, LogsChanged, DamagedFile) as error:
                self.problem = str(error)

    def _top_up(self, annotator: str) -> None:
        with self._shared.open() as labels:
            has_few, known = self._has_few(labels, annotator), len(labels.draws)
        self.problem = self.problem if has_few else None
        if not has_few and time.monotonic() < self._look_after:
            return
        days = read_newest(self._config)
        # A try that came to nothing is repeated only if rows are needed, and after a pause.
        state = days, known, has_few, annotator
        is_futile = state == self._tried
        if is_futile and time.monotonic() < self._look_after:
            return
        self._tried, self._look_after = state, time.monotonic() + _PAUSE
        with self._shared.open() as labels:
            if not has_few and (is_futile or not self._is_behind(labels, days)):
                return
        draws = self._draw(annotator)
        with self._shared.open() as labels:
            # Another server may have been quicker, and every row that is drawn is held out.
            last = _last_round(self._config, labels)
            if self._has_few(labels, annotator) or replaces(draws, last):
                labels.record(LabelChange(draws=draws))
        self.problem = None

    def _has_few(self, labels: LabelStore, annotator: str) -> bool:
        """Of the stream's own. A sheet is for one criterion, and may be out with someone."""
        places = (rows for *_, rows in open_rows(self._config, labels) if rows[0].draw.stream)
        ahead = (
            any(own.is_ahead and not labels.seen.by(annotator, own.row.sighting) for own in rows)
            for rows in places
        )
        return sum(ahead) < FEW_LEFT

    def _is_behind(self, labels: LabelStore, days: Published) -> bool:
        """Whether a round from these days may replace the last."""
        if not (days and (last := _last_round(self._config, labels))):
            return False
        newest = max(days)
        known = {row.text for draw in labels.draws.values() for row in draw.rows}
        common = [
            text.key[:KEY_DIGITS] for own in days[newest].values() for text in own.common_texts
        ]
        criteria = {name for own in days.values() for name in own}
        return is_outdated(last, newest, criteria, has_common_text=not known.issuperset(common))

    def _draw(self, annotator: str) -> Round:
        """From a label store of its own, so that nobody waits while the logs are read."""
        config, store = self._config, Bucket(self._config.store)
        labels, names = LabelStore(store, config), list(config.criteria)
        period = newest_days(store, *names)
        random = np.random.default_rng(int(digest([config.statistics.seed, [*labels.draws]]), 16))
        candidates = find_candidates(config, names, period, ROUND_SIZE, random, seen=labels.seen)
        # Two servers that draw the same rows at once store one round.
        name = f"s_{digest([[*labels.draws], candidates.rows, period])[:10]}"
        ids = {criterion: f"{name}-{number}" for number, criterion in enumerate(names, 1)}
        every = rounds(config, labels)
        pending = [
            own[:2]
            for other, _, rows in open_rows(config, labels)
            if rows[0].draw.stream
            and rows[0].draw.last == period.last
            and {draw.criterion for draw in every[other]} == candidates.criteria.keys()
            for own in rows
        ]
        chooser = RowChooser(config, labels, candidates, ids, "test", pending)
        draws = [replace(draw, stream=name) for draw in chooser.draws(period, ROUND_SIZE, random)]
        if all(
            row.same_as
            or labels.seen.by(annotator, row.sighting)
            or labels.is_retired(draw.criterion, row.item)
            for draw in draws
            for row in draw.rows
        ):
            raise InputError(
                f"Every trace of {span(period.first, period.last)} that can be labelled blind has "
                "been drawn. More will come when `judgelib run` publishes another day."
            )
        return draws


def _last_round(config: Config, labels: LabelStore) -> Round:
    return next((own for own in reversed(rounds(config, labels).values()) if own[0].stream), [])


def _trace(name: str, place: int, rows: Sequence[tuple[Draw, DrawnRow]]) -> DrawnTrace:
    links = {draw.criterion: Link(draw.id, row.item.id) for draw, row in rows}
    return DrawnTrace(f"{name}/{place + 1}", rows[0][1].item, links)
