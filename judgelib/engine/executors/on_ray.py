"""The executor for large jobs: Ray tasks, under a limiter actor for each endpoint."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from judgelib.engine.executors.executor import WORKERS_KEEP_DYING, Block, TaskFunction
from judgelib.engine.executors.ray_private import HEAD, living_jobs
from judgelib.engine.executors.ray_task import RayTask, StageTask, TaskDied
from judgelib.engine.executors.ray_watch import POLL_SECONDS, RayWatch
from judgelib.engine.limits.budget import Allowance
from judgelib.engine.limits.limiter import Limiter
from judgelib.engine.signals import deferring_signals
from judgelib.engine.tuning import tune_process
from judgelib.engine.work import Job, Progress, Shard
from judgelib.errors import JudgelibError, Stopped
from judgelib.version import VERSION

log = logging.getLogger(__name__)

Options = dict[str, Any]  # of a Ray task
_Unspent = dict[str, Allowance]  # by job, of a task's workers that have not ended

_ON_HEAD: Options = {"num_cpus": 0, "resources": {HEAD: 0.001}}
_TRIES = 4
_LAST_CALLS_SECONDS = 25.0  # for workers to store their calls in flight, once Ray has failed


class OnRay:
    """An Executor on the Ray to which this process is connected."""

    name = "ray"

    def __init__(
        self, limiters: Iterable[str], workers: int | None, wait_seconds: float, *, is_private: bool
    ) -> None:
        self._workers, self._watch = workers, RayWatch(wait_seconds)
        self._stopping: set[str] = set()
        self._is_judging = self._is_crowded = False
        if not is_private:  # first, since a limiter that the head cannot run would stay, broken
            self._run_tasks(_do_nothing, [None], [_ON_HEAD], needs=HEAD)
        self._limiters = {name: _limiter(name) for name in limiters}

    def cpus(self) -> int:
        return self._workers or max(1, int(ray.cluster_resources().get("CPU", 0)))

    def workers(self) -> int:
        return self.cpus()

    def map[A, B](
        self, task: TaskFunction[A, B], items: Sequence[A]
    ) -> list[list[tuple[B, list[Block]]]]:
        if not items:
            return []
        self._watch.check_alive()
        return self._run_tasks(task, items, self._shared_cpus() or [{}] * self.cpus(), needs="CPU")

    def heartbeat(self, job_id: str, job: Job, stop: bool) -> None:
        if stop:
            self._stopping.add(job_id)
        self._limiters[job.limiter].heartbeat.remote(job_id, job.limits, stop)

    def run_workers(self, groups: list[list[Shard]]) -> Generator[Progress]:
        self._watch.check_alive()
        job_ids = {shard.job_id for group in groups for shard in group}
        slots = self._shared_cpus() or [{}] * len(groups)
        waiting = zip(enumerate(groups), cycle(slots))
        tasks: dict[Any, tuple[RayTask, _Unspent]] = {}
        give_up_at, self._is_judging = math.inf, True
        self._watch.restart_wait()
        try:
            with _withdrawing(tasks):
                while time.monotonic() < give_up_at:
                    for (number, group), options in islice(waiting, len(slots) - len(tasks)):
                        judge = partial(_judge, number, group, self._limiters)
                        task = RayTask("judge_shard", judge, **options)
                        tasks[task.stream] = task, {s.job_id: s.allowance.part(1) for s in group}
                    if not tasks:
                        return
                    ready = _with_news(tasks)
                    is_waiting = not (ready or any(t.has_started for t, _ in tasks.values()))
                    if is_waiting and (job_ids <= self._stopping or self._has_become_crowded()):
                        return  # if the job goes on, its next round runs beside other jobs' workers
                    # Even with no news: the caller may have other work to do.
                    yield _next_report(tasks, ready[0]) if ready else Progress()
                    try:
                        if give_up_at == math.inf:
                            self._watch.poll("CPU" if is_waiting else None)
                    except Stopped as error:
                        give_up_at = time.monotonic() + _LAST_CALLS_SECONDS
                        yield Progress(error=error)
        finally:
            self._is_judging = False

    def _run_tasks[A, B](
        self, task: TaskFunction[A, B], items: Sequence[A], slots: list[Options], *, needs: str
    ) -> list[list[tuple[B, list[Block]]]]:
        """One task at a time in each slot. With more queued, Ray would start more processes."""
        waiting, free, deaths = deque(range(len(items))), list(slots), Counter[int]()
        running: dict[Any, tuple[StageTask, int, Options]] = {}
        outputs: dict[int, list[tuple[B, list[Block]]]] = {}
        self._watch.restart_wait()
        with deferring_signals() as signals, _withdrawing(running):
            while (waiting or running) and not signals:
                while waiting and free:
                    number, options = waiting.popleft(), free.pop()
                    started = StageTask(task, items[number], **options)
                    running[started.stream] = started, number, options
                ready = _with_news(running)
                has_started = ready or any(found.has_started for found, *_ in running.values())
                self._watch.poll(None if has_started else needs)
                if not has_started and needs == "CPU" and self._has_become_crowded():
                    for found, number, _ in running.values():
                        found.withdraw()
                        waiting.append(number)
                    running.clear()
                    free = self._shared_cpus() or list(slots)
                for stream in ready:
                    found, number, options = running[stream]
                    try:
                        if not found.advance():
                            continue
                        outputs[number] = found.outputs
                    except TaskDied:
                        deaths[number] += 1
                        self._watch.check_alive()
                        if deaths[number] == _TRIES:
                            raise Stopped(WORKERS_KEEP_DYING) from None
                        waiting.appendleft(number)
                    del running[stream]
                    free.append(options)
        return [outputs[number] for number in range(len(items))]

    def _has_become_crowded(self) -> bool:
        """Whether other jobs are now found to hold every CPU. The answer is then kept."""
        if self._is_crowded or living_jobs() < 2 or not ray.cluster_resources().get("CPU"):
            return False
        for _ in range(20):  # the figure lags behind our own finished tasks
            if ray.available_resources().get("CPU", 0) >= 1:
                return False
            time.sleep(0.1)
        self._is_crowded = True
        return True

    def _shared_cpus(self) -> list[Options]:
        """Options for one task beside each CPU, if workers hold them all; else none.

        A worker keeps its CPU for hours. A backfill's can give way only to a job that has started.
        """
        if not (self._is_judging or self._is_crowded or self._has_become_crowded()):
            return []
        nodes: list[Any] = ray.nodes()  # type: ignore[no-untyped-call]
        return [
            {
                "num_cpus": 0,
                "scheduling_strategy": NodeAffinitySchedulingStrategy(n["NodeID"], True),
            }
            for n in nodes
            if n["Alive"]
            for _ in range(int(n["Resources"].get("CPU", 0)))
        ]


@contextmanager
def _withdrawing(tasks: Mapping[Any, tuple[RayTask, *tuple[Any, ...]]]) -> Iterator[None]:
    """Whichever are still there at the end."""
    try:
        yield
    finally:
        for task, *_ in tasks.values():
            task.withdraw()


def _with_news(streams: Iterable[Any]) -> list[Any]:
    """One of them, or none after a while. What it has is left on its node."""
    return list(ray.wait(list(streams), timeout=POLL_SECONDS, fetch_local=False)[0])


def _do_nothing(_: None) -> list[tuple[None, list[Any]]]:
    return []


def _limiter(name: str) -> Any:
    """It outlives this job, so that jobs on one cluster and one key share a schedule."""
    return (
        ray.remote(Limiter)
        .options(
            name=f"{name}-{VERSION}",
            namespace="judgelib",
            get_if_exists=True,
            lifetime="detached",
            max_restarts=-1,
            max_task_retries=-1,
            **_ON_HEAD,  # worker nodes come and go
        )
        .remote()
    )


def _judge(number: int, shards: list[Shard], limiters: dict[str, Any]) -> Iterator[Progress]:
    from judgelib.engine.worker_thread import run_workers

    tune_process()
    yield from run_workers(
        shards, lambda s: partial(limiters[s.job.limiter].lease.remote, s.job_id, number)
    )


def _next_report(tasks: dict[Any, tuple[RayTask, _Unspent]], stream: Any) -> Progress:
    """From a task that has news. Keeps its unspent allowance, and drops it once it has ended."""
    task, unspent = tasks[stream]
    try:
        progress: Progress = task.take() or Progress()
    except StopIteration:
        progress = Progress()
    except JudgelibError as error:  # not raised: the other tasks must store their calls first
        progress = Progress(error=error)
    except TaskDied as death:
        log.warning("A worker died (%s). Its rows will go on.", death)
        # What it spent last is unknown, so assume all that it held.
        progress = Progress(forfeit=sum(unspent.values(), Allowance(0, 0)))
    else:
        if progress.is_last:
            del unspent[progress.job_id]
        elif progress.job_id:
            unspent[progress.job_id].deduct(progress.spend.calls, progress.spend.usd)
        return progress
    del tasks[stream]
    return progress
