"""What a worker is given, and what it reports."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from judgelib.engine.limits.budget import Allowance, Spend
from judgelib.engine.limits.limiter import RateLimits
from judgelib.errors import JudgelibError
from judgelib.gathering import gather
from judgelib.judge.code import Code
from judgelib.judge.price import TokenPrice
from judgelib.judge.prompt import Judge
from judgelib.judge.request import Connection
from judgelib.judge.stored import Identity
from judgelib.store.bucket import Bucket

Indices = NDArray[np.int64]
_BATCH_TASKS = 1024
_SPAN_CALLS, _INDICES_AT_ONCE = 25_000, 1_000_000


class Target(NamedTuple):
    """Who judges a text, and the cache partition in which the reply is kept."""

    judge: Judge
    partition: str
    identity: Identity = Identity()


class Task(msgspec.Struct, gc=False, order=True):
    """One text to judge."""

    target: int  # an index into the job's targets; lower ones are more urgent
    index: int  # its place in the whole feed
    text: str


@dataclass(frozen=True, eq=False)
class Job:
    """The part of a run that one endpoint or function judges, as all its workers know it."""

    targets: Sequence[Target]  # of the whole run, so that a number means the same in each job
    store: Bucket
    _: KW_ONLY
    own: Sequence[int] = (0,)  # the targets that are this job's
    limiter: str = ""
    limits: RateLimits = field(default_factory=RateLimits)

    @property
    def judge(self) -> Judge:
        """The first. Any others differ from it only in what they ask."""
        return self.targets[self.own[0]].judge

    @property
    def places(self) -> list[tuple[str, str]]:
        """Each of its own targets' judge version and partition."""
        return [(self.targets[n].judge.version, self.targets[n].partition) for n in self.own]


@dataclass(frozen=True, eq=False)
class ChatJob(Job):
    """A job for a model."""

    connection: Connection
    price: TokenPrice | None
    usual_output: float = 0.0  # the tokens of a reply, where they have been measured
    is_proven: bool = False  # such requests have been answered before
    deployment: str | None = None  # sent in place of the judge's model
    waits_for_replies: bool = False  # once stopped, calls in flight get their whole timeout


@dataclass(frozen=True, eq=False)
class FunctionJob(Job):
    """A job for a Python function."""

    code: Code
    timeout: float


Failures = dict[Job, JudgelibError]  # what stopped each job that did not finish


class Feed(Protocol):
    """A small recipe for some tasks. Their text is made by whoever asks for them."""

    def __len__(self) -> int: ...
    def tasks(self, indices: Indices) -> Iterator[list[Task]]:
        """Those with these rising indices, in batches."""


class TextFeed(list[Task]):
    """A Feed of texts that are at hand."""

    def tasks(self, indices: Indices) -> Iterator[list[Task]]:
        return in_batches([self[index] for index in indices])


def in_batches(tasks: list[Task]) -> Iterator[list[Task]]:
    return (tasks[start : start + _BATCH_TASKS] for start in range(0, len(tasks), _BATCH_TASKS))


class Shard(NamedTuple):
    """Some of a job's tasks, and their part of the budget."""

    job_id: str  # as its limiter knows it
    job: Job
    feed: Feed
    spans: list[range]
    allowance: Allowance

    def tasks(self) -> Iterator[list[Task]]:
        for spans in gather(self.spans, len, _INDICES_AT_ONCE):
            yield from self.feed.tasks(np.concatenate([np.arange(s.start, s.stop) for s in spans]))


def deal(job_id: str, job: Job, feed: Feed, allowance: Allowance, workers: int) -> list[Shard]:
    """Deal spans of tasks in turn, so that all workers start on the newest rows."""
    workers = min(workers, len(feed))
    count = workers * math.ceil(len(feed) / workers / _SPAN_CALLS)
    ends = [len(feed) * number // count for number in range(count + 1)]
    spans = list(map(range, ends, ends[1:], strict=False))
    parts = (spans[worker::workers] for worker in range(workers))
    return [
        Shard(job_id, job, feed, part, allowance.part(sum(map(len, part)) / len(feed)))
        for part in parts
    ]


class Unanswered(NamedTuple):
    """A text that is left for the next run."""

    target: int
    key: bytes
    outcome: str


@dataclass
class Progress:
    """What happened since the last report. A call is reported only once its reply is stored."""

    ended: Counter[int] = field(default_factory=Counter)  # calls, by target, answered or not
    unanswered: list[Unanswered] = field(default_factory=list)
    advice: str = ""  # on those, where a setting is at fault
    fault: str = ""  # why a function left a row unjudged
    spend: Spend = field(default_factory=Spend)
    files: list[int] = field(default_factory=list)  # the target of each cache file written
    # What may have been spent as well: on replies that never came, or by a worker that died.
    forfeit: Allowance = field(default_factory=lambda: Allowance(0, 0))
    is_last: bool = False
    out_of_budget: bool = False
    error: Exception | None = None
    job_id: str = ""  # none where it is about no one job
