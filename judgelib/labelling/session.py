"""Labelling one item at a time: queues, saves, skips and undo, for several people at once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from judgelib.alignment.scores import Score
from judgelib.choices import Choices
from judgelib.config import Config
from judgelib.errors import InputError, LogsChanged, suggest
from judgelib.judge.reply import Verdict
from judgelib.labelling.inline import InlineVerdicts
from judgelib.labelling.pool import TracePool
from judgelib.labelling.trace import Part, lay_out
from judgelib.labels.draws import draw_state, open_draws
from judgelib.labels.held_out import HeldOut
from judgelib.labels.items import ItemView
from judgelib.labels.records import Draw, Item, LabelChange, Vote
from judgelib.labels.shared import SharedLabels
from judgelib.labels.splits import NewItem

NEW, SECOND, TIES = "new", "second", "ties"
_MOST_UNREADABLE = 100


class LabellingTask(NamedTuple):
    """Who is labelling what."""

    annotator: str
    criterion: str
    queue: str  # NEW, SECOND, TIES, or the id of a draw


class Queue(NamedTuple):
    """A tab of the labelling page, and how many items wait in it."""

    id: str
    title: str
    waiting: int | None


@dataclass(frozen=True)
class ShownItem:
    """An item as one annotator sees it."""

    id: str
    parts: list[Part]
    text: str  # as the judge is shown it
    own_vote: Vote | None
    is_blind: bool


@dataclass(frozen=True)
class LabelPage:
    """All that the labelling page shows."""

    item: ShownItem | None  # None when the queue is done
    queues: list[Queue]
    done: int
    goal: int
    counts: dict[str, int]  # passes, fails, and each label that is neither
    skipped: int
    can_undo: bool
    agreement: Score | None
    problem: str | None


@dataclass
class _Progress:
    skipped: set[str] = field(default_factory=set)
    saved: set[str] = field(default_factory=set)
    # Each step's item, and the vote that takes it back; None for a skip.
    steps: list[tuple[str, Vote | None]] = field(default_factory=list)
    showing: str | None = None


class LabellingSession:
    """The labelling page's state. A save is stored at once; skips and undo live in memory."""

    def __init__(self, config: Config, shared: SharedLabels) -> None:
        with shared.open() as labels:
            self._config, self._shared, self._labels = config, shared, labels
        self._views = {name: ItemView(config, name) for name in config.criteria}
        self._held_out = {n: HeldOut(self._labels, n, view) for n, view in self._views.items()}
        self._inline = InlineVerdicts(config, self._labels, self._views, self._held_out)
        self._progress: defaultdict[LabellingTask, _Progress] = defaultdict(_Progress)
        self._pool, self.logs_problem = None, None
        try:
            self._pool = TracePool(config, list(self._labels.items))
        except (InputError, LogsChanged) as error:  # ties, draws and the reports need no logs
            self.logs_problem = str(error)
        for name in config.criteria:
            self._inline.agreement(name)

    def page(self, task: LabellingTask, id_: str | None = None) -> LabelPage:
        """The page for an item: this one, or else the next in the queue."""
        with self._shared.open():
            progress, draw = self._open(task)
            name, criterion = task.criterion, self._config.criteria[task.criterion]
            item = self._item(task, id_) if id_ else self._next(task)
            progress.showing = item.id if item else None
            if draw:
                state = draw_state(self._labels, draw, criterion)
                labels = [state.labels[place] for place in state.asked]
            else:
                labels = [s.label for s in self._labels.item_states(name, criterion).values()]
            counts = dict.fromkeys(("pass", "fail") if criterion.passing else (), 0)
            for label in criterion.labels:
                kind = criterion.side_of(label) or label
                counts[kind] = counts.get(kind, 0) + labels.count(label)
            done = len(labels) - labels.count(None)
            return LabelPage(
                item=self._shown(task, item) if item else None,
                queues=self._queues(name, draw),
                done=done,
                goal=len(labels) if draw else max(200, (done // 100 + 1) * 100),
                counts=counts,
                skipped=len(progress.skipped),
                can_undo=bool(progress.steps),
                agreement=None if draw else self._inline.agreement(name),
                problem=self.logs_problem if task.queue == NEW else None,
            )

    def save(self, task: LabellingTask, id_: str, label: str, note: str = "") -> Score | None:
        """Store a label, and return the judge's agreement so far, in inline mode."""
        with self._shared.open():
            progress, draw = self._open(task)
            name, criterion = task.criterion, self._config.criteria[task.criterion]
            chosen = Choices(criterion.labels).match(label)
            if chosen is None:
                raise InputError(f"{label[:40]!r} is no label. {suggest(label, criterion.labels)}")
            item, audit = self._item(task, id_), draw.audit if draw else ""
            vote = Vote(name, id_, task.annotator, chosen, note.strip(), audit)
            earlier = self._labels.votes(name, audit).by(task.annotator, id_)
            if vote != earlier:
                self._labels.record(self._change_for(vote, item))
                undoing = earlier or Vote(name, id_, task.annotator, None, "", audit)
                progress.steps.append((id_, undoing))
            progress.saved.add(id_)
            progress.skipped.discard(id_)
            return None if draw else self._inline.agreement(name)

    def skip(self, task: LabellingTask, id_: str) -> None:
        with self._shared.open():
            progress, _ = self._open(task)
            progress.skipped.add(self._item(task, id_).id)
            progress.steps.append((id_, None))

    def revisit_skipped(self, task: LabellingTask) -> None:
        with self._shared.open():
            self._open(task)[0].skipped.clear()

    def undo(self, task: LabellingTask) -> str | None:
        """Take back the last save or skip, and return its item. The item keeps its split."""
        with self._shared.open():
            progress, _ = self._open(task)
            if not progress.steps:
                return None
            id_, vote = progress.steps[-1]
            self._labels.record(LabelChange(votes=[vote] if vote else []))
            progress.steps.pop()
            progress.skipped.discard(id_)
            progress.saved.discard(id_)
            return id_

    def reveal(self, task: LabellingTask, id_: str) -> Verdict | None:
        """The judge's verdict, where it may be shown. That it was shown is stored first."""
        with self._shared.open():
            self._open(task)
            item = self._item(task, id_)
            if not self._inline.may_show(task.criterion, item):
                return None
        call = self._config.inline.compute_on_demand
        (verdict,) = self._inline.look_up(task.criterion, [item], call=call)
        with self._shared.open():
            # While the judge was thinking, someone may have put the item in test.
            if verdict is None or not self._inline.may_show(task.criterion, item):
                return None
            if id_ not in self._labels.verdict_shown_at:
                self._labels.record(LabelChange(sightings=[id_]))
        return verdict

    def judge_has_run(self) -> None:
        with self._shared.open():
            self._inline.forget_misses()

    def _open(self, task: LabellingTask) -> tuple[_Progress, Draw | None]:
        self._config.criterion(task.criterion)
        draw = self._labels.draws.get(task.queue)
        is_draw = draw and draw.criterion == task.criterion
        if task.queue not in (NEW, SECOND, TIES) and not is_draw:
            raise InputError(f"{task.criterion} has no queue {task.queue[:40]!r}.")
        return self._progress[task], draw

    def _item(self, task: LabellingTask, id_: str) -> Item:
        if draw := self._labels.draws.get(task.queue):
            asked = (row.item for row in draw.rows if not row.same_as)
            item = next((item for item in asked if item.id == id_), None)
            if item and not draw.audit:  # stored, and perhaps with more columns by now
                item = self._labels.items[id_]
        else:
            item = self._labels.items.get(id_)
            if self._pool and id_ not in self._labels.assignments(task.criterion):
                logged = self._pool.get(id_)
                if item and logged:  # stored for another criterion, perhaps with fewer columns
                    logged = Item(id_, logged.fields | item.fields, logged.day)
                item = logged or item
        if item is None:
            raise InputError(f"There is no item {id_[:80]!r} to label. Reload the page.")
        return item

    def _next(self, task: LabellingTask) -> Item | None:
        """The first that waits, but rather not one that a colleague has on screen."""
        progress = self._progress[task]
        taken = {
            p.showing
            for other, p in self._progress.items()
            if other != task and (other.criterion, other.queue) == (task.criterion, task.queue)
        }
        fallback, unreadable = None, 0
        for id_ in self._waiting(task):
            if id_ in progress.skipped or id_ in progress.saved:
                continue
            item = self._item(task, id_)
            try:
                if not self._views[task.criterion].text(item):
                    continue
            except InputError:
                # One bad row is passed over. A template that fits no row must be told.
                if (unreadable := unreadable + 1) == _MOST_UNREADABLE:
                    raise
                continue
            if id_ not in taken or id_ == progress.showing:
                return item
            fallback = fallback or item
        return fallback

    def _waiting(self, task: LabellingTask) -> Iterator[str]:
        criterion = self._config.criteria[task.criterion]
        if draw := self._labels.draws.get(task.queue):
            return (draw.rows[p].item.id for p in draw_state(self._labels, draw, criterion).open)
        states = self._labels.item_states(task.criterion, criterion)
        if task.queue == NEW:
            return (id_ for id_ in self._pool or () if id_ not in states)
        if task.queue == TIES:
            return (id_ for id_, state in states.items() if state.label is None)
        votes = self._labels.votes(task.criterion)
        return (id_ for id_ in states if not votes.by(task.annotator, id_))

    def _queues(self, name: str, shown: Draw | None) -> list[Queue]:
        ties = sum(1 for _ in self._waiting(LabellingTask("", name, TIES)))
        queues = [Queue(NEW, "New traces", None), Queue(SECOND, "Second opinions", None)]
        draws = open_draws(self._labels, name, self._config.criteria[name])
        if shown and all(draw.id != shown.id for draw, _ in draws):
            draws.append((shown, []))
        drawn = [Queue(d.id, f"Drawn for {d.purpose}, {d.period}", len(p)) for d, p in draws]
        return [*queues, Queue(TIES, "Ties", ties), *drawn]

    def _shown(self, task: LabellingTask, item: Item) -> ShownItem:
        view = self._views[task.criterion]
        audit = draw.audit if (draw := self._labels.draws.get(task.queue)) else ""
        return ShownItem(
            id=item.id,
            parts=lay_out(view, item),
            text=view.text(item) or "",
            own_vote=self._labels.votes(task.criterion, audit).by(task.annotator, item.id),
            is_blind=not self._inline.may_show(task.criterion, item),
        )

    def _change_for(self, vote: Vote, item: Item) -> LabelChange:
        """A vote with its item and, if that is new, its split. A held-out draw's needs neither."""
        name, criterion = vote.criterion, self._config.criteria[vote.criterion]
        change = LabelChange(votes=[vote])
        if vote.audit:
            return change
        if self._labels.items.get(item.id) != item:
            change.items = [item]
        if item.id not in self._labels.assignments(name):
            keys, allowed = self._views[name].keys(item), self._inline.allowed_splits(item)
            given = "test" if self._held_out[name].covers(item, keys) else None
            new = NewItem(item.id, keys, given, allowed)
            change.placements = self._labels.assign_splits(name, criterion, [new], change)
        return change
