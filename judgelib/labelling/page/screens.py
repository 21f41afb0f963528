"""Which trace a person is shown next, and what else is on that screen."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged, suggest
from judgelib.labelling.drawing.candidates import newest_days
from judgelib.labelling.drawing.stream import DrawnStream, Trace
from judgelib.labelling.layout.trace import lay_out
from judgelib.labelling.page import queues
from judgelib.labelling.page.holds import BrowserTab, TraceHolds
from judgelib.labelling.page.inline import inline_criteria
from judgelib.labelling.page.queues import DEV, DRAWN, NEW, SECOND, TIES, Queue
from judgelib.labelling.page.screen_data import Question, Screen, ShownTrace, Tab, View
from judgelib.labelling.page.splits import PageSplits
from judgelib.labelling.page.template_failures import TemplateFailures
from judgelib.labels.items import ItemView
from judgelib.labels.records import Link
from judgelib.labels.shared import SharedLabels
from judgelib.labels.votes import annotator_key
from judgelib.threads import PATIENCE, StillWorking, wait_for

_SAVE_PATIENCE = 5.0  # for a row that must first be read from the logs
MOST_UNREADABLE = 500  # a template that fails on so many, and has fitted none, fits no row


class LabellingTask(NamedTuple):
    """Who is labelling what, and in which browser tab."""

    annotator: str
    queue: str
    tab: str = ""

    @property
    def browser_tab(self) -> BrowserTab:
        return BrowserTab(annotator_key(self.annotator), self.tab)


class Screens:
    """Each tab gets a trace of its own. Skips and holds live in memory."""

    def __init__(
        self,
        config: Config,
        shared: SharedLabels,
        stream: DrawnStream,
        views: dict[str, ItemView],
        splits: PageSplits,
    ) -> None:
        with shared.open(refresh=False) as labels:
            self._config, self._shared, self._labels = config, shared, labels
        self._stream, self._views, self._splits, self._holds = stream, views, splits, TraceHolds()
        sources = config, labels, stream
        self._dev, self._ties = queues.ForDev(*sources), queues.Ties(*sources)
        self._queues: dict[str, Queue] = {
            DRAWN: queues.Drawn(*sources),
            NEW: queues.Random(*sources),
            DEV: self._dev,
            SECOND: queues.SecondOpinions(*sources),
            TIES: self._ties,
        }
        self._failures = {queue: TemplateFailures(self._views) for queue in self._queues}
        self._skips = defaultdict[tuple[str, str], set[str]](set)

    def why_none_drawn(self, annotator: str) -> str | None:
        """None if there are drawn traces to label, or a published day to draw them from."""
        try:
            newest_days(self._labels.store, *self._views)
        except InputError as error:
            with self._shared.open() as labels:
                return None if any(self._stream.waiting(labels, annotator)) else str(error)
        return None

    def next(self, task: LabellingTask, key: str = "") -> Screen:
        """With the trace that has this key, if it still waits and is free, or else the next."""

        def look() -> tuple[Screen, Trace | None]:
            with self._shared.open():
                screen = Screen()
                return screen, self._choose(task, key, screen)

        try:
            screen, trace = wait_for(look)
        except StillWorking:
            screen, trace = Screen(is_loading=True), None
        with self._shared.open(refresh=False):
            screen.trace = trace and self._shown(task, trace)
            self._describe(task, screen)
        if trace and screen.trace:
            for names, parts, _ in screen.trace.views:  # slow, so not while others wait
                parts += lay_out(self._views[names[0]], trace.item)
        return screen

    def hold(self, task: LabellingTask, key: str) -> str | None:
        """Keep a trace for this tab, or say why it cannot be kept."""
        with self._shared.open(), suppress(StillWorking):
            if not (trace := self.queue(task).wanted(task.annotator, key)):
                return "has been labelled meanwhile"
            if holder := self._holds.holder(task.browser_tab, trace.item.id):
                is_own = holder.annotator == task.browser_tab.annotator
                return "is open in your other tab" if is_own else "is now with a colleague"
            self._holds.hold(task.browser_tab, trace.item.id)
        return None

    def leave(self, task: LabellingTask) -> None:
        with self._shared.open(refresh=False):
            self._holds.leave(task.browser_tab)

    def top_up(self, task: LabellingTask) -> None:
        """Have the stream draw more, in the background, before this person runs out."""
        with self._shared.open(refresh=False) as labels, suppress(StillWorking):
            self._stream.top_up_soon(labels, task.annotator, self.skipped(task))

    def queue(self, task: LabellingTask) -> Queue:
        if task.queue not in self._queues:
            advice = suggest(task.queue, self._queues)
            raise InputError(f"There is no queue {task.queue[:40]!r}. {advice}")
        return self._queues[task.queue]

    def skipped(self, task: LabellingTask) -> set[str]:
        return self._skips[task.browser_tab.annotator, task.queue]

    def is_blind(self, trace: Trace) -> bool:
        return _is_drawn(trace) or self._splits.is_blind(trace.item)

    def find(self, task: LabellingTask, key: str) -> Trace:
        def find() -> Trace | None:
            with self._shared.open(refresh=False):
                return self.queue(task).find(key)

        try:
            trace = wait_for(find, _SAVE_PATIENCE)
        except StillWorking:
            raise InputError("The logs are still being read. Try again shortly.") from None
        if trace is None:
            raise InputError(f"There is no item {key[:80]!r} to label. Reload the page.")
        return trace

    def _choose(self, task: LabellingTask, key: str, screen: Screen) -> Trace | None:
        """The trace that this tab now holds. If there is none, the screen is told why."""
        queue, tab, skipped = self.queue(task), task.browser_tab, self.skipped(task)
        failures, deadline = self._failures[task.queue], time.monotonic() + PATIENCE
        self._holds.leave(tab)

        def take(trace: Trace) -> bool:
            if is_fit := bool(failures.texts(trace)):
                self._holds.hold(tab, trace.item.id)
            return is_fit

        try:
            trace = queue.wanted(task.annotator, key) if key and key not in skipped else None
            if trace and not self._holds.holder(tab, trace.item.id) and take(trace):
                return trace
            taken, unreadable = set(self._holds.others(tab).values()), 0
            for trace in queue.waiting(task.annotator):
                if trace.key in skipped:
                    continue
                is_known = all(failures.reason(name, trace) for name in trace.links)
                if trace.item.id in taken:
                    screen.elsewhere += 1
                elif take(trace):
                    return trace
                elif (unreadable := unreadable + 1) >= MOST_UNREADABLE and not failures.has_fitted:
                    break
                elif not is_known and time.monotonic() > deadline:
                    raise StillWorking
            screen.fits_no_row = not failures.has_fitted and bool(failures.passed_over())
            screen.problem = queue.exhausted(task.annotator, skipped)
        except (InputError, LogsChanged) as error:
            screen.problem = str(error)
        return None

    def _shown(self, task: LabellingTask, wanted: Trace) -> ShownTrace:
        """It asks for what is wanted, and lets the person change their own labels."""
        queue, failures = self.queue(task), self._failures[task.queue]
        every = (queue.find(wanted.key) or wanted).links
        votes = {name: queue.vote(task.annotator, name, link) for name, link in every.items()}
        links = {name: link for name, link in every.items() if name in wanted.links or votes[name]}
        texts = failures.texts(wanted._replace(links=links))
        views = [
            View([name for name in texts if texts[name] == text], [], text)
            for text in dict.fromkeys(texts.values())
        ]
        inline = [] if _is_drawn(wanted) else inline_criteria(self._config)
        mode = "hidden" if inline and self.is_blind(wanted) else "shown"
        questions = [
            Question(name, number, votes[name], mode if name in inline else "")
            for name in self._views
            for number, view in enumerate(views)
            if name in view.criteria
        ]
        not_asked = {
            name: failures.reason(name, wanted) or "" for name in self._views if name not in texts
        }
        return ShownTrace(
            wanted.key, wanted.item.id, _is_drawn(wanted), questions, views, not_asked
        )

    def _describe(self, task: LabellingTask, screen: Screen) -> None:
        ties = self._ties.every()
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
        screen.skipped = len(self.skipped(task))
        screen.passed_over = self._failures[task.queue].passed_over()


def _is_drawn(trace: Trace) -> bool:
    return any(link.audit for link in trace.links.values())
