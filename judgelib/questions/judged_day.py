"""A published day's rows in the logs, each with the verdict that it was given."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress

import polars as pl

from judgelib.config import Config
from judgelib.days.fragments import FragmentGroups
from judgelib.days.scan import deduplicate, scan
from judgelib.engine.executors.exchange import Partition, by_hash, exchange, frames_of, load, transform
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.logs.copies import rank_fragments
from judgelib.logs.index import KEPT, check_index_columns, read_index, redactor_of
from judgelib.logs.items import sql_digests
from judgelib.logs.source import LogSource, numbered, require_column
from judgelib.logs.traces import as_traces
from judgelib.logs.traffic import open_logs
from judgelib.questions.unanswered import LogsExpired
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.forgotten import ForgottenIds
from judgelib.store.verdicts import verdict_batches

_MOST_MISSING = 0.005  # of a day's judged rows; with more gone, the rest are no fair sample
# Numbers join three times as fast as text. One day of a million rows in 30 million has a clash.
_ID_HASH = pl.when(pl.col("id").is_not_null()).then(pl.col("id").hash()).alias("id_hash")


def logs_of(config: Config, days: Sequence[DayCounts]) -> LogSource:
    """The logs of these days. A column need be in only some of them."""
    judged = {file for day in days for file in day.sources}
    try:
        source = open_logs(config, [day.day for day in days], judged)
    except InputError as error:  # their folder may have gone with them
        raise LogsExpired(str(error)) from None
    for name in config.logs.segment_columns:
        require_column(source.fragments(), name, "The question", everywhere=False)
    check_index_columns(source.fragments(), config.logs)
    return source


class JudgedDay:
    """While all of the day's files are unchanged, no other file speaks for it."""

    def __init__(self, config: Config, counted: DayCounts, source: LogSource | None = None) -> None:
        self._config, self._counted, self._executor = config, counted, InProcess()
        self.store = Bucket(config.store)
        day, judged = counted.day, set(counted.sources)
        source = source or logs_of(config, [counted])
        self.is_unchanged = judged <= set(source.versions)
        has_same_filter = counted.sql.get(KEPT) == sql_digests(config.logs).get(KEPT)
        self._has_no_other_rows = self.is_unchanged and has_same_filter
        if not self.is_unchanged and (damage := source.damage_to(day)):
            raise damage
        fragments = (f for f in source.fragments() if f.may_hold(day))
        self.fragments = numbered(
            [f for f in fragments if not self.is_unchanged or f.file.version in judged]
        )
        if not self.fragments and counted.counts[0].n_rows:
            raise LogsExpired(f"The logs no longer have {day}.")

    def rows(self, verdict_columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Parts of the day's index, with each row's `label`, its `weight`, and these columns.

        A row that was not sampled has no weight, and is left out where it might be a late one.
        Raises LogsExpired after the last part.
        """
        config, counted, executor = self._config, self._counted, self._executor
        groups = FragmentGroups(self.fragments, executor.cpus(), 1)
        partitions = scan(executor, groups, config, [counted.day])[1]
        count = len(partitions)
        read = partial(self._verdicts, ["id", "label", "weight", *verdict_columns], count)
        verdicts = exchange(executor, read, [counted], pl.col("part"), count)[1]
        missing = sum(block.rows for own in verdicts for block in own)
        for logged, judged in zip(partitions, verdicts, strict=True):
            if logged and (index := self._latest(logged)) is not None:
                found = load(judged) if judged else next(read(counted)).clear()
                joined = index.lazy().with_columns(_ID_HASH).join(found.lazy(), "id_hash", "left")
                rows = joined.drop("id_hash", "part").collect(engine="streaming")
                missing -= rows["weight"].count()
                yield self._with_the_unknown(rows)
        self._require_most(missing, sum(counted.outcomes.values()))

    def find(self, verdicts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Some of the day's verdicts, each with its row of the index: null if the logs lost it.

        Their ids are under today's `redact`. Raises LogsExpired after the last part.
        """
        logs, day, executor = self._config.logs, self._counted.day, self._executor
        groups = FragmentGroups(self.fragments, executor.cpus(), 1)
        with ThreadPoolExecutor(1) as beside:
            read = beside.submit(transform, executor, iter, [verdicts])
            partitions = scan(executor, groups, self._config, [day])[1]
        count, sought, missing = len(partitions), 0, 0
        parts = exchange(executor, frames_of, read.result()[1], by_hash("id", count), count)[1]
        nothing = next(read_index([], logs, [], ForgottenIds()))
        nothing = as_traces(nothing, logs, rank_fragments([])) if logs.group else nothing
        for logged, judged in compress(zip(partitions, parts, strict=True), parts):
            wanted = load(judged).with_columns(_ID_HASH)
            is_wanted = pl.col("id").hash().is_in(wanted["id_hash"].implode())
            [own] = transform(executor, partial(_filtered, is_wanted), [logged])[1]
            index = self._latest(own) if own else None
            index = (nothing if index is None else index).with_columns(_ID_HASH).drop("id")
            rows = wanted.join(index, "id_hash", "left")
            sought, missing = sought + len(rows), missing + rows["position"].null_count()
            yield rows.filter(pl.col("is_forgotten").ne_missing(True))
        self._require_most(missing, sought)

    def _require_most(self, missing: int, sought: int) -> None:
        if missing > _MOST_MISSING * sought:
            raise LogsExpired(f"The logs have lost {missing:,} judged rows of {self._counted.day}.")

    def _latest(self, logged: Partition) -> pl.DataFrame | None:
        logs, days = self._config.logs, [self._counted.day]
        if logs.group or self._counted.duplicate_ids or not self._has_no_other_rows:
            kept = deduplicate(
                self._executor,
                [logged],
                self.fragments,
                logs,
                days,
                sought_ids={},
                with_draws=False,
            )[1]
            logged = kept[0] if kept else []
        unused = "time", "version", "version_number", "copies", "differs"
        return load(logged).drop(unused, strict=False) if logged else None

    def _verdicts(
        self, columns: Sequence[str], parts: int, counted: DayCounts
    ) -> Iterator[pl.DataFrame]:
        config = self._config
        redactor = redactor_of(config.logs, config.redact)  # which may be newer than the day
        part = by_hash("id", parts) if parts > 1 else pl.lit(0)
        for batch in verdict_batches(self.store, counted.verdicts_path, columns):
            named = batch.with_columns(id=redactor.names(batch["id"], config.logs.id))
            yield named.drop_nulls("id").with_columns(_ID_HASH, part=part).drop("id")

    def _with_the_unknown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """No verdict can be found for a row with no id, or a forgotten one, so it is unjudged."""
        is_unknown = pl.col("id").is_null() | pl.col("is_forgotten")
        rows = rows.with_columns(weight=pl.coalesce("weight", pl.when(is_unknown).then(1.0)))
        # A row with no verdict was not sampled, or else was no part of the day when it was judged.
        return rows if self._has_no_other_rows else rows.drop_nulls("weight")


def _filtered(is_kept: pl.Expr, partition: Partition) -> Iterator[pl.DataFrame]:
    if partition:
        yield pl.concat(frames_of(partition)).filter(is_kept)
