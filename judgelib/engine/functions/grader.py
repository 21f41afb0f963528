"""The grader that asks a Python function."""

import asyncio
import time
from collections import deque
from functools import cache

from judgelib.choices import Choices
from judgelib.engine.calls import Call, Reply
from judgelib.engine.functions.process import Answer, FunctionProcess
from judgelib.engine.limits.limiter import RateLimits
from judgelib.engine.work import FunctionJob, Task
from judgelib.errors import Stopped
from judgelib.judge.failures import Failure, Remedy
from judgelib.judge.prompt import content_key
from judgelib.judge.reply import Outcome, Verdict
from judgelib.threads import cancellable

ENDINGS_IN_A_ROW = 10  # of hangs and crashes
TIMEOUTS_IN_ALL = 60  # the time that a worker may lose to them
_JUDGED = Outcome.JUDGED.value


class FunctionGrader:
    """Its calls must be graded one at a time, in the order in which they were prepared."""

    limits = RateLimits()

    def __init__(self, job: FunctionJob) -> None:
        self._job, self._truth = job, job.judge.truth
        self._match = cache(Choices(job.judge.labels).match)
        self._process: FunctionProcess | None = None
        self._unsent: list[str] = []
        self._sent: list[str] = []  # and not answered yet
        self._answers: deque[Answer] = deque()
        self._endings_in_a_row, self._lost_seconds = 0, 0.0
        self._asking: asyncio.Future[None] | None = None
        self._is_closed = False

    def prepare(self, tasks: list[Task]) -> list[Call]:
        self._unsent += [task.text for task in tasks]
        return [Call(task.target, task.index, content_key(task.text)) for task in tasks]

    async def grade(self, call: Call) -> Reply | Failure:
        if not self._answers:
            asking = asyncio.to_thread(cancellable, lambda: self._is_closed, self._ask)
            self._asking = asyncio.ensure_future(asking)
            await asyncio.shield(self._asking)
        answer = self._answers.popleft()
        given, reason = answer.label, answer.reason
        if isinstance(given, bool):
            if self._truth:
                return Reply(Verdict(_JUDGED, self._truth[given], None, reason))
            reason = "returned a bool, which needs exactly two labels: a pass and a fail"
        elif given is not None:
            if label := self._match(given):
                return Reply(Verdict(_JUDGED, label, None, reason))
            reason = "returned a value that is none of the labels"
        remedy = Remedy.POSTPONE if answer.may_pass else Remedy.GIVE_UP
        return Failure(remedy, Outcome.FUNCTION_ERROR, f"{self._job.code.function} {reason}.")

    async def close(self) -> None:
        self._is_closed = True
        if self._asking:
            await asyncio.gather(self._asking, return_exceptions=True)
        if self._process:
            self._process.close()

    def _ask(self) -> None:
        job, began = self._job, time.monotonic()
        is_hopeless = self._endings_in_a_row >= ENDINGS_IN_A_ROW
        if is_hopeless or self._lost_seconds > TIMEOUTS_IN_ALL * job.timeout:
            raise Stopped(
                f"{job.code.function} keeps hanging or crashing, and those rows are unjudged. Fix "
                f"it, or raise criteria.{job.code.criterion}.timeout and pass --retry-unjudged. "
                "Run again to go on with the other rows."
            )
        if self._process is None:
            self._process = FunctionProcess(job.code, job.timeout)
            self._process.load()
        if not self._sent:
            self._sent, self._unsent = self._unsent, []
            self._process.send(self._sent)
        answers = self._process.answers(job.timeout)
        del self._sent[: len(answers)]
        self._answers += answers
        if answers[-1].has_ended:
            self._process, self._sent, self._unsent = None, [], self._sent + self._unsent
            self._endings_in_a_row += 1
            self._lost_seconds += time.monotonic() - began
        else:
            self._endings_in_a_row = 0
