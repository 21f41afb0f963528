"""The fragments of some days, in groups of which a task reads one."""

from collections.abc import Sequence

import polars as pl

from judgelib.engine.executors import exchange as stages
from judgelib.engine.executors.exchange import Partition, Stage
from judgelib.engine.executors.executor import Executor
from judgelib.gathering import gather
from judgelib.logs.source import Fragment

LEAST_ROWS = 20_000
_TASKS_A_CPU = 4


class FragmentGroups(list[list[Fragment]]):
    """Enough groups to keep each CPU busy, each small enough for a task's memory."""

    def __init__(
        self, fragments: Sequence[Fragment], cpus: int, criteria: int, has_traces: bool = False
    ) -> None:
        self._whole = list(fragments) if has_traces else None  # a trace's rows may lie in any
        even = sum(fragment.rows for fragment in fragments) / (_TASKS_A_CPU * cpus)
        limit = max(LEAST_ROWS, min(even, stages.PARTITION_ROWS / 2 / criteria))
        super().__init__(gather(fragments, lambda fragment: fragment.rows, limit))

    def exchange[A, B](
        self, executor: Executor, stage: Stage[A, B], items: Sequence[A]
    ) -> tuple[list[B], list[Partition]]:
        """Run a stage, and send each row back to the group that holds its `position`."""
        firsts = pl.Series([group[0].first for group in self], dtype=pl.Int64)
        to = pl.lit(firsts).search_sorted(pl.col("position"), "right") - 1
        return stages.exchange(executor, stage, items, to, max(1, len(self)))

    def with_rows(self, partitions: Sequence[Partition]) -> list[tuple[list[Fragment], Partition]]:
        return [
            (self._whole or group, rows)
            for group, rows in zip(self, partitions, strict=False)
            if rows
        ]
