"""The one retry policy: what becomes of a failed call, and when failures stop the job.

A failure may be the row's or the endpoint's. It is taken for the row's only once a later call has
succeeded. Until then it counts towards an outage.
"""

import random
import time

from judgelib.engine.calls import Call, Reply
from judgelib.engine.queue import CallQueue
from judgelib.engine.recorder import CallRecorder
from judgelib.engine.work import ChatJob
from judgelib.errors import InputError, JudgelibError, Stopped
from judgelib.judge.failures import UNREACHABLE, Failure, Remedy
from judgelib.judge.reply import Outcome, Verdict
from judgelib.judge.request import Connection

MAX_FAILURES = 7
MAX_REFUSALS = 20
MAX_QUOTA_REFUSALS = 4
MAX_DOUBTS = 3
OTHER_MODELS_IN_A_ROW, _OTHER_MODELS_IN_MID_RUN = 10, 30
_OVERTAKING_SECONDS = _DOUBT_SECONDS = 0.25
_TRIES_TO_STEP_ASIDE = 3
_MOST_BLAMED = 20
_BILLED_WEIGHT = 3  # a call that may have been paid for gets fewer tries
_DOUBTS_BEFORE_A_REPLY, _DOUBTS_IN_A_ROW = 3, 50


class NoAnswers(JudgelibError):
    """Every call failed. That is the endpoint's fault, unless only a few bad rows were left."""

    outcome = Outcome.SERVER_ERROR


class Outage(NoAnswers, Stopped):
    """The endpoint is down, silent or refusing."""


class RequestRejected(NoAnswers, InputError):
    """The endpoint has accepted no request with these settings."""


class ModelChanged(NoAnswers, Stopped):
    """The replies name another model than the one that was calibrated."""

    outcome = Outcome.OTHER_MODEL


def model_changed(failure: Failure) -> ModelChanged:
    return ModelChanged(
        f"Judging stopped, after {failure.detail}. Set endpoint.model to the snapshot that was "
        "calibrated, or change endpoint.revision and run `judgelib calibrate`."
    )


def given_up(failure: Failure) -> Reply:
    """What is stored for a failure that is the row's own."""
    return Reply(Verdict(failure.outcome, reasoning=failure.detail))


def rejection(connection: Connection, failure: Failure, *, has_replies: bool) -> NoAnswers:
    if has_replies or failure.status == 403:  # the request is sound: it is the account
        return _outage(connection, "rejects every call", failure)
    error = RequestRejected(f"{connection.base_url} answered with {failure.detail}")
    error.outcome = failure.outcome
    return error


def _outage(connection: Connection, reason: str, failure: Failure) -> Outage:
    detail = failure.detail.rstrip(".")
    error = Outage(f"{connection.base_url} {reason} ({detail}). Run again to resume.")
    error.outcome = failure.outcome
    return error


