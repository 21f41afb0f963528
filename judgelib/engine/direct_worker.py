"""The worker for a grader that has no latency, rate limit or price, and so needs no pacing."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from judgelib.engine.calls import Grader, Reply
from judgelib.engine.limits.limiter import Feedback
from judgelib.engine.limits.pacer import Lease, ask_limiter
from judgelib.engine.recorder import CallRecorder
from judgelib.engine.retries import given_up
from judgelib.engine.work import Job, Progress, Task
from judgelib.engine.worker import FLUSH_SECONDS
from judgelib.errors import JudgelibError
from judgelib.judge.failures import Remedy
from judgelib.threads import cancellable


class DirectWorker:
    """Judges a feed's tasks one after another, and stores the replies."""

    def __init__(
        self, job: Job, grader: Grader, lease: Lease, report: Callable[[Progress], None]
    ) -> None:
        self._grader, self._lease, self._report = grader, lease, report
        self._recorder, self._is_done = CallRecorder(job), False

    async def run(self, feed: Iterable[list[Task]], abandoned: threading.Event) -> None:
        judging, error = asyncio.create_task(self._judge(feed)), None
        try:
            while not judging.done():
                await asyncio.wait([judging], timeout=FLUSH_SECONDS)
                # The limiter is asked for no slot, and only says whether the job goes on.
                if abandoned.is_set() or (await ask_limiter(self._lease, [], Feedback())).stop:
                    judging.cancel()
                await self._recorder.flush(self._report)
            await self._recorder.flush(self._report)
            with suppress(asyncio.CancelledError):
                judging.result()
        except JudgelibError as stop:
            error = stop
        finally:
            self._is_done = True
            judging.cancel()
            await self._grader.close()
        self._report(Progress(is_last=True, error=error))

    async def _judge(self, feed: Iterable[list[Task]]) -> None:
        grader, recorder = self._grader, self._recorder
        read = partial(cancellable, lambda: self._is_done, next, map(grader.prepare, feed), None)
        while (calls := await asyncio.to_thread(read)) is not None:
            for call in calls:
                reply = await grader.grade(call)
                if isinstance(reply, Reply):
                    recorder.record(call, reply)
                elif reply.remedy is Remedy.GIVE_UP:
                    recorder.record(call, given_up(reply))
                    recorder.progress.fault = reply.detail
                else:
                    recorder.postpone(call, reply.outcome, reply.detail)
