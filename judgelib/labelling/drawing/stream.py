"""The drawn stream: the most useful next trace, for all criteria at once, and without end."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged
from judgelib.labelling.drawing.candidates import find_candidates, newest_days
from judgelib.labelling.drawing.choosing import RowChooser
from judgelib.labelling.drawing.forecast import MORE_LABELS, Forecast, forecast
from judgelib.labelling.drawing.published import Published, read_newest
from judgelib.labelling.drawing.waiting import open_rows, rounds
from judgelib.labels.items import KEY_DIGITS
from judgelib.labels.records import Draw, DrawnRow, Item, LabelChange, Link, span
from judgelib.labels.rounds import Round, is_outdated, replaces
from judgelib.labels.seen import EVERYONE
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.store.formats import DamagedFile, digest
from judgelib.threads import OneAtATime

ROUND_SIZE, FEW_LEFT = 50, 25  # traces
MOST_AHEAD = 100  # for one criterion, since pages keep back the verdicts of rows that wait
_PAUSE = 60  # seconds between looks for newer days, and between tries that drew nothing
log = logging.getLogger(__name__)


class Trace(NamedTuple):
    """An item to label, and where its labels go."""

    key: str  # its id or, if it is drawn, its place. It outlasts a restart
    item: Item
    links: dict[str, Link]  # by criterion, the `audit` and `id` of its vote. Ask for no others


class _Need(NamedTuple):
    has_few: bool  # traces left for one person
    criteria: list[str]  # to draw for: those whose labellers are not far behind


class DrawnStream:
    """Asks for what is left of the held-out draws, and draws more before they run out."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        # For slow work, so that no save waits. To read one for each would stall every thread,
        # while the garbage collector walked it.
        self._own = SharedLabels(config)
        self._topping_up = OneAtATime[None]()
        self._tried: object = None
        self._look_after = 0.0
        self.problem: str | None = None  # why the last `top_up` could draw nothing

    def waiting(self, labels: LabelStore, annotator: str) -> Iterator[Trace]:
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

    def find(self, labels: LabelStore, key: str) -> Trace | None:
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

    def forecasts(self, more: int = MORE_LABELS) -> list[Forecast]:
        """One for each criterion, which is slow."""
        found = []
        for name in self._config.criteria:
            with self._own.open() as labels:  # a draw may go in between
                found.append(forecast(self._config, labels, name, more))
        return found

    def top_up_soon(self, labels: LabelStore, annotator: str, skipped: Set[str]) -> None:
        """`top_up` in the background. Raises StillWorking until it has ended."""
        state = annotator, frozenset(skipped)
        self._topping_up.result((labels.revision, state), partial(self.top_up, *state))

    def top_up(self, annotator: str = EVERYONE, skipped: Set[str] = frozenset()) -> None:
        """Draw more if few are left, which is slow. Then rows wait, or `problem` says why not."""
        try:
            self._top_up(annotator, skipped)
        except Exception as error:  # in the background, nobody may ever ask how it went
            self.problem = str(error) or repr(error)
            if not isinstance(error, InputError | LogsChanged | DamagedFile):
                log.exception("Drawing traces failed")

    def _top_up(self, annotator: str, skipped: Set[str]) -> None:
        with self._shared.open() as labels:
            need, known = self._need(labels, annotator, skipped), len(labels.draws)
        self.problem = self.problem if need.has_few else None
        if not need.criteria or (not need.has_few and time.monotonic() < self._look_after):
            return
        days = read_newest(self._config)
        # A try that came to nothing is repeated only if rows are needed, and after a pause.
        state = days, known, need, annotator
        is_futile = state == self._tried
        if is_futile and time.monotonic() < self._look_after:
            return
        self._tried, self._look_after = state, time.monotonic() + _PAUSE
        with self._shared.open() as labels:
            if not need.has_few and (is_futile or not self._is_behind(labels, days, need.criteria)):
                return
        with self._own.open() as labels:
            draws = self._draw(labels, annotator, need.criteria)
        with self._shared.open() as labels:
            # Another server may have been quicker, and every row that is drawn is held out.
            last = _last_round(self._config, labels)
            if self._need(labels, annotator, skipped).has_few or replaces(draws, last):
                labels.record(LabelChange(draws=draws))
        self.problem = None

    def _need(self, labels: LabelStore, annotator: str, skipped: Set[str]) -> _Need:
        """By the stream's own rows. A sheet is for one criterion, and may be out with someone."""
        every, left, ahead = rounds(self._config, labels), 0, Counter[str]()
        for name, place, rows in open_rows(self._config, labels):
            names = [
                draw.criterion
                for draw, row, is_ahead, _ in rows
                if draw.stream and is_ahead and not labels.seen.by(annotator, row.sighting)
            ]
            ahead.update(names)
            # Someone who has left a trace will not go back for its other criteria.
            if names and trace_key(name, place) not in skipped:
                votes = ((labels.votes(d.criterion, d.id), d.rows[place]) for d in every[name])
                left += not any(own.by(annotator, row.item.id) for own, row in votes)
        criteria = [name for name in self._config.criteria if ahead[name] < MOST_AHEAD]
        return _Need(left < FEW_LEFT, criteria)

    def _is_behind(self, labels: LabelStore, days: Published, names: list[str]) -> bool:
        """Whether a round from these days may replace the last."""
        if not (days and (last := _last_round(self._config, labels))):
            return False
        newest = max(days)
        common = {
            text.key[:KEY_DIGITS] for own in days[newest].values() for text in own.common_texts
        }
        new = common.difference(row.text for draw in labels.draws.values() for row in draw.rows)
        criteria = {name for own in days.values() for name in own if name in names}
        return is_outdated(last, newest, criteria, has_common_text=bool(new))

    def _draw(self, labels: LabelStore, annotator: str, names: list[str]) -> Round:
        config, period = self._config, newest_days(labels.store, *names)
        random = np.random.default_rng(int(digest([config.statistics.seed, [*labels.draws]]), 16))
        candidates = find_candidates(config, names, period, ROUND_SIZE, random, seen=labels.seen)
        # Two servers that draw the same rows at once store one round.
        name = f"s_{digest([[*labels.draws], candidates.rows, period])[:10]}"
        ids = {criterion: f"{name}-{number}" for number, criterion in enumerate(names, 1)}
        every = rounds(config, labels)
        # Rounds of older days or fewer criteria may be given up for this one.
        pending = [
            own[:2]
            for other, _, rows in open_rows(config, labels)
            if rows[0].draw.stream
            and rows[0].draw.last == period.last
            and not {draw.criterion for draw in every[other]} < candidates.criteria.keys()
            for own in rows
            if own.draw.criterion in candidates.criteria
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


def _trace(name: str, place: int, rows: Sequence[tuple[Draw, DrawnRow]]) -> Trace:
    links = {draw.criterion: Link(draw.id, row.item.id) for draw, row in rows}
    return Trace(trace_key(name, place), rows[0][1].item, links)


def trace_key(name: str, place: int) -> str:
    return f"{name}/{place + 1}"
