"""Stages: a function run over parts of the work, with the rows that it yields passed on.

A stage's function yields frames, which stay with the executor, and small results for the driver.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl
import polars_hash

from judgelib.engine.executors.executor import Block, Executor
from judgelib.gathering import gather

Partition = list[Block]
type Stage[A, B] = Callable[[A], Iterable[pl.DataFrame | B]]

PARTITION_ROWS = 1_000_000  # it bounds a task's memory
FAN_OUT = 32  # the most ways that rows are split at a time, so that blocks grow only as the rows do
_SPLIT_BYTES = 64 << 20
_PARTITION = "_partition"


def apply[A, B](executor: Executor, function: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """The function's result for each item."""
    return [outputs[0][0] for outputs in executor.map(partial(_result, function), items)]


def transform[A, B](
    executor: Executor, stage: Stage[A, B], items: Sequence[A]
) -> tuple[list[B], list[Partition]]:
    """The stage's results, and its rows as a partition for each item."""
    tasks = executor.map(partial(_split, stage, None, 1), items)
    partitions = [[block for _, blocks in outputs for block in blocks] for outputs in tasks]
    return [note for outputs in tasks for note, blocks in outputs if not blocks], partitions


def exchange[A, B](
    executor: Executor, stage: Stage[A, B], items: Sequence[A], to: pl.Expr, count: int
) -> tuple[list[B], list[Partition]]:
    """The stage's results, and its rows in `count` partitions, each row where `to` says.

    Within a partition, rows keep the order of the items.
    """
    rounds = max(1, math.ceil(math.log(count, FAN_OUT) - 1e-9))
    ways = math.ceil(count ** (1 / rounds))
    span = ways ** (rounds - 1)  # how many partitions share a block, for now
    results, found = _split_all(executor, stage, items, to if count > 1 else None, span)
    while span > 1:
        span //= ways
        groups = [g for blocks in found.values() for g in gather(blocks, _rows, PARTITION_ROWS)]
        found = _split_all(executor, frames_of, groups, pl.col(_PARTITION), span)[1]
    return results, [found.get(number, []) for number in range(count)]


def repartition[A](
    executor: Executor, stage: Stage[A, object], items: Sequence[A], column: str, count: int
) -> list[Partition]:
    """The partitions that have any of a stage's rows. Rows alike in a column share one."""
    return list(filter(None, exchange(executor, stage, items, by_hash(column, count), count)[1]))


def by_hash(column: str, count: int) -> pl.Expr:
    """Of text. Polars' own hash may differ between releases, and so between nodes."""
    return polars_hash.col(column).nchash.xxh3_64().fill_null(0) % count


def partitions_for(rows: float, most: int | None = None) -> int:
    return max(1, math.ceil(rows / (most or PARTITION_ROWS)))


def frames_of(partition: Iterable[Block]) -> Iterator[pl.DataFrame]:
    return (block.load() for block in partition)


def load(partition: Iterable[Block]) -> pl.DataFrame:
    """A partition that has rows. A column that only some blocks have is null in the others."""
    return pl.concat(frames_of(partition), how="diagonal", rechunk=True)


def _rows(block: Block) -> int:
    return block.rows


def _result[A, B](function: Callable[[A], B], item: A) -> list[tuple[B, list[pl.DataFrame]]]:
    return [(function(item), [])]


def _split_all[A, B](
    executor: Executor, stage: Stage[A, B], items: Sequence[A], to: pl.Expr | None, span: int
) -> tuple[list[B], dict[int, Partition]]:
    results, found = [], dict[int, Partition]()
    for outputs in executor.map(partial(_split, stage, to, span), items):
        for note, blocks in outputs:
            if not blocks:
                results.append(note)
                continue
            for number, block in zip(note, blocks, strict=True):
                found.setdefault(number, []).append(block)
    return results, found


def _split[A, B](
    stage: Stage[A, B], to: pl.Expr | None, span: int, item: A
) -> Iterator[tuple[Any, list[pl.DataFrame]]]:
    """Blocks with their numbers, and then each result with no blocks."""
    results: list[B] = []

    def frames() -> Iterator[pl.DataFrame]:
        for output in stage(item):
            if not isinstance(output, pl.DataFrame):
                results.append(output)
            elif output.height:
                yield output

    for group in gather(frames(), pl.DataFrame.estimated_size, _SPLIT_BYTES):
        rows = pl.concat(group, how="diagonal")
        if to is None:
            yield [0], [rows]
            continue
        rows = rows.with_columns(to.cast(pl.UInt32).alias(_PARTITION))
        numbers = rows[_PARTITION] // span
        rows = (rows if span > 1 else rows.drop(_PARTITION)).with_columns(_block=numbers)
        parts = rows.partition_by("_block", as_dict=True, include_key=False)
        yield [number for (number,) in parts], list(parts.values())
    yield from ((result, []) for result in results)
