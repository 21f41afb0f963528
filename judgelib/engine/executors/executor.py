"""What a job needs of the place where its tasks and workers run."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import polars as pl

from judgelib.errors import Stopped

if TYPE_CHECKING:
    from judgelib.engine.work import Job, Progress, Shard


type TaskFunction[A, B] = Callable[[A], Iterable[tuple[B, Sequence[pl.DataFrame]]]]

WORKERS_KEEP_DYING = "The workers keep dying. Check their memory, and run again to resume."


class BlocksLost(Stopped):
    """A node died, and with it the rows that tasks had left there."""


class Block(Protocol):
    """Rows that a task has left with the executor. The driver holds only this handle."""

    @property
    def rows(self) -> int: ...
    def load(self) -> pl.DataFrame: ...


class Executor(Protocol):
    """Runs tasks and workers: in this process, or on Ray."""

    name: str

    def cpus(self) -> int:
        """How many tasks run at once."""

    def workers(self) -> int:
        """How many workers a job may have."""

    def map[A, B](
        self, task: TaskFunction[A, B], items: Sequence[A]
    ) -> list[list[tuple[B, list[Block]]]]:
        """For each item, the small notes that its task yields, each with its frames as blocks.

        A task must be safe to run twice.
        """

    def heartbeat(self, job_id: str, job: Job, stop: bool) -> None:
        """Tell a job's limiter that its driver lives, and whether its workers are to stop."""

    def run_workers(self, groups: list[list[Shard]]) -> Generator[Progress]:
        """Run a worker for each shard, and give their reports as they come.

        A group shares one process, so that a job that mostly waits holds no CPU from the others.
        """
