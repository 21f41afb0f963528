"""Labelling one trace at a time: screens, saves, skips and undo, for several people at once."""

import time
from collections import defaultdict, deque
from contextlib import suppress
from typing import NamedTuple

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged, suggest
from judgelib.judge.reply import Verdict
from judgelib.labelling import queues
from judgelib.labelling.blinding import Blinding
from judgelib.labelling.candidates import newest_days
from judgelib.labelling.entries import Address, record_viewings
from judgelib.labelling.inline import InlineVerdicts, inline_criteria
from judgelib.labelling.lanes import PATIENCE, NotReady, patiently
from judgelib.labelling.queues import DEV, DRAWN, NEW, SECOND, TIES, Queue
from judgelib.labelling.rendering import Rendering
from judgelib.labelling.screen import Question, Saved, Screen, ShownTrace, Tab, Undone, View
from judgelib.labelling.seats import Seat, Seats
from judgelib.labelling.sightings import Sightings
from judgelib.labelling.stream import DrawnStream
from judgelib.labelling.stream import DrawnTrace as Trace
from judgelib.labelling.trace import lay_out
from judgelib.labels.items import ItemView
from judgelib.labels.records import LabelChange, Link, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.labels.votes import annotator_key, vote_by
from judgelib.store.forgotten import ForgottenIds, forgotten_ids

_SAVE_PATIENCE = 5.0  # for a row that must first be read from the logs
MOST_UNREADABLE = 500  # a template that fails on so many, and has fitted none, fits no row
_MOST_STEPS = 200


class LabellingTask(NamedTuple):
    """Who is labelling what, and in which browser tab."""

    annotator: str
    queue: str
    tab: str = ""

    @property
    def seat(self) -> Seat:
        return Seat(annotator_key(self.annotator), self.tab)


class _Step(NamedTuple):
    key: str
    id: str
    vote: Vote | None = None  # None for a skip
    earlier: str | None = None  # the label that it replaced


