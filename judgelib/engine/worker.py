"""The worker that paces calls, which runs alike as a Ray task and in the driver's own process."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterable

from judgelib.engine.calls import Call, Grader, Reply
from judgelib.engine.limits.budget import Allowance
from judgelib.engine.limits.limiter import Feedback
from judgelib.engine.limits.pacer import Lease, Pacer, ask_limiter
from judgelib.engine.limits.reserves import Reserves
from judgelib.engine.queue import CallQueue
from judgelib.engine.recorder import CallRecorder
from judgelib.engine.retries import Retries
from judgelib.engine.work import ChatJob, Progress, Task
from judgelib.errors import JudgelibError
from judgelib.judge.failures import RESET, Failure

FLUSH_SECONDS = 0.5
GRACE_SECONDS = 20.0  # for calls in flight when the job stops; under Kubernetes' default of 30
_FAILURES_TO_CLOSE = 20


class Worker:
    """Judges a feed's tasks on an event loop, with many calls in flight, and stores the replies."""

    def __init__(
        self,
        job: ChatJob,
        grader: Grader,
        allowance: Allowance,
        lease: Lease,
        report: Callable[[Progress], None],
    ) -> None:
        self._grader, self._lease, self._report = grader, lease, report
        self._queue, self._recorder = CallQueue(), CallRecorder(job)
        self._reserves = Reserves(job, allowance)
        self._pacer = Pacer(job.connection, lease, self._queue, self._reserves, self._recorder)
        self._retries = Retries(job, self._queue, self._recorder)
        self._senders: set[asyncio.Task[None]] = set()
        self._done, self._waits_for_replies = asyncio.Event(), job.waits_for_replies
        self._error: BaseException | None = None

    async def run(self, feed: Iterable[list[Task]], abandoned: threading.Event) -> None:
        pacer, calls = self._pacer, map(self._grader.prepare, feed)
        reader = asyncio.create_task(self._guard(self._queue.fill(calls, self._done.is_set)))
        flusher = asyncio.create_task(self._guard(self._flush_often(abandoned)))
        await self._guard(self._dispatch())
        reader.cancel()
        if self._senders:
            grace = None if self._waits_for_replies and not self._error else GRACE_SECONDS
            await asyncio.wait(self._senders, timeout=grace)
        self._drop_calls_in_flight()
        await asyncio.gather(*self._senders, return_exceptions=True)
        self._done.set()
        await flusher
        self._retries.settle_blamed()
        await self._guard(self._recorder.flush(self._report))
        await self._grader.close()
        if not pacer.is_stopped:  # the other workers need not wait to find its share unused
            await self._guard(ask_limiter(self._lease, [], Feedback(is_finishing=True)))
        if not isinstance(self._error, JudgelibError | None):
            raise self._error
        self._report(Progress(is_last=True, out_of_budget=pacer.out_of_budget, error=self._error))

    async def _guard(self, step: Awaitable[object]) -> None:
        """Any error halts the worker, but only after what was paid for is stored."""
        try:
            await step
        except Exception as error:
            self._halt(error)

    def _halt(self, error: BaseException | None = None) -> None:
        self._error = self._error or error
        self._pacer.stop()

    async def _flush_often(self, abandoned: threading.Event) -> None:
        while not self._done.is_set():
            try:
                await asyncio.wait_for(self._done.wait(), FLUSH_SECONDS)
            except TimeoutError:
                self._queue.changed.set()  # so that an idle worker asks whether to stop
                if abandoned.is_set():
                    self._halt()
                    self._drop_calls_in_flight()
                await self._guard(self._recorder.flush(self._report))

    def _drop_calls_in_flight(self) -> None:
        for sender in self._senders:
            sender.cancel()

    async def _dispatch(self) -> None:
        pacer, retries = self._pacer, self._retries
        while not pacer.is_stopped and (pacer.in_flight or not retries.is_finished()):
            if pacer.in_flight:
                retries.check_silence(time.monotonic())
            await pacer.step(self._grader, self._start)

    def _start(self, call: Call) -> None:
        sender = asyncio.create_task(self._send(call))
        self._senders.add(sender)
        sender.add_done_callback(self._senders.discard)

    async def _send(self, call: Call | None) -> None:
        """Follow each reply with the next call that is due, which saves a task for each."""
        while call:
            in_flight = self._pacer.in_flight
            try:
                reply = await self._grader.grade(call)
                if isinstance(reply, Reply):
                    self._reserves.settle_reply(call, reply)
                else:
                    reply = self._reserves.settle_unanswered(call, reply, self._recorder.progress)
                self._recorder.record(call, reply)
                if reply.failure:
                    self._fail(call, reply.failure)
                else:
                    self._retries.succeed(call, is_final=reply.verdict is not None)
                    self._pacer.note_reply(call, reply, in_flight)
            except asyncio.CancelledError:
                lost = self._reserves.settle_unanswered(call, RESET, self._recorder.progress)
                self._recorder.record(call, lost)
                raise
            except Exception as error:
                self._halt(error)
            call = self._pacer.follow()

    def _fail(self, call: Call, failure: Failure) -> None:
        self._pacer.note_failure(call, failure)
        self._retries.fail(call, failure, is_cap_doubted=self._reserves.caps.doubt(call, failure))
        if self._retries.failures_in_a_row >= _FAILURES_TO_CLOSE:
            self._pacer.window.close()
