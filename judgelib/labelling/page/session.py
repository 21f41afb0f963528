"""What a person does on the labelling page: save, skip, undo, and ask for a verdict."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from judgelib.config import Config
from judgelib.errors import InputError
from judgelib.judge.reply import Verdict
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.drawing.stream import DrawnStream
from judgelib.labelling.entries import VoteKey, known_label, record_viewings
from judgelib.labelling.page.inline import InlineVerdicts, inline_criteria
from judgelib.labelling.page.queues import SECOND, Queue
from judgelib.labelling.page.screens import LabellingTask, Screens
from judgelib.labelling.page.splits import PageSplits
from judgelib.labels.items import ItemView
from judgelib.labels.records import LabelChange, Link, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.labels.store import LabelStore
from judgelib.labels.votes import vote_by
from judgelib.threads import wait_for

_MOST_STEPS, _MOST_TABS = 200, 500  # to undo


class Saved(NamedTuple):
    """A label that was stored, and what came of it."""

    address: VoteKey
    label: str
    is_tie: bool
    was_tie: bool
    labelled_meanwhile: list[str]  # by whom
    is_late: bool  # it does not count, since this person has seen the verdict


class Undone(NamedTuple):
    """A step that was taken back."""

    key: str
    id: str
    vote: Vote | None  # None for a skip
    is_late: bool  # the label still counts, since this person has seen the verdict


class _Step(NamedTuple):
    key: str
    id: str
    vote: Vote | None = None  # None for a skip
    before: Sequence[Vote] = ()  # everyone's that stood


class LabellingSession:
    """The labelling page's state. A save is stored at once; skips and undo live in memory."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        views = {name: ItemView(config, name) for name in config.criteria}
        with shared.open() as labels:
            self._splits = PageSplits(config, labels, views)
        self.stream, self.inline = DrawnStream(config, shared), InlineVerdicts(config)
        self._sightings = Sightings(config, shared)
        self.screens = Screens(config, shared, self.stream, views, self._splits)
        self._steps = lru_cache(_MOST_TABS)(lambda _task: deque[_Step](maxlen=_MOST_STEPS))

    def save(self, task: LabellingTask, key: str, name: str, label: str, note: str = "") -> Saved:
        chosen, queue = known_label(self._config.criterion(name), label), self.screens.queue(task)
        trace = self.screens.find(task, key)
        if name not in trace.links:
            raise InputError(f"{trace.item.id} was not drawn for {name}.")
        audit, id_ = link = trace.links[name]
        with self._shared.open() as labels:
            earlier, before = queue.vote(task.annotator, name, link), _state(queue, name, link)
            stood = labels.votes(name, audit).on(id_)
            vote = Vote(name, id_, task.annotator, chosen, note.strip(), audit)
            is_late = labels.is_late(vote)
            if not earlier or earlier.label != chosen:
                labels.record(self._splits.change_for(vote, trace.item))
                self._steps(task).append(_Step(key, id_, vote, stood))
            elif earlier.note != vote.note:  # a ruling stays one
                labels.record(LabelChange(votes=[replace(vote, is_ruling=earlier.is_ruling)]))
            self.screens.skipped(task).discard(key)
            address, after = VoteKey(name, id_, audit), _state(queue, name, link)
            if after == "tie":  # to be told of it is to learn the other vote
                record_viewings(labels, task.annotator, [address])
            is_overtaken = before == "label" and not earlier and task.queue != SECOND
            return Saved(
                address,
                chosen,
                is_tie=after == "tie",
                was_tie=before == "tie",
                labelled_meanwhile=[own.annotator for own in stood] if is_overtaken else [],
                is_late=is_late,
            )

    def skip(self, task: LabellingTask, key: str) -> str:
        """Returns the trace's id."""
        id_ = self.screens.find(task, key).item.id
        with self._shared.open(refresh=False):
            self.screens.skipped(task).add(key)
            self._steps(task).append(_Step(key, id_))
        return id_

    def revisit_skipped(self, task: LabellingTask) -> None:
        with self._shared.open(refresh=False):
            self.screens.skipped(task).clear()

    def undo(self, task: LabellingTask) -> Undone | None:
        """Take back this tab's last save or skip. The item keeps its split."""
        queue = self.screens.queue(task)
        with self._shared.open() as labels:
            if not (steps := self._steps(task)):
                return None
            key, id_, saved, before = steps[-1]
            vote = saved and queue.vote(task.annotator, saved.criterion, Link(saved.audit, id_))
            if saved and not (vote and vote.label == saved.label):
                steps.pop()
                raise InputError(f"Your label of {id_} has been changed since, so it stays.")
            is_late = bool(vote and labels.is_late(vote))
            if vote:
                labels.record(LabelChange(votes=[_restored(vote, before, labels)]))
            steps.pop()
            self.screens.skipped(task).discard(key)
            return Undone(key, id_, vote, is_late)

    def reveal(self, task: LabellingTask, key: str, name: str) -> Verdict | None:
        """The judge's verdict, where it may be shown. Raises StillWorking until it is known."""
        trace = self.screens.find(task, key)
        item = trace.item
        with self._shared.open():
            if name not in inline_criteria(self._config) or self.screens.is_blind(trace):
                return None
        verdict = wait_for(lambda: self.inline.verdict(name, item))
        if verdict is None or any(self._sightings.withheld([item], name)):
            return None
        self._sightings.record(task.annotator, [item], name)
        with self._shared.open() as labels:
            # While the judge was thinking, someone may have put the item in test.
            if self.screens.is_blind(trace):
                return None
            if item.id not in labels.verdict_shown_at:
                labels.record(LabelChange(shown_inline=[item.id]))
        return verdict


def _restored(vote: Vote, before: Sequence[Vote], labels: LabelStore) -> Vote:
    """What a vote replaced. A ruling does not come back over a vote that has differed since."""
    blank = Vote(vote.criterion, vote.id, vote.annotator, None, "", vote.audit)
    if not (earlier := vote_by(vote.annotator, before)):
        return blank
    now = labels.votes(vote.criterion, vote.audit).on(vote.id)
    since = {own.label for own in now if own != vote and own not in before}
    is_ruling = earlier.is_ruling and since <= {earlier.label}
    return replace(blank, label=earlier.label, note=earlier.note, is_ruling=is_ruling)


def _state(queue: Queue, name: str, link: Link) -> str:
    result = queue.results(name, link.audit).get(link.id)
    return "" if not (result and result.agreement) else "label" if result.label else "tie"
