"""What a person does on the labelling page: save, skip, undo, and ask for a verdict."""

from collections import defaultdict, deque
from typing import NamedTuple

from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.errors import InputError, suggest
from judgelib.judge.reply import Verdict
from judgelib.labelling.drawing.sightings import Sightings
from judgelib.labelling.drawing.stream import DrawnStream
from judgelib.labelling.entries import Address, record_viewings
from judgelib.labelling.page.inline import InlineVerdicts, inline_criteria
from judgelib.labelling.page.lanes import PATIENCE, patiently
from judgelib.labelling.page.queues import SECOND, Queue
from judgelib.labelling.page.screens import LabellingTask, Screens
from judgelib.labelling.page.splits import Blinding
from judgelib.labels.items import ItemView
from judgelib.labels.records import LabelChange, Link, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.labels.votes import vote_by
from judgelib.store.forgotten import forgotten_ids

_MOST_STEPS = 200


class Saved(NamedTuple):
    """A label that was stored, and what came of it."""

    address: Address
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


class _Step(NamedTuple):
    key: str
    id: str
    vote: Vote | None = None  # None for a skip
    earlier: str | None = None  # the label that it replaced


class LabellingSession:
    """The labelling page's state. A save is stored at once; skips and undo live in memory."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        self._config, self._shared = config, shared
        views = {name: ItemView(config, name) for name in config.criteria}
        with shared.open() as labels:
            self._blinding = Blinding(config, labels, views)
        self.stream, self.inline = DrawnStream(config, shared), InlineVerdicts(config)
        self._sightings = Sightings(config, shared)
        self.screens = Screens(config, shared, self.stream, views, self._blinding)
        self._steps = defaultdict[LabellingTask, deque[_Step]](lambda: deque(maxlen=_MOST_STEPS))

    def save(self, task: LabellingTask, key: str, name: str, label: str, note: str = "") -> Saved:
        known, queue = self._config.criterion(name).labels, self.screens.queue(task)
        if (chosen := Choices(known).match(label)) is None:
            raise InputError(f"{label[:40]!r} is no label. {suggest(label, known)}")
        trace = self.screens.find(task, key)
        if name not in trace.links:
            raise InputError(f"{trace.item.id} was not drawn for {name}.")
        audit, id_ = link = trace.links[name]
        with self._shared.open() as labels:
            earlier, before = queue.vote(task.annotator, name, link), _state(queue, name, link)
            others = [vote.annotator for vote in labels.votes(name, audit).on(id_)]
            vote = Vote(name, id_, task.annotator, chosen, note.strip(), audit)
            if not earlier or (earlier.label, earlier.note) != (chosen, vote.note):
                labels.record(self._blinding.change_for(vote, trace.item))
            if not earlier or earlier.label != chosen:
                self._steps[task].append(_Step(key, id_, vote, earlier.label if earlier else None))
            self.screens.skipped(task).discard(key)
            address, after = Address(name, id_, audit), _state(queue, name, link)
            if after == "tie":  # to be told of it is to learn the other vote
                record_viewings(labels, task.annotator, [address])
            is_overtaken = before == "label" and not earlier and task.queue != SECOND
            return Saved(
                address,
                chosen,
                is_tie=after == "tie",
                was_tie=before == "tie",
                labelled_meanwhile=others if is_overtaken else [],
                is_late=bool(
                    audit and vote_by(task.annotator, labels.blind_votes(audit).late(id_))
                ),
            )

    def skip(self, task: LabellingTask, key: str) -> str:
        """Returns the trace's id."""
        id_ = self.screens.find(task, key).item.id
        with self._shared.open(refresh=False):
            self.screens.skipped(task).add(key)
            self._steps[task].append(_Step(key, id_))
        return id_

    def revisit_skipped(self, task: LabellingTask) -> None:
        with self._shared.open(refresh=False):
            self.screens.skipped(task).clear()

    def undo(self, task: LabellingTask) -> Undone | None:
        """Take back this tab's last save or skip. The item keeps its split."""
        queue = self.screens.queue(task)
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
            self.screens.skipped(task).discard(key)
            return Undone(key, id_, vote)

    def reveal(self, task: LabellingTask, key: str, name: str) -> Verdict | None:
        """The judge's verdict, where it may be shown. Raises NotReady until there is an answer."""
        trace = self.screens.find(task, key)
        item = trace.item
        with self._shared.open():
            if name not in inline_criteria(self._config) or self.screens.is_blind(trace):
                return None
        verdict = patiently(lambda: self.inline.verdict(name, item), PATIENCE)
        if verdict is None or any(self._sightings.withheld([item], name)):
            return None
        self._sightings.record(task.annotator, [item], name)
        with self._shared.open() as labels:
            # While the judge was thinking, someone may have put the item in test.
            if self.screens.is_blind(trace) or item.id in forgotten_ids(labels.store):
                return None
            if item.id not in labels.verdict_shown_at:
                labels.record(LabelChange(sightings=[item.id]))
        return verdict


def _state(queue: Queue, name: str, link: Link) -> str:
    result = queue.results(name, link.audit).get(link.id)
    return "" if not (result and result.agreement) else "label" if result.label else "tie"
