"""When each of a worker's calls goes: as the limiter, the window and the budget all allow."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

from judgelib.engine.calls import Call, Grader, Reply
from judgelib.engine.limits.limiter import POLL_SECONDS, Feedback, Grant
from judgelib.engine.limits.reserves import Reserves
from judgelib.engine.limits.slots import Slots
from judgelib.engine.limits.window import Window
from judgelib.engine.queue import CallQueue
from judgelib.engine.recorder import CallRecorder
from judgelib.errors import Stopped
from judgelib.judge.failures import OVER_TOKEN_LIMIT, Failure, Remedy
from judgelib.judge.reply import Outcome
from judgelib.judge.request import Connection

Lease = Callable[[Sequence[float], Feedback], Awaitable[Grant]]

_LIMITER_SECONDS = 60.0  # enough for its actor to restart
_TIMER_SECONDS = 0.001  # a shorter wait is not worth a timer
_LEASE_CALLS, _MAX_BACKING_OFF = 1024, 1000
_USAGE_DECAY = 0.01
_OVER_LIMIT = f"{OVER_TOKEN_LIMIT}: raise endpoint.tpm or the provider's limit, or `truncate`."


async def ask_limiter(lease: Lease, tokens: Sequence[float], seen: Feedback) -> Grant:
    try:
        async with asyncio.timeout(_LIMITER_SECONDS):
            return await lease(tokens, seen)
    except TimeoutError:
        raise Stopped("Ray's limiter does not answer. Run again to resume.") from None


class Pacer:
    """Leases slots from the limiter, and takes calls from the queue as they fall due."""

    def __init__(
        self,
        connection: Connection,
        lease: Lease,
        queue: CallQueue,
        reserves: Reserves,
        recorder: CallRecorder,
    ) -> None:
        self._lease, self._queue, self._reserves, self._recorder = lease, queue, reserves, recorder
        self.window, self._slots, self._seen = Window(connection.timeout), Slots(), Feedback()
        self.in_flight = self._ceiling = 0
        self.is_stopped = self.out_of_budget = False
        self._is_short = False  # of the budget for the next call
        self._wanted, self._asked_at = 1, -math.inf
        self._limits_by_estimate = connection.provider.limits_by_estimate
        self._least_charge = 0.0
        self._usage_ratio, self._used, self._estimated = 1.0, 0.0, 0.0  # of recent tokens

    def stop(self) -> None:
        self.is_stopped = True
        self._slots.close()
        self._queue.changed.set()

    async def step(self, grader: Grader, start: Callable[[Call], None]) -> None:
        """Lease a slot and start its calls. With nothing to ask or tell, wait for a change."""
        queue, can_send = self._queue, self._can_send()
        queue.wants_more.set()
        has_news = self._seen.refused_round is not None or not self._ceiling
        if not (can_send or has_news or time.monotonic() - self._asked_at > POLL_SECONDS):
            await queue.change()
            return
        if self._limits_by_estimate:  # such a limit counts the output cap too
            self._least_charge = self._reserves.usual_cap
        tokens = list(map(self._charge, islice(queue.ready, self._wanted * can_send)))
        seen, self._seen = self._seen, Feedback()
        seen.rpm, seen.tpm = grader.limits.rpm, grader.limits.tpm
        seen.in_flight, seen.is_finishing = self.in_flight, queue.is_fed and not queue.ready
        grant = await ask_limiter(self._lease, tokens, seen)
        self._asked_at = time.monotonic()
        if grant.stop:
            self.stop()
            return
        if self._limits_by_estimate:  # a call with a higher cap might never be admitted
            self._reserves.most_cap = grant.tpm / 2
        self._ceiling = min(grant.concurrency, grader.limits.max_concurrency)
        if grant.calls and not self.is_stopped and self._seen.refused_round is None:
            self._slots.open(grant, tokens, self._asked_at)
            await self._use_slot(start)
            # Asking for little more than we can use leaves the rest to other workers.
            self._wanted = min(_LEASE_CALLS, 2 * self._slots.used + 1)
        else:
            await asyncio.sleep(grant.delay if self._ceiling else POLL_SECONDS / 5)

    def follow(self) -> Call | None:
        """Note that a call has ended, and give the next if it is due."""
        self.in_flight -= 1
        call = self._take()
        if call is None or self._can_send():
            self._queue.changed.set()
        return call

    def note_reply(self, call: Call, reply: Reply, in_flight: int) -> None:
        self.window.observe(in_flight, time.monotonic() - call.sent_at)
        if reply.verdict and reply.verdict.input_tokens and not self._limits_by_estimate:
            self._estimated += call.prompt_tokens - self._estimated * _USAGE_DECAY
            self._used += reply.prompt_tokens + reply.output_tokens - self._used * _USAGE_DECAY
            self._usage_ratio = self._used / self._estimated if self._used > self._estimated else 1

    def note_failure(self, call: Call, failure: Failure) -> None:
        if failure.outcome is Outcome.TIMEOUT:
            self.window.halve()
        if failure.remedy in (Remedy.SLOW_DOWN, Remedy.WAIT_FOR_QUOTA):
            seen = self._seen
            seen.accepted_tokens -= call.charge
            seen.refused_round = max(call.round, seen.refused_round or 0)
            unstated = 0.5 if failure.remedy is Remedy.WAIT_FOR_QUOTA else 0.0
            seen.retry_after = max(seen.retry_after, failure.retry_after or unstated)
            self._recorder.progress.spend.refused += 1
            self._slots.close()

    def _can_send(self) -> bool:
        has_room = self.in_flight < self.window.size and self.in_flight < self._ceiling
        return has_room and self._queue.backing_off < _MAX_BACKING_OFF and bool(self._queue.ready)

    def _charge(self, call: Call) -> float:
        """The tokens that the endpoint will count against its limit."""
        tokens, least = call.prompt_tokens * self._usage_ratio, call.own_cap or self._least_charge
        return tokens if tokens > least else least

    async def _use_slot(self, start: Callable[[Call], None]) -> None:
        """Start the slot's calls as they fall due, until it ends or a call is refused."""
        while self._queue.ready:
            wait = self._slots.wait(time.monotonic(), self.window.spacing)
            if wait == math.inf:
                break
            if wait > _TIMER_SECONDS:
                await asyncio.sleep(wait)
            elif call := self._take():
                start(call)
            elif self._is_short and not self.in_flight:
                self.out_of_budget = True
                self.stop()
            elif self._is_short or not self._can_send():
                await self._queue.change()  # calls that end free room, and most of their reserves
                if self._slots.is_over(time.monotonic()):
                    break
        self._slots.close()

    def _take(self) -> Call | None:
        """The next call, if the slot, the window and the budget all let it go now."""
        now, slots, ready = time.monotonic(), self._slots, self._queue.ready
        self._is_short = False
        if not self._can_send() or (wait := slots.wait(now, self.window.spacing)) > _TIMER_SECONDS:
            return None
        call = ready[0]
        call.charge, call.round = self._charge(call), slots.grant.round
        if call.charge > slots.grant.tpm:  # it could never be admitted
            self._recorder.postpone(ready.popleft(), Outcome.TOO_LONG, _OVER_LIMIT)
            slots.use(now, wait)
            return None
        if not self._reserves.reserve(call, self.in_flight):
            self._is_short = True
            return None
        slots.use(now, wait)
        call.sent_at, call.first_sent_at = now, call.first_sent_at or now
        self.in_flight += 1
        self._seen.accepted_tokens += call.charge
        self._recorder.progress.spend.calls += 1
        return ready.popleft()
