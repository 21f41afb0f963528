"""One schedule of requests and tokens for every worker that shares a key and a model.

Workers lease short slots on that schedule, so there is no remote call for each row. The class is
plain Python: a Ray actor in a cluster, and an object behind a lock in a single process.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from judgelib.engine.limits.throttle import Throttle

HEADROOM = 0.985  # arrival times jitter, and a limit may be enforced on each second
SLOT_SECONDS = 0.05
POLL_SECONDS = 0.25
_HEADERS_AFTER_REFUSAL = 120.0  # seconds
_LEASE_AHEAD, _CATCH_UP = 0.1, 0.02
_DRIVER_SILENCE, _DRIVER_GONE, _WORKER_GONE, _FORGET = 1.5, 30.0, 2.0, 120.0


class RateLimits(NamedTuple):
    """The limits that a job's config asks for, or that a grader states."""

    rpm: float = math.inf
    tpm: float = math.inf
    max_concurrency: int = 1
    is_urgent: bool = True  # a backfill is not, and waits for the nightly run
    run: str = ""  # the jobs of one run share `max_concurrency`


@dataclass
class Feedback:
    """What a worker has seen since its last lease."""

    accepted_tokens: float = 0.0  # sent, less refused
    refused_round: int | None = None
    retry_after: float = 0.0
    rpm: float = math.inf  # from the latest reply's headers
    tpm: float = math.inf
    in_flight: int = 0
    is_finishing: bool = False  # it has nothing more to send


class Grant(NamedTuple):
    """A slot that a worker has leased."""

    calls: int = 0
    delay: float = 0.0  # until the slot starts or, with no calls, until it is worth asking again
    seconds: float = 0.0  # the calls are to be spread over this long
    concurrency: int = 0
    round: int = 0
    tpm: float = math.inf
    stop: bool = False


class _Share(NamedTuple):
    held: int  # calls that the worker has in flight, or may have
    is_finishing: bool
    heard_at: float


@dataclass
class _Job:
    heartbeat_at: float
    limits: RateLimits = field(default_factory=RateLimits)
    stop: bool = False
    asked_at: float = -math.inf
    shares: dict[int, _Share] = field(default_factory=dict)


class Limiter:
    """Deals out slots, so that all workers together keep to the rate limit."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._jobs: dict[str, _Job] = {}
        self._throttle = Throttle()
        self._free_at, self._refused_at = 0.0, -math.inf
        self._rpm = self._tpm = math.inf

    def heartbeat(self, job_id: str, limits: RateLimits, stop: bool) -> None:
        """A job gets slots only while its driver keeps calling this."""
        now = self._clock()
        self._jobs = {k: job for k, job in self._jobs.items() if now - job.heartbeat_at < _FORGET}
        if not self._jobs:  # what was learned last night is out of date
            self._throttle, self._rpm, self._tpm = Throttle(), math.inf, math.inf
        job = self._jobs.setdefault(job_id, _Job(now))
        job.heartbeat_at, job.limits, job.stop = now, limits, job.stop or stop

    def lease(self, job_id: str, worker: int, tokens: Sequence[float], seen: Feedback) -> Grant:
        """A slot for the first few of the calls that will take these many tokens."""
        now = self._clock()
        self._observe(now, seen)
        job = self._jobs.setdefault(job_id, _Job(now - _DRIVER_SILENCE))
        if job.stop or now - job.heartbeat_at > _DRIVER_GONE:
            return Grant(stop=True)
        if now - job.heartbeat_at >= _DRIVER_SILENCE:
            return Grant(delay=SLOT_SECONDS)
        live = [
            j for j in self._jobs.values() if not j.stop and now - j.heartbeat_at < _DRIVER_GONE
        ]
        rpm = self._limit(now, min(j.limits.rpm for j in live), self._rpm)
        tpm = self._limit(now, min(j.limits.tpm for j in live), self._tpm)
        share = self._share(now, job, worker, seen, live)
        nothing = Grant(0, 0.0, 0.0, share, self._throttle.round, tpm)
        if not tokens:
            return nothing
        job.asked_at = now
        wait = max(self._throttle.paused_until, self._free_at - _LEASE_AHEAD) - now
        if not job.limits.is_urgent and any(
            j.limits.is_urgent and now - j.asked_at < 1 for j in live
        ):
            wait = POLL_SECONDS
        if wait > 0:
            return nothing._replace(delay=min(wait, POLL_SECONDS))
        learned = self._throttle.rate(now, has_stated_limit=min(rpm, tpm) < math.inf)
        # A call over a minute's tokens is never sent, and no call holds up the rest for longer.
        tokens = [0 if count > tpm else min(count, 60 * learned) for count in tokens]
        calls, seconds = _fill_slot(tokens, rpm * HEADROOM / 60, min(tpm * HEADROOM / 60, learned))
        # A worker that asks a moment late keeps its place, so round trips waste no capacity.
        start = self._free_at if now - self._free_at < _CATCH_UP else now
        self._free_at = start + seconds
        return nothing._replace(calls=calls, delay=start - now, seconds=seconds)

    def _limit(self, now: float, configured: float, in_headers: float) -> float:
        """A proxy may pass on one deployment's headers, so the config wins until a refusal."""
        is_refusing = now - self._refused_at < _HEADERS_AFTER_REFUSAL
        return min(configured, in_headers) if is_refusing or configured == math.inf else configured

    def _observe(self, now: float, seen: Feedback) -> None:
        self._throttle.count(now, seen.accepted_tokens)
        if seen.refused_round is not None:
            self._refused_at = now
            self._throttle.refuse(now, seen.refused_round, seen.retry_after)
        if min(seen.rpm, seen.tpm) < math.inf:
            self._rpm, self._tpm = seen.rpm, seen.tpm

    @staticmethod
    def _share(now: float, job: _Job, worker: int, seen: Feedback, live: list[_Job]) -> int:
        """An even part of the job's ceiling, out of what the other workers do not hold."""
        run = job.limits.run
        others = [
            share
            for peer in live
            if peer is job or (run and peer.limits.run == run)
            for number, share in peer.shares.items()
            if now - share.heard_at < _WORKER_GONE and (peer is not job or number != worker)
        ]
        ceiling, busy = job.limits.max_concurrency, 1 + sum(not s.is_finishing for s in others)
        share = min(max(1, ceiling // busy), max(0, ceiling - sum(s.held for s in others)))
        held = seen.in_flight if seen.is_finishing else max(share, seen.in_flight)
        job.shares[worker] = _Share(held, seen.is_finishing, now)
        return share


def _fill_slot(
    tokens: Sequence[float], requests_rate: float, tokens_rate: float
) -> tuple[int, float]:
    """How many calls fit in a slot, at least one, and how long they take at these rates."""
    whole = max(len(tokens) / requests_rate, sum(tokens) / tokens_rate)
    if whole <= SLOT_SECONDS:
        return len(tokens), whole
    calls, total, seconds = 0, 0.0, 0.0
    while calls < len(tokens) and seconds < SLOT_SECONDS:
        total += tokens[calls]
        calls += 1
        seconds = max(calls / requests_rate, total / tokens_rate)
    return calls, seconds
