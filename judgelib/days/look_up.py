"""The look-up stage: each distinct text of some samples that the cache does not answer.

A day borrows the replies that other places hold for it, and keeps copies. It then needs no other,
and a text that keeps coming back never falls out of the look-back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from heapq import nlargest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from judgelib.days.feed import LogFeed
from judgelib.days.keys import Texts, as_number, by_key
from judgelib.days.replies import Files, Places, key_within, replies_to
from judgelib.engine.executors.exchange import Partition, apply, exchange, load, transform
from judgelib.engine.work import Job, Progress, Target
from judgelib.judge.stored import answers, cache_of
from judgelib.logs.traces import PLACE_IN_LOGS
from judgelib.store.cache import CHECK, GOLD, day_partition, is_day_partition

if TYPE_CHECKING:
    from judgelib.days.batch import DayBatch, SampledRows
    from judgelib.engine.session import Session

_WITH_LABELS = ["label", "bought_at"]
_TEXT = ["judge", "key"]
_UNANSWERED = {"target": pl.UInt32, "key": pl.Binary, "outcome": pl.String}


class Part(NamedTuple):
    """All that one task needs for the keys of one partition."""

    rows: Partition
    replies: Partition
    unanswered: pl.DataFrame  # the judge, key and outcome of each text that failed in this run


class _Found(NamedTuple):
    calls: pl.DataFrame  # each target's calls, and the size of their texts
    borrowers: list[int]  # the targets that lack replies which others have, or will have
    forgotten: list[int]  # the target of each forgotten row that will get no verdict


class PendingCalls:
    """The calls that some samples need. A sample's index is its target, so newer days go first."""

    def __init__(
        self,
        session: Session,
        batch: DayBatch,
        samples: Sequence[SampledRows],
        retry_before: datetime | None,
        *,
        is_check: bool = False,
    ) -> None:
        """A reply with no label that was stored before `retry_before` answers nothing."""
        self._is_check = is_check
        self.samples, self.batch = samples, batch
        self._session, self._retry_before = session, retry_before
        self.targets = [
            Target(
                s.criterion.judge, CHECK if is_check else day_partition(s.day), s.criterion.identity
            )
            for s in samples
        ]
        self.lease_names = [f"{judge.version}/{partition}" for judge, partition, _ in self.targets]
        self.places = Places(session.store, [*self.targets, *self._nearby()])
        own = list(map(self.places.number, self.targets))
        self.table = pl.DataFrame(  # joined to rows, which know only their sample
            [(s.number, n, own[n], self.places.judges[own[n]]) for n, s in enumerate(samples)],
            dict.fromkeys(("sample", "target", "place", "judge"), pl.UInt32),
            orient="row",
        )
        self._own = sorted(set(own))
        self._unanswered = [pl.DataFrame(schema=_UNANSWERED)]
        self._listing: Files | None = None
        self.feed()

    def __len__(self) -> int:
        return int(self.left.sum())

    def feed(self) -> LogFeed:
        """The calls that are left, less any that another run has stored meanwhile."""
        if (listing := self.places.list_files(self._own)) != self._listing:
            self._listing = listing
            others = self.places.all[len(self._own) :]  # the days' own places come first
            if listing:  # a day that is judged already needs no other place
                self._look_in(self._own, listing)
            if not listing or (len(self) and others):
                self._look_in(self.places.all, listing + self.places.list_files(others))
        return self._feed

    def feed_of(self, job: Job) -> LogFeed:
        """Those of the calls that are one job's."""
        feed = self.feed()
        if self.left[job.own].sum() == len(self):
            return feed
        stage, partitions = partial(_of_targets, job.own), [calls for _, calls in feed.parts]
        own = transform(self._session.executor, stage, partitions)[1]
        parts = [(group, calls) for (group, _), calls in zip(feed.parts, own, strict=True) if calls]
        return replace(feed, parts=parts)

    def note(self, progress: Progress) -> None:
        if progress.ended:
            self.left[list(progress.ended)] -= list(progress.ended.values())
            self._listing = None
        if progress.unanswered:
            self._unanswered.append(pl.DataFrame(progress.unanswered, _UNANSWERED, orient="row"))

    def finished(self) -> list[int]:
        """The targets that have all their replies, those from their judge's newer days included."""
        waiting, found = set(), []
        for target, (judge, left) in enumerate(zip(self.table["judge"], self.left, strict=True)):
            if left or judge in waiting:
                waiting.add(judge)
            else:
                found.append(target)
        return found

    def parts(self, columns: Sequence[str], groups: list[Files]) -> list[Part]:
        """The rows, each partition with these columns of its replies in these files."""
        rows = self.batch.partitions
        replies = self.places.exchange(self._session.executor, columns, len(rows), groups)
        failed = pl.concat(self._unanswered).join(self.table, on="target")
        failed = failed.select("judge", as_number(pl.col("key")), "outcome").unique(_TEXT)
        by_part = failed.with_columns(part=by_key(len(rows)).cast(pl.UInt32))
        return [
            Part(rows[n], replies[n], by_part.filter(part=n).drop("part"))
            for n in range(len(rows))
            if rows[n]
        ]

    def borrow(self, targets: Sequence[int]) -> None:
        """Copy to these targets' days the replies that they take from other places."""
        executor, borrowers = self._session.executor, self._borrowers.intersection(targets)
        table = self.table.filter(pl.col("target").is_in(borrowers))

        def copy(groups: list[Files]) -> None:
            stage = partial(_find_loans, table, self._retry_before)
            parts, count = self.parts(_WITH_LABELS, groups), max(1, len(groups))
            wanted = exchange(executor, stage, parts, pl.col("group"), count)[1]
            work = [pair for pair in zip(groups, wanted, strict=False) if pair[1]]
            apply(executor, self.places.copy, work)

        if borrowers:
            self.places.with_files(self.places.all, copy)

    def _nearby(self) -> Iterator[Target]:
        """The other partitions that may hold a reply, the nearest first."""
        reach = self._session.config.cache.lookback_days
        days = dict.fromkeys(sample.day for sample in self.samples)
        shifts = sorted(range(-reach, reach + 1), key=abs)
        near = dict.fromkeys(day_partition(day + timedelta(s)) for s in shifts for day in days)
        for target in {target.judge.version: target for target in self.targets}.values():
            stored = set(cache_of(self._session.store, target.judge).partitions())
            if self._is_check:  # a file has no date, and the nightly job may be some days behind
                near = dict.fromkeys(nlargest(reach + 1, filter(is_day_partition, stored)))
            yield from (target._replace(partition=p) for p in [*near, GOLD, CHECK] if p in stored)

    def _look_in(self, places: Sequence[int], listed: Files) -> None:
        columns, groups = _WITH_LABELS if self._retry_before else [], self.batch.groups
        parts = self.places.with_files(places, partial(self.parts, columns), listed)
        stage = partial(_find_calls, self.table, self._retry_before, columns)
        results, calls = groups.exchange(self._session.executor, stage, parts)
        self.left, self.sizes, self.forgotten = np.zeros((3, len(self.targets)), np.int64)
        self._borrowers = {target for found in results for target in found.borrowers}
        for found in results:
            np.add.at(self.forgotten, found.forgotten, 1)
            self.left[found.calls["target"]] += found.calls["calls"].to_numpy()
            self.sizes[found.calls["target"]] += found.calls["size"].to_numpy()
        texts = Texts([target.judge for target in self.targets], self.batch.texts.columns)
        self._feed = LogFeed(groups.with_rows(calls), texts)