class Retries:
    """Puts a worker's failed calls back in its queue, gives them up, or raises to stop the job."""

    def __init__(self, job: ChatJob, queue: CallQueue, recorder: CallRecorder) -> None:
        self._connection, self._is_proven = job.connection, job.is_proven
        self._queue, self._recorder = queue, recorder
        self._rejects_at_random = False  # a rejected call went through on another try
        self._had_second_chance = False
        self._replies = self.failures_in_a_row = 0
        self._doubts_in_a_row = self._other_models_in_a_row = 0
        self._answered_sent_at = self._failing_since = 0.0
        self._silence: tuple[float, Failure, int] | None = None  # its time, kind and first call
        self._failing: set[int] = set()  # the calls that have failed since the last success
        self._doubted: list[tuple[Call, Failure]] = []  # rejected, and held until a later success
        self._blamed: list[tuple[Call, Failure]] = []  # rejected every time, and not yet stored
        self._exhausted: list[tuple[Call, Outcome, int]] = []  # and the replies seen by then

    def succeed(self, call: Call, *, is_final: bool) -> None:
        """Note a reply, which shows that the calls rejected before it may be at fault."""
        self._replies += 1
        if not is_final:
            self._queue.ready.appendleft(call)
        if call.sent_at > self._answered_sent_at:
            self._answered_sent_at = call.sent_at
        if self.failures_in_a_row:
            self.failures_in_a_row = self._doubts_in_a_row = self._other_models_in_a_row = 0
            self._silence = None
            self._failing.clear()
        if call.doubts:
            self._rejects_at_random = True
        if doubted := self._doubted:
            self._doubted = []
            for rejected, failure in doubted:
                if rejected.sent_at >= call.sent_at:
                    self._doubted.append((rejected, failure))
                else:
                    rejected.is_singled_out = True
                    self._resend_or_give_up(rejected, failure)

    def fail(self, call: Call, failure: Failure, *, is_cap_doubted: bool) -> None:
        if is_cap_doubted:
            self._queue.ready.appendleft(call)
        elif failure.remedy is Remedy.GIVE_UP:
            self._recorder.record(call, given_up(failure))
        elif failure.remedy is Remedy.POSTPONE:
            self._recorder.postpone(call, failure.outcome, failure.detail)
        elif failure.remedy is Remedy.DOUBT:
            self._doubt(call, failure)
        elif (delay := self._delay(call, failure, time.monotonic())) is None:
            self._exhausted.append((call, failure.outcome, self._replies))
        else:
            self._retry(call, delay)
        if self.failures_in_a_row and failure.outcome != Outcome.RATE_LIMITED:
            # Bad rows come in runs. One from further on shows whether the endpoint still works.
            self._queue.put_any_first()

    def is_finished(self) -> bool:
        """Call it with none in flight. Once the queue is empty, it settles the calls still held."""
        queue = self._queue
        if not queue.is_fed or queue.ready or queue.backing_off:
            return False
        doubted, self._doubted = self._doubted, []
        if doubted and not (self._is_proven or self._replies):
            raise rejection(self._connection, doubted[0][1], has_replies=False)
        # If any of them has no later success to show, the endpoint may have begun to reject all.
        are_singled_out = all(call.is_singled_out for call, _ in doubted)
        for call, failure in doubted:
            if self._has_doubts_left(call):
                self._retry(call, _DOUBT_SECONDS)
            elif are_singled_out:
                self._resend_or_give_up(call, failure)
            else:
                self._recorder.postpone(call, failure.outcome, failure.detail)
        self.settle_blamed()
        for call, outcome, replies in self._exhausted:
            is_recovered = replies < self._replies and outcome is not Outcome.OTHER_MODEL
            if is_recovered and not self._had_second_chance:
                call.failures, call.refusals = 1, 0
                queue.ready.append(call)
            else:
                self._recorder.postpone(call, outcome)
        self._exhausted, self._had_second_chance = [], True
        return not (queue.ready or queue.backing_off)

    def check_silence(self, now: float) -> None:
        """Raises once an outage has passed since a timeout, without waiting for the next one."""
        connection = self._connection
        if self._silence and now - self._silence[0] > connection.max_outage:
            lasted = now - self._silence[0] + connection.timeout
            raise _outage(connection, f"has been failing for {lasted:.0f} s", self._silence[1])

    def _retry(self, call: Call, delay: float) -> None:
        # A call that keeps failing may never get through, and must not block the others.
        tries = max(call.refusals - call.quota_refusals, call.failures)
        self._queue.put_later(call, delay, is_last=tries >= _TRIES_TO_STEP_ASIDE)

    def _has_doubts_left(self, call: Call) -> bool:
        return call.doubts < (MAX_FAILURES if self._rejects_at_random else MAX_DOUBTS)

    def _resend_or_give_up(self, call: Call, failure: Failure) -> None:
        if self._has_doubts_left(call):
            self._queue.ready.appendleft(call)
        else:
            # They wait a while, since only other calls can show that rejections strike at random.
            self._blamed.append((call, failure))
            if len(self._blamed) >= _MOST_BLAMED:
                self.settle_blamed()

    def settle_blamed(self) -> None:
        """Also for a worker that stops early, or each run would send those calls again."""
        blamed, self._blamed = self._blamed, []
        for call, failure in blamed:
            if self._rejects_at_random:
                self._recorder.postpone(call, failure.outcome)
            else:
                self._recorder.record(call, given_up(failure))

    def _doubt(self, call: Call, failure: Failure) -> None:
        self.failures_in_a_row += 1
        self._doubts_in_a_row += not call.doubts
        call.doubts += 1
        self._doubted.append((call, failure))
        has_replies = self._is_proven or self._replies > 0
        if self._doubts_in_a_row >= (_DOUBTS_IN_A_ROW if has_replies else _DOUBTS_BEFORE_A_REPLY):
            raise rejection(self._connection, failure, has_replies=has_replies)

    def _delay(self, call: Call, failure: Failure, now: float) -> float | None:
        """Seconds until the call is tried again, or None if it is not."""
        if failure.remedy is Remedy.STOP:
            raise InputError(f"{self._connection.base_url} answered with {failure.detail}")
        if not self._failing:
            self._failing_since = now
        self._failing.add(call.index)
        self.failures_in_a_row += 1
        call.first_failed_at = call.first_failed_at or now
        is_own = self._is_outlasted(call) and failure is not UNREACHABLE
        if failure.remedy is Remedy.RETRY:
            return self._after_fault(call, failure, now, is_own)
        return self._after_refusal(call, failure, now - self._failing_since, is_own)

    def _is_outlasted(self, call: Call) -> bool:
        """Whether a later call has succeeded. Calls overtake each other, so several that fail
        together need one that is clearly later.
        """
        clearly = min(call.first_failed_at, call.first_sent_at + _OVERTAKING_SECONDS)
        return self._answered_sent_at > (clearly if len(self._failing) > 1 else call.first_sent_at)

    def _after_fault(self, call: Call, failure: Failure, now: float, is_own: bool) -> float | None:
        connection, lasted = self._connection, now - self._failing_since
        if failure.outcome is Outcome.OTHER_MODEL:
            self._other_models_in_a_row += not call.failures
            if not self._replies and self._other_models_in_a_row >= OTHER_MODELS_IN_A_ROW:
                raise model_changed(failure)
            if self._other_models_in_a_row >= _OTHER_MODELS_IN_MID_RUN:  # perhaps only a fallback
                raise _outage(connection, "has changed its model", failure)
        call.failures += _BILLED_WEIGHT if failure.may_be_billed else 1
        if not is_own and failure.outcome is not Outcome.OTHER_MODEL:
            if is_silent := now - call.sent_at >= 0.9 * connection.timeout:
                self._silence = self._silence or (now, failure, call.index)
            # One slow row may use up its tries. Several that do so in silence are an outage.
            is_spent = is_silent and call.failures >= MAX_FAILURES
            is_shared = self._silence and self._silence[2] != call.index
            if lasted > connection.max_outage or (is_spent and is_shared):
                raise _outage(connection, f"has been failing for {lasted:.0f} s", failure)
        # No row can make a server unreachable, so that is waited out.
        if call.failures >= MAX_FAILURES and not (failure is UNREACHABLE and self._replies):
            return None
        backoff = 0.05 * 2.0 ** min(call.failures, 6) * random.uniform(0.5, 1)
        return max(backoff, min(failure.retry_after or 0, connection.max_outage))

    def _after_refusal(
        self, call: Call, failure: Failure, lasted: float, is_own: bool
    ) -> float | None:
        connection = self._connection
        call.refusals += 1
        call.quota_refusals += failure.remedy is Remedy.WAIT_FOR_QUOTA
        if call.quota_refusals >= MAX_QUOTA_REFUSALS:
            if is_own:  # the error may only be quoting the row
                return None
            raise _outage(connection, "says that the quota is used up", failure)
        # A minute's quota takes a minute to return, so refusals get longer than other failures.
        patience = connection.max_outage + min(2 * connection.max_outage, connection.timeout)
        if (failure.retry_after or 0) > patience:
            raise _outage(connection, f"asks for a pause of {failure.retry_after:.0f} s", failure)
        if lasted > patience and not is_own:
            raise _outage(connection, f"has refused every call for {lasted:.0f} s", failure)
        is_spent = is_own and (lasted > patience or call.refusals >= MAX_REFUSALS)
        return None if is_spent else 0.0  # the limiter does the waiting
