"""`--pair-by`: the rows of the keys that both sides have, with each key counted once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import fsum

import numpy as np
import polars as pl

from judgelib.alignment.trials import calibrator_for
from judgelib.calibration.calibrator import Calibrator
from judgelib.dates import Period
from judgelib.engine.executors.exchange import load, partitions_for, repartition
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.labels.store import LabelStore
from judgelib.logs.source import require_column
from judgelib.metrics.difference import PairTable, counts_of
from judgelib.questions.common_rows import marked_rows
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.query import Query
from judgelib.questions.sides import Sides
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.draws import Floats
from judgelib.stats.pairs import PairSums
from judgelib.store.day_counts import CommonText, Counts, DayCounts
from judgelib.store.metrics import THE_DAY, Basis


@dataclass(frozen=True)
class Pairs:
    """What the keys that both sides have come to."""

    keys: int  # that were sampled on both sides
    table: PairTable
    basis: Basis  # in which each side has only the rows of those keys


class PairCounter:
    """Counts the pairs among some rows, and any others whose keys these do not have."""

    def __init__(
        self, labels: Sequence[str], passing: Sequence[str], *, is_sampled_by_key: bool = False
    ) -> None:
        self._labels, self._passing = labels, passing
        self._is_sampled_by_key = is_sampled_by_key
        self._sums, self._totals = PairSums(len(labels)), list[pl.DataFrame]()
        # Judged traffic, by side and common text.
        self._common = defaultdict[tuple[int, int | None], float](float)
        self.keys = 0

    def add(self, rows: pl.DataFrame) -> None:
        """Rows with `key`, `side`, `label` and `weight`, which is null if it was not sampled.

        They may have `common`, the place of a row's text among the basis's common texts.
        """
        weight, label = pl.col("weight"), pl.col("label")
        verdicts = [label.eq_missing(own) for own in (*self._labels, None)]
        keys = (
            rows.with_columns(
                *((is_own * weight).alias(f"share_{n}") for n, is_own in enumerate(verdicts)),
                passed=label.is_in(self._passing),
            )
            .group_by("key", "side")
            .agg(
                pl.sum("weight", "passed", "^share_.*$"),
                rows=pl.len().cast(pl.Int64),
                sampled=weight.count(),
                judged=label.count(),
            )
            .filter(pl.len().over("key") == 2)
            .sort("key")  # so that the sums are the same to the last bit
            .with_columns(counts=pl.min("sampled").over("key") > 0)
        )
        counted = pl.col("judged", "passed", "sampled").filter("counts").sum()
        squares = (pl.col("rows") ** 2).sum().alias("squares")
        self._totals.append(keys.group_by("side").agg(pl.sum("rows"), counted, squares, pl.len()))
        a, b = (keys.filter("counts", side=side) for side in (0, 1))
        shares = [own.select(pl.col("^share_.*$") / weight).to_numpy() for own in (a, b)]
        weights = 1 / self._chances(a, b)
        self._sums.add(np.hstack(shares), weights)
        self.keys += len(a)
        if "common" in rows.columns:
            scales = [own.select("key", "side", scale=pl.lit(weights) / weight) for own in (a, b)]
            judged = rows.drop_nulls("label").join(pl.concat(scales), ["key", "side"])
            sums = judged.group_by("side", "common").agg((weight * pl.col("scale")).sort().sum())
            for side, text, traffic in sums.rows():
                self._common[side, text] += traffic

    def pairs(self, basis: Basis, sides: Sides, calibrator: Calibrator | None = None) -> Pairs:
        """`basis` has all the rows of both sides. `calibrator` has the common texts' labels."""
        unpaired = [counts_of(basis, part) for part in sides.parts]
        passes = np.isin(self._labels, self._passing)
        fails = ~passes & ~np.isin(self._labels, basis.counted.not_applicable)
        # Keys in clusters are worth no more than their rows were.
        table = self._sums.table(passes, min(map(_worth, unpaired)))
        totals = pl.concat(self._totals).group_by("side").sum().sort("side").to_dicts()
        paired = {}
        margins = table.sum(axis=1), table.sum(axis=0)
        for whole, own, margin in zip(unpaired, totals, margins, strict=True):
            verdicts = ClassObserved(tuple(margin[:-1].tolist()), float(margin[-1]))
            passed, failed = (float(margin[:-1] @ side) for side in (passes, fails))
            paired[whole[:2]] = Counts(
                *(whole.dimension, whole.segment, own["rows"], own["judged"], own["passed"]),
                n_unjudged=own["sampled"] - own["judged"],
                passed=passed,
                judged=passed + failed,
                unjudged=verdicts.unjudged,
                classes=whole.classes and whole.classes._replace(observed=verdicts),
            )
        counts = [paired.get(own[:2], own) for own in basis.counted.counts]
        texts = list(self._texts(basis.counted.common_texts, sides))
        basis = replace(basis, counted=replace(basis.counted, counts=counts, common_texts=texts))
        if calibrator:
            days = {THE_DAY: [basis.counted]}
            basis = replace(
                basis,
                common_shares=calibrator.common_shares(days),
                common_classes=calibrator.common_classes(days),
            )
        by_label, sets = table[:-1, :-1], np.array([fails, passes])
        return Pairs(self.keys, PairTable(by_label, sets @ by_label @ sets.T), basis)

    def _texts(self, texts: Sequence[CommonText], sides: Sides) -> Iterator[CommonText]:
        """With the share that each takes of a side's pairs, in place of that of all its rows."""
        judged = [fsum(n for (own, _), n in self._common.items() if own == side) for side in (0, 1)]
        for place, text in enumerate(texts):
            shares = [own for own in text.shares if own[:2] not in sides.parts]
            for side, part in enumerate(sides.parts):
                if rows := self._common[side, place]:
                    shares.append((*part, rows / judged[side]))
            yield text._replace(shares=shares)

    def _chances(self, a: pl.DataFrame, b: pl.DataFrame) -> Floats:
        """That each key has a sampled row on both sides."""
        rate = pl.col("sampled") / pl.col("weight")
        if not self._is_sampled_by_key:
            rate = 1 - (1 - rate) ** pl.col("rows")
        first, second = (own.select(rate).to_series().to_numpy() for own in (a, b))
        return np.minimum(first, second) if self._is_sampled_by_key else first * second


