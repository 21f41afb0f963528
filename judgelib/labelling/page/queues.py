"""The queues of the labelling page: which traces wait in each, and for which criteria."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, islice

from judgelib.config import Config
from judgelib.labelling.drawing.stream import DrawnStream, Trace, trace_key
from judgelib.labelling.drawing.waiting import rounds
from judgelib.labelling.entries import VoteKey
from judgelib.labelling.page.pool import TracePool
from judgelib.labels.records import Item, Link, Vote
from judgelib.labels.store import ItemState, LabelStore
from judgelib.labels.votes import Consensus, VoteRule

DRAWN, NEW, DEV, SECOND, TIES = "drawn", "new", "dev", "second", "ties"
_MOST_BEGUN = 200  # how many traces are searched for part-labelled ones
_MOST_RESUMED = 10  # someone who has left more of them labels only some of the criteria


class Queue(ABC):
    """A trace's key is its id or, for a row of a held-out draw, its place there.

    Use a queue only while the label store is open.
    """

    title: str

    def __init__(self, config: Config, labels: LabelStore, stream: DrawnStream) -> None:
        self._config, self._labels, self._stream = config, labels, stream
        self._rules = {name: VoteRule(criterion) for name, criterion in config.criteria.items()}

    def waiting(self, annotator: str) -> Iterator[Trace]:
        """Each with the criteria that need this person's label."""
        traces = self._waiting(annotator)
        return self._in_order(annotator, islice(traces, _MOST_BEGUN), traces)

    def wanted(self, annotator: str, key: str) -> Trace | None:
        return next((trace for trace in self._waiting(annotator) if trace.key == key), None)

    def find(self, key: str) -> Trace | None:
        """With every criterion that may be labelled from this queue."""
        return self._stream.find(self._labels, key) or self._plain(self._labels.items.get(key))

    def exhausted(self, annotator: str, skipped: Set[str]) -> str | None:
        """Why no more will come, if something is wrong. Raises StillWorking while more may."""
        return None

    def results(self, name: str, audit: str = "") -> Mapping[str, Consensus | ItemState]:
        if audit:
            return self._labels.blind_votes(audit).results(self._rules[name])
        return self._labels.item_states(name, self._config.criteria[name])

    def vote(self, annotator: str, name: str, link: Link) -> Vote | None:
        return self._labels.votes(name, link.audit).by(annotator, link.id)

    @abstractmethod
    def _waiting(self, annotator: str) -> Iterator[Trace]: ...

    def _in_order(
        self, annotator: str, first: Iterable[Trace], later: Iterable[Trace]
    ) -> Iterator[Trace]:
        """What they began comes first, or last if leaving some criteria is their habit."""
        begun, fresh = list[Trace](), list[Trace]()
        for trace in first:
            (begun if self._is_begun(annotator, trace) else fresh).append(trace)
        is_habit = len(begun) > _MOST_RESUMED
        return chain(fresh, later, begun) if is_habit else chain(begun, fresh, later)

    def _is_begun(self, annotator: str, trace: Trace) -> bool:
        whole = self.find(trace.key) if len(trace.links) < len(self._rules) else None
        return bool(whole and any(self.vote(annotator, *own) for own in whole.links.items()))

    def _plain(self, item: Item | None) -> Trace | None:
        if item is None:
            return None
        return Trace(item.id, item, dict.fromkeys(self._rules, Link("", item.id)))

    def _drawn_for_dev(self) -> dict[str, list[str]]:
        """Criteria, by item."""
        found: dict[str, list[str]] = {}
        for name in self._rules:
            for draw in self._labels.draws_for(name, "dev"):
                for row in draw.rows:
                    if not row.same_as:
                        found.setdefault(row.item.id, []).append(name)
        return found


class Drawn(Queue):
    """The held-out draws, which the stream tops up."""

    title = "Drawn"

    def find(self, key: str) -> Trace | None:
        return self._stream.find(self._labels, key)

    def exhausted(self, annotator: str, skipped: Set[str]) -> str | None:
        self._stream.top_up_soon(self._labels, annotator, skipped)
        return self._stream.problem

    def _waiting(self, annotator: str) -> Iterator[Trace]:
        return self._stream.waiting(self._labels, annotator)


