"""The calls of some days as a worker sees them: it reads their text from the logs itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from judgelib.days.keys import Texts
from judgelib.engine.executors.exchange import Partition, load
from judgelib.engine.work import Indices, Task, in_batches
from judgelib.gathering import gather
from judgelib.logs.source import Fragment
from judgelib.logs.traces import read_items

_SORTING_CHARS = 16 << 20


@dataclass(frozen=True)
class LogFeed:
    """A Feed of rows of the logs. A row occurs once for each judge that it needs."""

    parts: Sequence[tuple[list[Fragment], Partition]]  # each row's `position` and `target`
    texts: Texts  # with the judge of each target

    def __len__(self) -> int:
        return sum(block.rows for _, partition in self.parts for block in partition)

    def tasks(self, indices: Indices) -> Iterator[list[Task]]:
        # A file may mix days. Sorting as much as memory allows lets the newest day finish first.
        for group in gather(self._read(indices), _characters, _SORTING_CHARS):
            yield from in_batches(sorted(chain.from_iterable(group)))

    def _read(self, indices: Indices) -> Iterator[list[Task]]:
        end = 0
        for fragments, partition in self.parts:
            start, end = end, end + sum(block.rows for block in partition)
            if len(own := indices[slice(*np.searchsorted(indices, (start, end)))]):
                calls = load(partition).sort("position", "target")[own - start]
                yield from self._render(fragments, calls.with_columns(index=own))

    def _render(self, fragments: list[Fragment], calls: pl.DataFrame) -> Iterator[list[Task]]:
        judges, first_alike = self.texts.judges, self.texts.first_alike().to_numpy()
        wanted, targets, indices = (calls[c].to_numpy() for c in ("position", "target", "index"))
        for positions, table in read_items(fragments, self.texts.columns, calls):
            span = np.arange(*np.searchsorted(wanted, (positions[0], positions[-1] + 1)))
            for number in np.unique(first_alike[targets[span]]):
                own = span[first_alike[targets[span]] == number]
                rows = np.searchsorted(positions, wanted[own])
                shown = table if np.array_equal(wanted[own], positions) else table.take(rows)
                texts = judges[number].render(shown).texts.to_pylist()
                yield list(
                    map(Task, targets[own].tolist(), indices[own].tolist(), texts, strict=True)
                )


def _characters(tasks: list[Task]) -> int:
    return sum(len(task.text) + 100 for task in tasks)
