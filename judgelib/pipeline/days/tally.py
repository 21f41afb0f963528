"""Joining a ledger to the cache, one segment at a time, into row-level verdicts and counts."""

from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from judgelib.engine.session import Session
from judgelib.errors import Stopped
from judgelib.judge.reply import TRANSIENT, Outcome, Verdict
from judgelib.pipeline.days.counting import count_verdicts
from judgelib.pipeline.days.keys import Indices, as_numbers, match
from judgelib.pipeline.days.ledger import Ledger
from judgelib.pipeline.days.order import Order
from judgelib.store.cache import VERDICT_FIELDS, Cache, day_partition
from judgelib.store.formats import table_writer, unique_name
from judgelib.store.tallies import VERDICT_SCHEMA, Tally, save_tally, verdicts_path

MOST_TRANSIENT = 0.5
_WRITE_ROWS = 100_000


class RepliesMissing(Stopped):
    """A segment was damaged, or the logs changed between two readings."""


def tally_ledger(session: Session, ledger: Ledger, order: Order) -> Tally:
    store, panel, name = session.store, ledger.panel, unique_name()
    version, own = panel.judge.version, day_partition(ledger.day)
    cache = Cache(store, version)
    cache.compact(own)
    pa.default_memory_pool().release_unused()  # what the calls left
    path = verdicts_path(panel.name, version, ledger.day, name)
    with table_writer(store, path, VERDICT_SCHEMA) as writer:
        sheet = _VerdictSheet(ledger, writer)
        for table in cache.read(own, ["key", *Verdict._fields]):
            sheet.offer(table)
        for partition in order.partitions_with(version, sheet.open_keys()):
            if partition != own:
                for table in cache.read(partition):
                    # With its own copy, a day needs no other, and a text that keeps coming
                    # back never falls out of the look-back.
                    if len(used := sheet.offer(table)):
                        cache.append(own, table.take(np.unique(used)))
        sheet.finish(order.failures(version))
    tally = Tally(
        name=name,
        day=ledger.day,
        criterion=panel.name,
        version=version,
        passing=panel.criterion.passing,
        settings=panel.settings,
        logs_path=session.config.logs.path,
        sources=ledger.sources,
        counts=count_verdicts(ledger, session.config.logs, sheet.judged, sheet.passed),
        outcomes=dict(sorted(sheet.outcomes.items())),
        models=sorted(sheet.models),
        duplicate_ids=ledger.duplicate_ids,
        without_time=ledger.without_time,
    )
    save_tally(store, tally)
    return tally


def rows_to_retry(outcomes: dict[str, int], *, retry_unjudged: bool = False) -> int:
    settled = {Outcome.JUDGED, Outcome.EMPTY, Outcome.NO_ID}
    return sum(
        rows
        for outcome, rows in outcomes.items()
        if outcome in TRANSIENT or (retry_unjudged and outcome not in settled)
    )


class _VerdictSheet:
    """Gives each row of a ledger exactly one outcome: the oldest label, else the oldest failure."""

    def __init__(self, ledger: Ledger, writer: pq.ParquetWriter) -> None:
        self._ledger, self._writer, self._keys = ledger, writer, ledger.rows["key"]
        self._open = (ledger.rows["size"] > 0).to_numpy(writable=True)
        self._failed = np.zeros_like(self._open)
        self._failures: list[tuple[Indices, pl.DataFrame]] = []
        self.judged, self.passed = np.zeros_like(self._open), np.zeros_like(self._open)
        self.outcomes: Counter[str] = Counter()
        self.models: set[str] = set()
        unsent = np.flatnonzero(~self._open)
        if len(unsent):
            has_id = ledger.rows["id"].gather(unsent).is_not_null()
            reasons = {True: Outcome.EMPTY.value, False: Outcome.NO_ID.value}
            self._write(unsent, _bare(has_id.replace_strict(reasons, return_dtype=pl.String)))

    def open_keys(self) -> pl.Series:
        return self._keys.filter(self._open)

    def offer(self, table: pa.Table) -> Indices:
        """Take what a cache segment has for open rows. Returns the segment's row for each."""
        keys, verdicts = as_numbers(table["key"]), pl.DataFrame(table.select(Verdict._fields))
        has_label = verdicts["label"].is_not_null().to_numpy()
        rows, labelled = self._find(keys, np.flatnonzero(has_label), self._open)
        self._write(rows, verdicts[labelled])
        if has_label.all():
            return labelled
        rows, failed = self._find(keys, np.flatnonzero(~has_label), self._open & ~self._failed)
        self._failed[rows] = True
        self._failures.append((rows, verdicts[failed]))  # a later segment may yet hold a label
        return np.concatenate([labelled, failed])

    def finish(self, transient: pl.DataFrame) -> None:
        for rows, verdicts in self._failures:
            self._write(rows[self._open[rows]], verdicts.filter(self._open[rows]))
        rows, failed = self._find(transient["key"], np.arange(transient.height), self._open)
        self._write(rows, _bare(transient["outcome"].gather(failed)))
        what = f"{self._ledger.panel.name!r} on {self._ledger.day}"
        if self._open.any():
            raise RepliesMissing(
                f"{self._open.sum():,} rows of {what} have no stored reply: the logs or the cache "
                "changed during the run. Run again to resume."
            )
        if len(rows) and len(rows) >= MOST_TRANSIENT * len(self._open):
            raise Stopped(
                f"{len(rows):,} of {len(self._open):,} rows of {what} got no reply "
                f"({transient['outcome'][0]}), so the day is not published. Check the endpoint, "
                "and run again to resume."
            )

    def _find(
        self, keys: pl.Series, among: Indices, allowed: np.ndarray
    ) -> tuple[Indices, Indices]:
        rows, found = match(self._keys, keys.gather(among))
        return rows[allowed[rows]], among[found[allowed[rows]]]

    def _write(self, rows: Indices, verdicts: pl.DataFrame) -> None:
        if not len(rows):
            return
        ledger = self._ledger
        passed = verdicts["label"].is_in(ledger.panel.criterion.passing)
        self._open[rows] = False
        self.judged[rows] = passed.is_not_null().to_numpy()
        self.passed[rows] = passed.fill_null(False).to_numpy()
        self.outcomes.update(dict(verdicts["outcome"].value_counts().iter_rows()))
        self.models.update(verdicts["model"].filter(passed.is_not_null()).drop_nulls().unique())
        sheet = verdicts.hstack(ledger.rows.select("id", "weight")[rows]).with_columns(
            date=ledger.day,
            criterion=pl.lit(ledger.panel.name),
            judge_version=pl.lit(ledger.panel.judge.version),
            passed=passed,
        )
        for part in sheet.select(VERDICT_SCHEMA.names).iter_slices(_WRITE_ROWS):
            self._writer.write_table(part.to_arrow().cast(VERDICT_SCHEMA))


def _bare(outcomes: pl.Series) -> pl.DataFrame:
    """Verdicts that have an outcome and nothing else."""
    nulls = pa.table({name: pa.nulls(len(outcomes), kind) for name, kind in VERDICT_FIELDS})
    return pl.DataFrame(nulls).with_columns(outcome=outcomes)
