"""Bringing the replies in the cache to the rows that share their keys.

A place is one cache partition of one judge version, known by its number.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby

import polars as pl

from judgelib.days.keys import as_number, by_key
from judgelib.engine.executors.exchange import Partition, exchange, frames_of, load
from judgelib.engine.executors.executor import Executor
from judgelib.engine.work import Target
from judgelib.errors import InputError
from judgelib.gathering import gather
from judgelib.judge.stored import NO_REPLIES, StoredReplies, answers
from judgelib.store.bucket import Bucket, Entry
from judgelib.threads import map_ahead

Files = list[tuple[int, Entry]]  # cache files, each with its place

_TASK_BYTES, _LEAST_FILE_BYTES = 16 << 20, 256 << 10
_JOIN_BYTES = 64 << 20


class Places:
    """The places that some days look in. A lower number is preferred."""

    def __init__(self, store: Bucket, targets: Sequence[Target]) -> None:
        distinct = {(target.judge.version, target.partition): target for target in targets}
        self._store, self._targets = store, list(distinct.values())
        self._numbers = {name: number for number, name in enumerate(distinct)}
        first: dict[str, int] = {}
        self.judges = [first.setdefault(version, n) for n, (version, _) in enumerate(distinct)]
        self.all = range(len(distinct))

    def number(self, target: Target) -> int:
        return self._numbers[target.judge.version, target.partition]

    def list_files(self, places: Sequence[int]) -> Files:
        def files(place: int) -> Files:
            found = self._replies(place).cache.files(self._targets[place].partition)
            return [(place, file) for file in found]

        return list(chain(*map_ahead(files, places, self._store.reads_at_once)))

    def compact(self, places: Sequence[int]) -> None:
        for place in places:
            self._replies(place).cache.compact(self._targets[place].partition)

    def with_files[T](
        self, places: Sequence[int], work: Callable[[list[Files]], T], listed: Files | None = None
    ) -> T:
        """Work on these places' files, in a group for each task; again if a run has merged some."""
        files = self.list_files(places) if listed is None else listed
        while True:
            try:
                return work(list(gather(files, _weight, _TASK_BYTES)))
            except FileNotFoundError:
                if files == (files := self.list_files(places)):
                    raise InputError(
                        f"A task cannot open the cache in {self._store.root}. Every node must "
                        "reach the store."
                    ) from None

    def exchange(
        self, executor: Executor, columns: Sequence[str], count: int, groups: list[Files]
    ) -> list[Partition]:
        """These columns of the replies, with their `place`, `judge` and `group`, by their key."""
        stage = partial(self._read, columns)
        return exchange(executor, stage, list(enumerate(groups)), by_key(count), count)[1]

    def copy(self, part: tuple[Files, Partition]) -> None:
        """Copy each reply that is wanted from a `source` to the `place` that wants it."""
        wanted = load(part[1]).rename({"key": "number"})
        for source, replies in self._tables(part[0], NO_REPLIES.columns[1:]):
            replies = answers(replies, ["key"]).with_columns(number=as_number(pl.col("key")))
            found = replies.join(wanted.filter(source=source), on="number").drop("number")
            for (place,), copies in found.group_by("place"):
                self._replies(place).cache.append(self._targets[place].partition, copies.to_arrow())

    def _read(self, columns: Sequence[str], group: tuple[int, Files]) -> Iterator[pl.DataFrame]:
        for place, replies in self._tables(group[1], columns):
            yield _placed(replies, place=place, judge=self.judges[place], group=group[0])

    def _tables(self, files: Files, columns: Sequence[str]) -> Iterator[tuple[int, pl.DataFrame]]:
        for place, own in groupby(files, key=lambda pair: pair[0]):
            for replies in self._replies(place).read([file for _, file in own], columns):
                yield place, replies

    def _replies(self, place: int) -> StoredReplies:
        return StoredReplies(self._store, self._targets[place].judge, self._targets[place].identity)


def replies_to(rows: pl.DataFrame, partition: Partition, columns: Sequence[str]) -> pl.DataFrame:
    """A partition's replies, in their order. Where they are many, only those with a row's key."""
    found = [_placed(NO_REPLIES.select("key", *columns), place=0, judge=0, group=0)]
    is_few = sum(block.rows for block in partition) <= 2 * rows.height
    for frames in gather(frames_of(partition), pl.DataFrame.estimated_size, _JOIN_BYTES):
        replies = pl.concat(frames)
        if not is_few:
            replies = replies.join(rows, on="key", how="semi", maintain_order="left")
        found.append(replies)
    return pl.concat(found)


def key_within(column: str) -> pl.Expr:
    """One number for a key and its `place` or `judge`. A join on two columns is much slower."""
    return pl.col("key") ^ pl.col(column).cast(pl.UInt128)


def _placed(replies: pl.DataFrame, **numbers: int) -> pl.DataFrame:
    columns = {name: pl.lit(number, pl.UInt32) for name, number in numbers.items()}
    return replies.with_columns(as_number(pl.col("key")), **columns)


def _weight(file: tuple[int, Entry]) -> int:
    return max(file[1].size, _LEAST_FILE_BYTES)