def _worth(counts: Counts) -> float:
    judged = counts.classes.observed.size if counts.classes else counts.judged
    return judged + counts.unjudged


def count_pairs(
    query: Query, period: Period, basis: Basis, sides: Sides, column: str, labels: LabelStore
) -> Pairs:
    """A key's rows may lie on any of the days. Only a partition of them is in memory at a time."""
    days, logs, counted = query.days(period), query.config.logs, basis.counted
    if fragments := logs_of(query.config, days).fragments():
        require_column(fragments, column, "--pair-by", everywhere=False)
    config = query.config.model_copy(update={"logs": logs.model_copy(update={"cluster": column})})
    source = logs_of(config, days)
    has_key = pl.col("cluster") != "row " + pl.col("id").fill_null("")  # else it is its own cluster
    criterion = query.criterion(counted.version)
    pooled = {(text.key, text.label): n for n, text in enumerate(counted.common_texts)}

    def rows(day: DayCounts) -> Iterator[pl.DataFrame]:
        places = {n: pooled[text.key, text.label] for n, text in enumerate(day.common_texts)}
        common = pl.col("common").replace_strict(places, default=None, return_dtype=pl.UInt32)
        for part in marked_rows(JudgedDay(config, day, source), day, criterion):
            own = part.with_columns(sides.of_row(config)).filter(pl.col("side") < 2, has_key)
            yield own.select(
                "side", "weight", pl.col("label").cast(pl.String), common, key="cluster"
            )

    verdicts = (counted.classes or criterion.judge).labels
    is_sampled_by_key = column == (logs.cluster or logs.id)
    counter = PairCounter(verdicts, counted.upper_side, is_sampled_by_key=is_sampled_by_key)
    count = partitions_for(sum(counts_of(basis, part).n_rows for part in sides.parts))
    for partition in repartition(InProcess(), rows, days, "key", count):
        counter.add(load(partition))
    if not counter.keys:
        a, b = sides.values
        raise InputError(
            f"--pair-by: no value of {column} has a sampled row of both {a!r} and {b!r}. Name a "
            "column that the two share, such as a question's id, or leave --pair-by out."
        )
    calibrator = None
    if counted.common_texts and criterion.calibration:
        calibrator = calibrator_for(query.config, labels, criterion.judge, criterion.calibration)
    return counter.pairs(basis, sides, calibrator)
