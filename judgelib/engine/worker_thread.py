"""Workers in threads, so that calls go on while their caller is busy or has an event loop."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import uvloop

from judgelib.engine.direct_worker import DirectWorker
from judgelib.engine.functions.grader import FunctionGrader
from judgelib.engine.limits.pacer import Lease
from judgelib.engine.transport import ChatGrader
from judgelib.engine.work import ChatJob, FunctionJob, Progress, Shard
from judgelib.engine.worker import Worker

_ABANDON_SECONDS = 3.0


def run_workers(shards: Sequence[Shard], lease_for: Callable[[Shard], Lease]) -> Iterator[Progress]:
    """Judge and store some shards, side by side. Each one's last report holds any error."""
    reports: queue.SimpleQueue[Progress | BaseException] = queue.SimpleQueue()
    abandoned = threading.Event()

    def run(shard: Shard) -> None:
        def report(progress: Progress) -> None:
            reports.put(replace(progress, job_id=shard.job_id))

        try:
            worker = _worker(shard, lease_for(shard), report, neighbours=len(shards) - 1)
            uvloop.run(worker.run(shard.tasks(), abandoned))
        except BaseException as bug:
            reports.put(bug)

    threads = [threading.Thread(target=run, args=[shard], daemon=True) for shard in shards]
    for thread in threads:
        thread.start()
    try:
        running = len(threads)
        while running:
            if not isinstance(report := reports.get(), Progress):
                raise report
            running -= report.is_last
            yield report
    finally:  # one that has not ended drops the calls in flight, and stores the replies that came
        abandoned.set()
        deadline = time.monotonic() + _ABANDON_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())


def _worker(
    shard: Shard, lease: Lease, report: Callable[[Progress], None], *, neighbours: int
) -> Worker | DirectWorker:
    job = shard.job
    if isinstance(job, FunctionJob):
        return DirectWorker(job, FunctionGrader(job), lease, report)
    assert isinstance(job, ChatJob)
    return Worker(job, ChatGrader(job, neighbours), shard.allowance, lease, report)