class LabellingSession:
    """The labelling page's state. A save is stored at once; skips and undo live in memory."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        with shared.open() as labels:
            self._config, self._shared, self._labels = config, shared, labels
        self.stream, self.inline = DrawnStream(config, shared), InlineVerdicts(config)
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._blinding = Blinding(config, labels, self._views)
        self._sightings, self._seats = Sightings(config, shared), Seats()
        sources = config, labels, self.stream
        self._dev, self._ties = queues.ForDev(*sources), queues.Ties(*sources)
        self._queues: dict[str, Queue] = {
            DRAWN: queues.Drawn(*sources),
            NEW: queues.Random(*sources),
            DEV: self._dev,
            SECOND: queues.SecondOpinions(*sources),
            TIES: self._ties,
        }
        self._rendering = {queue: Rendering(self._views) for queue in self._queues}
        self._skips = defaultdict[tuple[str, str], set[str]](set)
        self._steps = defaultdict[LabellingTask, deque[_Step]](lambda: deque(maxlen=_MOST_STEPS))

    def why_none_drawn(self, annotator: str) -> str | None:
        """None if there are drawn traces to label, or a published day to draw them from."""
        try:
            newest_days(self._labels.store, *self._views)
        except InputError as error:
            with self._shared.open() as labels:
                return None if any(self.stream.waiting(labels, annotator)) else str(error)
        return None

    def screen(self, task: LabellingTask, key: str = "") -> Screen:
        """With the trace that has this key, if it still waits and is free, or else the next."""
        forgotten = forgotten_ids(self._labels.store)

        def look() -> tuple[Screen, Trace | None]:
            with self._shared.open():
                screen = Screen()
                return screen, self._choose(task, key, screen, forgotten)

        try:
            screen, trace = patiently(look, PATIENCE)
        except NotReady:
            screen, trace = Screen(is_loading=True), None
        with self._shared.open(refresh=False):
            screen.trace = trace and self._shown(task, trace)
            self._describe(task, screen, forgotten)
        if trace and screen.trace:
            for names, parts, _ in screen.trace.views:  # slow, so not while others wait
                parts += lay_out(self._views[names[0]], trace.item)
        return screen

    def hold(self, task: LabellingTask, key: str) -> str | None:
        """Keep a trace for this tab, or say why it cannot be kept."""
        with self._shared.open(), suppress(NotReady):
            if not (trace := self._queue(task).wanted(task.annotator, key)):
                return "has been labelled meanwhile"
            if rival := self._seats.rival(task.seat, trace.item.id):
                is_own = rival.annotator == task.seat.annotator
                return "is open in your other tab" if is_own else "is now with a colleague"
            self._seats.hold(task.seat, trace.item.id)
        return None

    def leave(self, task: LabellingTask) -> None:
        with self._shared.open(refresh=False):
            self._seats.leave(task.seat)

    def save(self, task: LabellingTask, key: str, name: str, label: str, note: str = "") -> Saved:
        known, queue = self._config.criterion(name).labels, self._queue(task)
        if (chosen := Choices(known).match(label)) is None:
            raise InputError(f"{label[:40]!r} is no label. {suggest(label, known)}")
        trace = self._find(task, key)
        if name not in trace.links:
            raise InputError(f"{trace.item.id} was not drawn for {name}.")
        audit, id_ = link = trace.links[name]
        with self._shared.open() as labels:
            earlier, before = queue.vote(task.annotator, name, link), self._result(name, link)
            others = [vote.annotator for vote in labels.votes(name, audit).on(id_)]
            vote = Vote(name, id_, task.annotator, chosen, note.strip(), audit)
            if not earlier or (earlier.label, earlier.note) != (chosen, vote.note):
                labels.record(self._blinding.change_for(vote, trace.item))
            if not earlier or earlier.label != chosen:
                self._steps[task].append(_Step(key, id_, vote, earlier and earlier.label))
            self._skipped(task).discard(key)
            address, after = Address(name, id_, audit), self._result(name, link)
            if after == "tie":  # to be told of it is to learn the other vote
                record_viewings(labels, task.annotator, [address])
            is_overtaken = before == "label" and not earlier and task.queue != SECOND
            return Saved(
                address,
                chosen,
                is_tie=after == "tie",
                was_tie=before == "tie",
                labelled_meanwhile=others if is_overtaken else [],
                is_late=bool(audit and vote_by(task.annotator, labels.blind_votes(audit).late(id_))),
            )

    def skip(self, task: LabellingTask, key: str) -> str:
        """Returns the trace's id."""
        id_ = self._find(task, key).item.id
        with self._shared.open(refresh=False):
            self._skipped(task).add(key)
            self._steps[task].append(_Step(key, id_))
        return id_

    def revisit_skipped(self, task: LabellingTask) -> None:
        with self._shared.open(refresh=False):
            self._skipped(task).clear()

    def undo(self, task: LabellingTask) -> Undone | None:
        """Take back this tab's last save or skip. The item keeps its split."""
        queue = self._queue(task)
        with self._shared.open() as labels:
            if not (steps := self._steps[task]):
                return None
            key, id_, saved, earlier = steps[-1]
            vote = saved and queue.vote(task.annotator, saved.criterion, Link(saved.audit, id_))
            if saved and not (vote and vote.label == saved.label):
                steps.pop()
                raise InputError(f"Your label of {id_} has been changed since, so it stays.")
            if vote:
                note = vote.note if earlier else ""
                back = Vote(vote.criterion, id_, task.annotator, earlier, note, vote.audit)
                labels.record(LabelChange(votes=[back]))
            steps.pop()
            self._skipped(task).discard(key)
            return Undone(key, id_, vote)

    def reveal(self, task: LabellingTask, key: str, name: str) -> Verdict | None:
        """The judge's verdict, where it may be shown. Raises NotReady until there is an answer."""
        trace = self._find(task, key)
        item = trace.item
        with self._shared.open():
            if name not in inline_criteria(self._config) or self._is_blind(trace):
                return None
        verdict = patiently(lambda: self.inline.verdict(name, item), PATIENCE)
        if verdict is None or any(self._sightings.withheld([item], name)):
            return None
        self._sightings.record(task.annotator, [item], name)
        with self._shared.open() as labels:
            # While the judge was thinking, someone may have put the item in test.
            if self._is_blind(trace) or item.id in forgotten_ids(labels.store):
                return None
            if item.id not in labels.verdict_shown_at:
                labels.record(LabelChange(sightings=[item.id]))
        return verdict

    def _queue(self, task: LabellingTask) -> Queue:
        if task.queue not in self._queues:
            advice = suggest(task.queue, self._queues)
            raise InputError(f"There is no queue {task.queue[:40]!r}. {advice}")
        return self._queues[task.queue]

    def _skipped(self, task: LabellingTask) -> set[str]:
        return self._skips[task.seat.annotator, task.queue]

    def _result(self, name: str, link: Link) -> str:
        result = self._ties.results(name, link.audit).get(link.id)
        return "" if not (result and result.agreement) else "label" if result.label else "tie"

    def _is_blind(self, trace: Trace) -> bool:
        return _is_drawn(trace) or self._blinding.is_blind(trace.item)

    def _find(self, task: LabellingTask, key: str) -> Trace:
        def find() -> Trace | None:
            with self._shared.open(refresh=False):
                return self._queue(task).find(key)

        try:
            trace = patiently(find, _SAVE_PATIENCE)
        except NotReady:
            raise InputError("The logs are still being read. Try again shortly.") from None
        if trace is None:
            raise InputError(f"There is no item {key[:80]!r} to label. Reload the page.")
        return trace

    def _choose(
        self, task: LabellingTask, key: str, screen: Screen, forgotten: ForgottenIds
    ) -> Trace | None:
        """The trace that this tab now holds. If there is none, the screen is told why."""
        queue, seat, skipped = self._queue(task), task.seat, self._skipped(task)
        rendering, deadline = self._rendering[task.queue], time.monotonic() + PATIENCE
        self._seats.leave(seat)

        def take(trace: Trace) -> bool:
            if is_fit := trace.item.id not in forgotten and bool(rendering.texts(trace)):
                self._seats.hold(seat, trace.item.id)
            return is_fit

        try:
            trace = queue.wanted(task.annotator, key) if key and key not in skipped else None
            if trace and not self._seats.rival(seat, trace.item.id) and take(trace):
                return trace
            taken, unreadable = set(self._seats.others(seat).values()), 0
            for trace in queue.waiting(task.annotator):
                if trace.key in skipped:
                    continue
                is_known = all(rendering.reason(name, trace) for name in trace.links)
                if trace.item.id in taken:
                    screen.elsewhere += 1
                elif take(trace):
                    return trace
                elif (unreadable := unreadable + 1) >= MOST_UNREADABLE and not rendering.has_fitted:
                    break
                elif not is_known and trace.item.id not in forgotten and time.monotonic() > deadline:
                    raise NotReady
            screen.fits_no_row = not rendering.has_fitted and bool(rendering.passed_over())
            screen.problem = queue.exhausted(task.annotator)
        except (InputError, LogsChanged) as error:
            screen.problem = str(error)
        return None

    def _shown(self, task: LabellingTask, wanted: Trace) -> ShownTrace:
        """It asks for what is wanted, and lets the person change the labels that they have given."""
        queue, rendering = self._queue(task), self._rendering[task.queue]
        every = (queue.find(wanted.key) or wanted).links
        votes = {name: queue.vote(task.annotator, name, link) for name, link in every.items()}
        links = {name: link for name, link in every.items() if name in wanted.links or votes[name]}
        texts = rendering.texts(wanted._replace(links=links))
        views = [
            View([name for name in texts if texts[name] == text], [], text)
            for text in dict.fromkeys(texts.values())
        ]
        inline = [] if _is_drawn(wanted) else inline_criteria(self._config)
        mode = "hidden" if inline and self._is_blind(wanted) else "shown"
        questions = [
            Question(name, number, votes[name], mode if name in inline else "")
            for name in self._views
            for number, view in enumerate(views)
            if name in view.criteria
        ]
        not_asked = {
            name: rendering.reason(name, wanted) or "" for name in self._views if name not in texts
        }
        return ShownTrace(wanted.key, wanted.item.id, _is_drawn(wanted), questions, views, not_asked)

    def _describe(self, task: LabellingTask, screen: Screen, forgotten: ForgottenIds) -> None:
        ties = [tie for tie in self._ties.every() if tie.id not in forgotten]
        counts = {DEV: self._dev.count(), TIES: len(ties)}
        screen.tabs = [
            Tab(name, queue.title, counts.get(name))
            for name, queue in self._queues.items()
            if name != DEV or counts[DEV] or task.queue == DEV
        ]
        screen.own_ties = [
            tie
            for tie in (ties if task.queue == TIES else ())
            if self._ties.vote(task.annotator, tie.criterion, Link(tie.audit, tie.id))
        ]
        screen.skipped = len(self._skipped(task))
        screen.passed_over = self._rendering[task.queue].passed_over()


def _is_drawn(trace: Trace) -> bool:
    return any(link.audit for link in trace.links.values())