class Random(Queue):
    """Traces that lack a label for some criterion, and then random rows of the logs."""

    title = "Random traces"

    def __init__(self, config: Config, labels: LabelStore, stream: DrawnStream) -> None:
        super().__init__(config, labels, stream)
        self._pool = TracePool(config)

    def waiting(self, annotator: str) -> Iterator[Trace]:
        return self._in_order(annotator, self._part_labelled(annotator), self._waiting(annotator))

    def wanted(self, annotator: str, key: str) -> Trace | None:
        trace = self.find(key)
        links = (
            {n: own for n, own in trace.links.items() if key not in self.results(n)}
            if trace
            else {}
        )
        return trace._replace(links=links) if trace and links else None

    def find(self, key: str) -> Trace | None:
        item = self._labels.items.get(key)
        if item is None:
            return self._plain(self._pool.find(key))
        is_placed = all(key in self._labels.assignments(name) for name in self._rules)
        if not is_placed and self._pool.has(key) and (logged := self._pool.find(key)):
            # It was stored for another criterion, perhaps with fewer columns.
            item = Item(key, logged.fields | item.fields, item.day or logged.day)
        return self._plain(item)

    def _waiting(self, annotator: str) -> Iterator[Trace]:
        results = [self.results(name) for name in self._rules]
        ids = (id_ for id_ in self._pool if not all(id_ in own for own in results))
        return filter(None, (self.wanted(annotator, id_) for id_ in ids))

    def _part_labelled(self, annotator: str) -> Iterator[Trace]:
        labelled = [set(self.results(name)) for name in self._rules]
        finished = set.intersection(*labelled)
        # A draw for dev goes by one criterion's verdicts, so it is no fair sample for another.
        begun = set.union(*labelled) - finished - self._drawn_for_dev().keys()
        newest = (id_ for id_ in reversed(self._labels.items) if id_ in begun)
        ids = islice(newest, min(len(begun), _MOST_BEGUN))
        return filter(None, (self.wanted(annotator, id_) for id_ in ids))


class ForDev(Queue):
    """What is left of the draws for dev, each in its order."""

    title = "Drawn for dev"

    def count(self) -> int:
        results = {name: self.results(name) for name in self._rules}
        drawn = self._drawn_for_dev().items()
        return sum(any(id_ not in results[name] for name in names) for id_, names in drawn)

    def _waiting(self, annotator: str) -> Iterator[Trace]:
        results = {name: self.results(name) for name in self._rules}
        for id_, names in self._drawn_for_dev().items():
            if links := {name: Link("", id_) for name in names if id_ not in results[name]}:
                yield Trace(id_, self._labels.items[id_], links)


class SecondOpinions(Queue):
    """What others have labelled and this person has not, nor seen their votes on."""

    title = "Second opinions"

    def _waiting(self, annotator: str) -> Iterator[Trace]:
        labels, plain = self._labels, {name: self._ids(name) for name in self._rules}
        voted = set[str]().union(*plain.values())
        for id_ in filter(voted.__contains__, labels.items):
            names = (name for name, ids in plain.items() if id_ in ids)
            if links := {n: Link("", id_) for n in names if self._asks(annotator, n, id_)}:
                yield Trace(id_, labels.items[id_], links)
        for round_, draws in rounds(self._config, labels).items():
            drawn = [
                (draw, ids)
                for draw in draws
                if (some := self._ids(draw.criterion, draw.id))
                and (ids := some.keys() - labels.blind_votes(draw.id).labelled_by(annotator))
            ]
            for place in range(len(draws[0].rows) if drawn else 0):
                links = {
                    draw.criterion: Link(draw.id, row.item.id)
                    for draw, ids in drawn
                    if (row := draw.rows[place]).item.id in ids
                    and self._asks(annotator, draw.criterion, row.item.id, draw.id)
                    and not labels.seen.by(annotator, row.sighting)
                    and not labels.is_retired(draw.criterion, row.item)
                }
                if links and (trace := self.find(trace_key(round_, place))):
                    yield trace._replace(links=links)

    def _ids(self, name: str, audit: str = "") -> Mapping[str, object]:
        return self.results(name, audit)

    def _asks(self, annotator: str, name: str, id_: str, audit: str = "") -> bool:
        votes = self._labels.votes(name, audit)
        return not (votes.by(annotator, id_) or votes.was_shown(annotator, id_))


class Ties(SecondOpinions):
    """Where the votes so far give no label. Having seen them is no bar to settling one."""

    title = "Ties"

    def every(self) -> list[VoteKey]:
        labels, ties = self._labels, []
        for name in self._rules:
            ties += [VoteKey(name, id_) for id_ in self._ids(name)]
            for draw in labels.draws_for(name, "test"):
                ids = self._ids(name, draw.id)
                items = (row.item for row in draw.rows if row.item.id in ids) if ids else ()
                ties += [
                    VoteKey(name, i.id, draw.id) for i in items if not labels.is_retired(name, i)
                ]
        return ties

    def _ids(self, name: str, audit: str = "") -> Mapping[str, object]:
        # Without a share of the votes, a row is unknown because none of them counts.
        results = self.results(name, audit).items()
        return {id_: own for id_, own in results if own.label is None and own.agreement}

    def _asks(self, annotator: str, name: str, id_: str, audit: str = "") -> bool:
        return not self.vote(annotator, name, Link(audit, id_))
