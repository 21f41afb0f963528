"""The executor for small jobs: threads of this process, with no Ray to start."""

import asyncio
import io
import os
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Generator, Sequence
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, NamedTuple

import polars as pl

from judgelib.engine.executors.executor import Block, TaskFunction
from judgelib.engine.limits.limiter import Feedback, Grant, Limiter
from judgelib.engine.tuning import usable_cpus
from judgelib.errors import Stopped
from judgelib.threads import map_ahead

if TYPE_CHECKING:
    from judgelib.engine.work import Job, Progress, Shard

_MAX_THREADS = 4
MEMORY_BYTES = 128 << 20  # for the blocks of one stage; the rest go to disk

# Shared by the threads of a process, as the actor is by the jobs of a cluster.
_limiters: dict[str, Limiter] = defaultdict(Limiter)
_lock = threading.Lock()


class InProcess:
    """An Executor with a few threads for tasks, and one worker."""

    name = "local"

    def cpus(self) -> int:
        return min(usable_cpus(), _MAX_THREADS)

    def workers(self) -> int:
        return 1

    def map[A, B](
        self, task: TaskFunction[A, B], items: Sequence[A]
    ) -> list[list[tuple[B, list[Block]]]]:
        blocks = _Blocks()

        def run(item: A) -> list[tuple[B, list[Block]]]:
            return [(note, list(map(blocks.keep, frames))) for note, frames in task(item)]

        return list(map_ahead(run, items, min(self.cpus(), len(items))))

    def heartbeat(self, job_id: str, job: Job, stop: bool) -> None:
        with _lock:
            _limiters[job.limiter].heartbeat(job_id, job.limits, stop)

    def run_workers(self, groups: list[list[Shard]]) -> Generator[Progress]:
        from judgelib.engine.worker_thread import run_workers  # a cached day needs no client

        [shards] = groups
        yield from run_workers(shards, lambda shard: partial(_lease, shard))


def _lease(shard: Shard, tokens: Sequence[float], seen: Feedback) -> Awaitable[Grant]:
    with _lock:
        return asyncio.sleep(0, _limiters[shard.job.limiter].lease(shard.job_id, 0, tokens, seen))


class _InMemory(NamedTuple):
    rows: int
    frame: pl.DataFrame

    def load(self) -> pl.DataFrame:
        return self.frame


class _OnDisk(NamedTuple):
    rows: int
    owner: _Blocks
    start: int
    size: int

    def load(self) -> pl.DataFrame:
        return pl.read_ipc(io.BytesIO(os.pread(self.owner.file.fileno(), self.size, self.start)))


class _Blocks:
    """The blocks of one stage. Their file has no name, so not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._lock, self._bytes = threading.Lock(), 0.0

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115, since it lives as long as its blocks
        weakref.finalize(self, file.close)
        return file

    def keep(self, frame: pl.DataFrame) -> Block:
        with self._lock:
            self._bytes += frame.estimated_size()
            if self._bytes <= MEMORY_BYTES:
                return _InMemory(frame.height, frame)
            try:
                start = self.file.tell()
                size = self.file.write(frame.write_ipc(None).getbuffer())
                self.file.flush()
            except OSError as error:
                raise Stopped(
                    f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Make room there "
                    "or set TMPDIR, and run again to resume."
                ) from None
            return _OnDisk(frame.height, self, start, size)