def _lacking(
    table: pl.DataFrame, retry_before: datetime | None, columns: Sequence[str], part: Part
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that their own place does not answer, and the replies of every place."""
    rows = load(part.rows).filter(pl.col("unsent").is_null())
    rows = rows.select("sample", PLACE_IN_LOGS, "key", "size", "is_forgotten")
    rows = rows.join(table, on="sample")
    replies = replies_to(rows, part.replies, columns)
    if retry_before:
        is_recent = pl.col("bought_at") > retry_before
        replies = replies.filter(pl.col("label").is_not_null() | is_recent)
    return rows.join(replies, on=key_within("place"), how="anti"), replies


def _find_calls(
    table: pl.DataFrame, retry_before: datetime | None, columns: Sequence[str], part: Part
) -> Iterator[pl.DataFrame | _Found]:
    lacking, replies = _lacking(table, retry_before, columns, part)
    rows, forgotten = lacking.filter(is_forgotten=False), lacking.filter("is_forgotten")
    if len(forgotten):  # another row may bring its text's reply
        forgotten = forgotten.join(rows, on=key_within("place"), how="anti")
    # A text that no place answers is sent for the newest day that has it, and kept there.
    unheld = rows.join(replies, on=key_within("judge"), how="anti")
    calls = unheld.sort("target", "position").unique(_TEXT, keep="first")
    borrowers = rows.join(calls, on=key_within("place"), how="anti")["target"].unique()
    calls = calls.join(part.unanswered, on=key_within("judge"), how="anti")
    yield calls.select(PLACE_IN_LOGS, "target")
    totals = calls.group_by("target").agg(pl.col("size").cast(pl.Int64).sum(), calls=pl.len())
    yield _Found(totals, borrowers.to_list(), forgotten["target"].to_list())


def _of_targets(targets: Sequence[int], calls: Partition) -> Iterator[pl.DataFrame]:
    yield load(calls).filter(pl.col("target").is_in(targets))


def _find_loans(
    table: pl.DataFrame, retry_before: datetime | None, part: Part
) -> Iterator[pl.DataFrame]:
    rows, replies = _lacking(table, retry_before, _WITH_LABELS, part)
    held = answers(replies, _TEXT).select(*_TEXT, "group", source="place")
    yield rows.filter(is_forgotten=False).select("place", *_TEXT).unique().join(held, on=_TEXT)
