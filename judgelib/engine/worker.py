"""The one worker: it judges a feed's tasks on an event loop, with many calls in flight.

It runs alike as a Ray task and in the driver's own process.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice

from judgelib.engine.budget import Allowance
from judgelib.engine.calls import Call, Clerk
from judgelib.engine.limiter import POLL_SECONDS, Feedback, Grant
from judgelib.engine.retries import Retries
from judgelib.engine.slots import TIMER_SECONDS, Slots
from judgelib.engine.transport import Answer, Transport
from judgelib.engine.window import Window
from judgelib.engine.work import Job, Progress, Task
from judgelib.errors import JudgelibError, Stopped
from judgelib.judge.failures import Failure, Remedy
from judgelib.judge.reply import TRANSIENT, Outcome, Verdict
from judgelib.judge.request import BYTES_PER_TOKEN

Lease = Callable[[Sequence[float], Feedback], Awaitable[Grant]]

FLUSH_SECONDS = 0.5
GRACE_SECONDS = 20.0  # for calls in flight when the job stops; under Kubernetes' default of 30
_LIMITER_SECONDS = 60.0  # enough for its actor to restart
_LEASE_CALLS, _READY_TOKENS, _MAX_BACKING_OFF = 1024, 4_000_000, 1000
_FAILURES_TO_CLOSE, _REFUSALS_TO_STEP_ASIDE = 20, 3


class Worker:
    def __init__(
        self,
        job: Job,
        feed: Iterable[list[Task]],
        allowance: Allowance,
        lease: Lease,
        report: Callable[[Progress], None],
    ) -> None:
        self._job, self._allowance, self._lease, self._report = job, allowance, lease, report
        self._clerk = Clerk(job)
        self._builders = self._clerk.builders
        self._transport = Transport(job.connection)
        self._retries = Retries(job.connection)
        self._window = Window(job.connection.timeout)
        self._slots = Slots()
        self._feed = map(self._clerk.prepare, feed)
        self._unsent = 0  # of those read
        self._ready: deque[Call] = deque()
        self._in_flight = self._backing_off = self._ceiling = 0
        self._exhausted: list[tuple[Call, Outcome, int]] = []  # and the replies seen by then
        self._doubted: list[tuple[Call, Failure]] = []
        self._lanes: set[asyncio.Task[None]] = set()
        self._seen = Feedback()
        self._changed, self._wants_more, self._done = (asyncio.Event() for _ in range(3))
        self._halted = self._is_fed = self._had_second_chance = self._out_of_budget = False
        self._error: BaseException | None = None
        self._is_short = False  # of the budget for the next call
        self._usage_ratio, self._longest_output = 1.0, 512

    async def run(self, abandoned: threading.Event) -> None:
        reader = asyncio.create_task(self._guard(self._read()))
        flusher = asyncio.create_task(self._guard(self._flush_often(abandoned)))
        await self._guard(self._dispatch())
        reader.cancel()
        if self._lanes:
            await asyncio.wait(self._lanes, timeout=GRACE_SECONDS)
        self._done.set()
        await flusher
        await self._guard(self._flush())
        await self._transport.close()
        if not self._halted:  # the other workers need not wait to find its share unused
            await self._guard(self._ask([], Feedback(is_finishing=True)))
        if not isinstance(self._error, JudgelibError | None):
            raise self._error
        self._report(Progress(is_last=True, out_of_budget=self._out_of_budget, error=self._error))

    async def _guard(self, step: Awaitable[object]) -> None:
        """Any error halts the worker, but only after what was paid for is stored."""
        try:
            await step
        except Exception as error:
            self._halt(error)

    def _halt(self, error: BaseException | None = None) -> None:
        self._halted, self._error = True, self._error or error
        self._slots.close()
        self._changed.set()

    async def _read(self) -> None:
        while (calls := await asyncio.to_thread(next, self._feed, None)) is not None:
            self._ready += calls
            self._unsent += len(calls)
            self._changed.set()
            while self._has_enough():
                self._wants_more.clear()
                await self._wants_more.wait()
        self._is_fed = True
        self._changed.set()

    def _has_enough(self) -> bool:
        ready = len(self._ready)
        return ready > 2 * _LEASE_CALLS or (
            ready > 0 and ready * self._ready[-1].prompt_tokens > _READY_TOKENS
        )

    async def _flush_often(self, abandoned: threading.Event) -> None:
        while not self._done.is_set():
            try:
                await asyncio.wait_for(self._done.wait(), FLUSH_SECONDS)
            except TimeoutError:
                self._changed.set()  # also makes an idle dispatcher ask whether to stop
                if abandoned.is_set():
                    self._halt()
                    for lane in self._lanes:
                        lane.cancel()
                await self._flush()

    async def _flush(self) -> None:
        self._report(await asyncio.to_thread(self._clerk.store, *self._clerk.take()))

    async def _dispatch(self) -> None:
        wanted, asked_at = 1, -math.inf
        while not self._halted and not self._is_finished():
            self._wants_more.set()
            can_send = self._can_send()
            has_news = self._seen.refused_round is not None or not self._ceiling
            if not (can_send or has_news or time.monotonic() - asked_at > POLL_SECONDS):
                await self._change()
                continue
            tokens = [self._charge(call) for call in islice(self._ready, wanted * can_send)]
            seen, self._seen = self._seen, Feedback()
            seen.rpm, seen.tpm = self._transport.rpm, self._transport.tpm
            seen.in_flight, seen.is_finishing = self._in_flight, self._is_fed and not self._ready
            grant = await self._ask(tokens, seen)
            asked_at = time.monotonic()
            if grant.stop:
                return
            self._ceiling = min(grant.concurrency, self._transport.max_connections)
            if grant.calls and not self._halted and self._seen.refused_round is None:
                self._slots.open(grant, tokens, asked_at)
                await self._use_slot()
                # Asking for little more than we can use leaves the rest to other workers.
                wanted = min(_LEASE_CALLS, 2 * self._slots.used + 1)
            else:
                await asyncio.sleep(grant.delay if self._ceiling else POLL_SECONDS / 5)

    async def _ask(self, tokens: Sequence[float], seen: Feedback) -> Grant:
        try:
            async with asyncio.timeout(_LIMITER_SECONDS):
                return await self._lease(tokens, seen)
        except TimeoutError:
            raise Stopped("Ray's limiter does not answer. Run again to resume.") from None

    def _can_send(self) -> bool:
        has_room = self._in_flight < self._window.size and self._in_flight < self._ceiling
        return has_room and bool(self._ready) and self._backing_off < _MAX_BACKING_OFF

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _use_slot(self) -> None:
        """Start the slot's calls as they fall due, until it ends or a call is refused."""
        while self._ready:
            wait = self._slots.wait(time.monotonic(), self._window.spacing)
            if wait == math.inf:
                break
            if wait > TIMER_SECONDS:
                await asyncio.sleep(wait)
            elif call := self._take():
                lane = asyncio.create_task(self._send_in_turn(call))
                self._lanes.add(lane)
                lane.add_done_callback(self._lanes.discard)
            elif self._is_short and not self._in_flight:
                self._out_of_budget = True
                self._halt()
            elif self._is_short or not self._can_send():
                await self._change()  # calls in flight free room, and cost less than was reserved
                if self._slots.is_over(time.monotonic()):
                    break
        self._slots.close()

    def _charge(self, call: Call) -> float:
        """The tokens that the endpoint will count against its limit."""
        return max(self._builders[call.target].output_cap, call.prompt_tokens * self._usage_ratio)

    def _take(self) -> Call | None:
        """The next call, if the slot, the window and the budget all let it go now."""
        now, slots, spacing = time.monotonic(), self._slots, self._window.spacing
        self._is_short = False
        if not self._can_send() or slots.wait(now, spacing) > TIMER_SECONDS:
            return None
        call = self._ready[0]
        call.charge, call.round = self._charge(call), slots.grant.round
        if call.charge > slots.grant.tpm:  # it could never be admitted
            self._unsent -= 1
            self._clerk.record(self._ready.popleft(), None, Verdict(Outcome.TOO_LONG))
            slots.use(now, spacing)
            return None
        if price := self._job.price:
            # Without a cap, the output can only be guessed.
            output = self._builders[call.target].output_cap or 2 * self._longest_output
            call.reserved = price.most(len(call.body), output)
        if not self._allowance.reserve(call.reserved):
            self._is_short = True
            return None
        slots.use(now, spacing)
        self._unsent -= not (call.failures or call.refusals)
        self._in_flight += 1
        self._seen.accepted_tokens += call.charge
        self._clerk.progress.spend.calls += 1
        return self._ready.popleft()

    async def _send_in_turn(self, call: Call | None) -> None:
        """Follow each reply with the next call that is due, which saves a task for each."""
        while call:
            in_flight, started = self._in_flight, time.monotonic()
            try:
                result = await self._transport.post(call, self._builders[call.target].settings)
                if isinstance(result, Answer):
                    self._window.observe(in_flight, time.monotonic() - started)
                    self._allowance.settle(call.reserved, self._accept(call, result))
                else:
                    self._fail(call, result)
            except Exception as error:
                self._halt(error)
            self._in_flight -= 1
            call = self._take()
            if call is None or self._can_send():
                self._changed.set()

    def _accept(self, call: Call, answer: Answer) -> float:
        completion = answer.completion
        verdict = self._clerk.parsers[call.target].parse(completion)
        if answer.was_cut:
            verdict = verdict._replace(
                outcome=Outcome.TOO_LONG, label=None, confidence=None, reasoning=None
            )
        self._clerk.record(call, answer.body, verdict)
        self._retries.succeed()
        if self._doubted:
            self._blame_doubted_rows()
        output = verdict.output_tokens or len(answer.body) // BYTES_PER_TOKEN
        self._longest_output = max(self._longest_output, output)
        if verdict.input_tokens and not self._job.connection.provider.limits_by_estimate:
            ratio = max(1.0, (verdict.input_tokens + output) / call.prompt_tokens)
            self._usage_ratio += (ratio - self._usage_ratio) / min(self._retries.replies, 100)
        return self._clerk.bill(completion, call.prompt_tokens, answer.body)

    def _note_refusal(self, failure: Failure, call: Call) -> None:
        seen = self._seen
        seen.accepted_tokens -= call.charge
        seen.refused_round = max(call.round, seen.refused_round or 0)
        unstated = 0.5 if failure.remedy is Remedy.WAIT_FOR_QUOTA else 0.0
        seen.retry_after = max(seen.retry_after, failure.retry_after or unstated)
        self._clerk.progress.spend.refused += 1
        self._slots.close()

    def _fail(self, call: Call, failure: Failure) -> None:
        if failure.outcome is Outcome.TIMEOUT:  # it may yet be billed, so its reserve is kept
            self._window.halve()
        else:
            self._allowance.settle(call.reserved, 0.0)
        if failure.outcome is Outcome.RATE_LIMITED:
            self._note_refusal(failure, call)
        is_tail = self._is_fed and self._unsent <= 0
        delay = self._retries.delay(call, failure, time.monotonic(), is_tail=is_tail)
        if self._retries.failures_in_a_row >= _FAILURES_TO_CLOSE:
            self._window.close()
        if delay is not None:
            self._backing_off += 1
            asyncio.get_running_loop().call_later(delay, self._requeue, call)
        elif failure.outcome in TRANSIENT:
            self._exhausted.append((call, failure.outcome, self._retries.replies))
        elif failure.remedy is Remedy.DOUBT:
            self._doubted.append((call, failure))
        else:
            self._clerk.record(call, None, Verdict(failure.outcome, reasoning=failure.detail))

    def _requeue(self, call: Call) -> None:
        self._backing_off -= 1
        if call.refusals - call.quota_refusals >= _REFUSALS_TO_STEP_ASIDE:
            self._ready.append(call)  # it may be too large ever to be admitted
        else:
            self._ready.appendleft(call)
        self._changed.set()

    def _blame_doubted_rows(self) -> None:
        for call, failure in self._doubted:
            self._clerk.record(call, None, Verdict(failure.outcome, reasoning=failure.detail))
        self._doubted.clear()

    def _is_finished(self) -> bool:
        if not self._is_fed or self._ready or self._in_flight or self._backing_off:
            return False
        if self._doubted and not self._retries.replies:
            raise self._retries.rejection(self._doubted[0][1])
        self._blame_doubted_rows()
        for call, outcome, replies in self._exhausted:
            if replies < self._retries.replies and not self._had_second_chance:
                call.failures, call.refusals = 1, 0  # the endpoint has recovered since
                self._ready.append(call)
            else:
                self._clerk.progress.failed[call.ticket] = outcome
        self._exhausted.clear()
        self._had_second_chance = True
        return not self._ready
