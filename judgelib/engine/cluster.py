"""Running the worker as Ray tasks, under one limiter actor."""

import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import ray
from ray._private import state
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from judgelib.engine.embedded import ray_kept_off_stdout
from judgelib.engine.limiter import Feedback, Grant, Limiter, Terms
from judgelib.engine.signals import keep_sigterm_handler
from judgelib.engine.tuning import tune_process
from judgelib.engine.work import Job, Progress, Shard
from judgelib.engine.worker_thread import WorkerThread
from judgelib.errors import InputError, JudgelibError, Stopped, cause_of

log = logging.getLogger(__name__)
A = TypeVar("A")
B = TypeVar("B")


# The driver resubmits only what is left. A retry by Ray would buy the whole shard again.
@ray.remote(max_retries=0)
def judge_shard(
    job_id: str, number: int, job: Job, shard: Shard, limiter: Any
) -> Iterator[Progress]:
    tune_process()
    with WorkerThread(job, *shard, partial(limiter.lease.remote, job_id, number)) as work:
        yield from work.reports()


@ray.remote
def scan_logs(function: Any, item: Any) -> Any:
    return function(item)


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    try:
        with keep_sigterm_handler():
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {cause_of(error)}.") from None
    try:
        with ray_kept_off_stdout():
            yield
    finally:
        ray.shutdown()


def _borrowed_seats() -> list[dict[str, Any]]:
    """Options for one task beside each CPU, if other jobs hold them all; else none.

    A backfill keeps its CPUs for hours, and can give way only to a job whose tasks have started.
    """
    jobs: list[Any] = state.jobs()  # type: ignore[no-untyped-call]
    if sum(not job["IsDead"] for job in jobs) < 2:
        return []
    for _ in range(20):  # the figure lags behind our own finished tasks
        if ray.available_resources().get("CPU", 0) >= 1:
            return []
        time.sleep(0.1)
    nodes: list[Any] = ray.nodes()  # type: ignore[no-untyped-call]
    return [
        {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(n["NodeID"], True)}
        for n in nodes
        if n["Alive"]
        for _ in range(int(n["Resources"].get("CPU", 0)))
    ]


class OnRay:
    def __init__(self, limiter_name: str, workers: int | None) -> None:
        self._workers = workers
        # It outlives this job, so that jobs on one cluster and one key share a schedule.
        self._limiter: Any = (
            ray.remote(Limiter)
            .options(
                name=limiter_name,
                namespace="judgelib",
                get_if_exists=True,
                lifetime="detached",
                num_cpus=0,
                resources={"node:__internal_head__": 0.001},  # worker nodes come and go
                max_restarts=-1,
                max_task_retries=-1,
            )
            .remote()
        )

    def has_limiter(self) -> bool:
        """Whether its process is up, so that a lease would not wait."""
        return bool(ray.wait([self._limiter.__ray_ready__.remote()], timeout=0.5)[0])

    def adopt(self, limiter: Limiter) -> None:
        self._limiter.adopt.remote(limiter)

    def lease(
        self, job_id: str, worker: int, tokens: Sequence[float], seen: Feedback
    ) -> Awaitable[Grant]:
        grant: Awaitable[Grant] = self._limiter.lease.remote(job_id, worker, tokens, seen)
        return grant

    def cpus(self) -> int:
        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def map(self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        seats = _borrowed_seats()
        ahead = len(seats) or 2 * self.cpus()
        running: deque[Any] = deque()
        try:
            for item, seat in zip(items, cycle(seats or [{}])):
                running.append(scan_logs.options(**seat).remote(function, item))
                if len(running) >= ahead:
                    yield ray.get(running.popleft())
            while running:
                yield ray.get(running.popleft())
        except RayTaskError as error:
            raise (error.cause if isinstance(error.cause, JudgelibError) else error) from None
        except RayError as error:
            raise Stopped(f"Ray failed to read the logs ({type(error).__name__}).") from None

    def attend(self, job_id: str, terms: Terms, stop: bool) -> None:
        self._limiter.attend.remote(job_id, terms, stop)

    def run(self, job_id: str, job: Job, shard: Shard, workers: int) -> Generator[Progress]:
        """Deal a shard among up to so many tasks, and give their reports as they come."""
        shards = shard.deal(min(workers, self._workers or self.cpus()))
        unspent = [part.allowance.part(1) for part in shards]
        seats = _borrowed_seats() or [{}] * len(shards)
        waiting = zip(enumerate(shards), cycle(seats))
        streams: dict[Any, int] = {}
        while True:
            for (number, part), seat in islice(waiting, len(seats) - len(streams)):
                task = judge_shard.options(**seat)
                streams[task.remote(job_id, number, job, part, self._limiter)] = number
            if not streams:
                return
            ready: list[Any] = ray.wait(list(streams), timeout=1)[0]
            if not ready:
                yield Progress()  # the caller may have other work to attend to
            for stream in ready:
                try:
                    progress: Any = ray.get(next(stream))
                    unspent[streams[stream]].deduct(progress.spend.calls, progress.spend.usd)
                    yield progress
                except StopIteration:
                    del streams[stream]
                except RayError as error:
                    if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                        raise
                    log.warning("A worker died (%s). Its rows will go on.", type(error).__name__)
                    # What it spent last is unknown, so assume all that it held.
                    yield Progress(forfeit=unspent[streams.pop(stream)])
