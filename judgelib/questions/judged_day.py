"""A published day's rows in the logs, each with the verdict that it was given."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from judgelib.config import Config
from judgelib.days.fragments import FragmentGroups
from judgelib.days.scan import deduplicate, scan
from judgelib.engine.executors.exchange import Partition, by_hash, exchange, load
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.logs.index import check_index_columns, redactor_of
from judgelib.logs.source import numbered
from judgelib.logs.traffic import open_logs
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.verdicts import verdict_batches

_MOST_MISSING = 0.005  # of a day's judged rows; with more gone, the rest are no fair sample


class LogsExpired(InputError):
    """The logs no longer hold the rows that a day was published with."""


class JudgedDay:
    """While all of the day's files are unchanged, no other file speaks for it."""

    def __init__(self, config: Config, counted: DayCounts) -> None:
        self._config, self._counted, self._executor = config, counted, InProcess()
        day, judged = counted.day, set(counted.sources)
        source = open_logs(config, [day], judged)
        is_unchanged = judged <= set(source.versions)
        if not is_unchanged and (damage := source.damage_to(day)):
            raise damage
        fragments = (f for f in source.fragments() if f.may_hold(day))
        self.fragments = numbered(
            [f for f in fragments if not is_unchanged or f.file.version in judged]
        )
        if not self.fragments:
            raise LogsExpired(f"The logs no longer have {day}.")

    def rows(self, verdict_columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Parts of the day's index, with each row's `label`, its `weight`, and these columns.

        A row that was not sampled has no weight. Raises LogsExpired after the last part.
        """
        config, counted, executor = self._config, self._counted, self._executor
        check_index_columns(self.fragments, config.logs)
        groups = FragmentGroups(self.fragments, executor.cpus(), 1)
        partitions = scan(executor, groups, config, [counted.day])[1]
        count = len(partitions)
        read = partial(self._verdicts, ["id", "label", "weight", *verdict_columns])
        verdicts = exchange(executor, read, [counted], by_hash("id", count), count)[1]
        missing = sum(block.rows for own in verdicts for block in own)
        for logged, judged in zip(partitions, verdicts, strict=True):
            if judged and (rows := self._latest(logged)) is not None:
                rows = rows.join(load(judged), "id", "left")
                missing -= rows["weight"].count()
                yield self._with_the_unknown(rows)
        if missing > _MOST_MISSING * sum(counted.outcomes.values()):
            raise LogsExpired(f"The logs have lost {missing:,} judged rows of {counted.day}.")

    def _latest(self, logged: Partition) -> pl.DataFrame | None:
        logs, days = self._config.logs, [self._counted.day]
        kept = deduplicate(
            self._executor, [logged], self.fragments, logs, days, sought_ids={}, with_draws=False
        )[1]
        return load(kept[0]).drop("copies", "differs", strict=False) if kept else None

    def _verdicts(self, columns: Sequence[str], counted: DayCounts) -> Iterator[pl.DataFrame]:
        config = self._config
        redactor = redactor_of(config.logs, config.redact)  # which may be newer than the day
        for batch in verdict_batches(Bucket(config.store), counted.verdicts_path, columns):
            yield batch.with_columns(id=redactor.names(batch["id"], config.logs.id)).drop_nulls(
                "id"
            )

    def _with_the_unknown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """No verdict can be found for a row with no id, or a forgotten one, so it is unjudged."""
        is_unknown = pl.col("id").is_null() | pl.col("is_forgotten")
        rows = rows.with_columns(weight=pl.coalesce("weight", pl.when(is_unknown).then(1.0)))
        whole = self._counted.counts[0]
        # Where every row was sampled, one with no verdict came after the day was published.
        is_sampled = whole.n_rows > whole.n_judged + whole.n_unjudged
        return rows if is_sampled else rows.drop_nulls("weight")
