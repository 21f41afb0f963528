"""`--pair-by`: the rows of the keys that both sides have, with each key counted once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from judgelib.dates import Period
from judgelib.engine.executors.exchange import load, partitions_for, repartition
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.logs.source import require_column
from judgelib.metrics.difference import PairTable, counts_of
from judgelib.questions.judged_day import JudgedDay, logs_of
from judgelib.questions.query import Query
from judgelib.questions.sides import Sides
from judgelib.stats.class_evidence import ClassObserved
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.draws import Floats
from judgelib.stats.pairs import PairSums
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.store.metrics import Basis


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
        self.keys = 0

    def add(self, rows: pl.DataFrame) -> None:
        """Rows with `key`, `side`, `label` and `weight`, which is null if it was not sampled."""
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
        self._sums.add(np.hstack(shares), 1 / self._chances(a, b))
        self.keys += len(a)

    def pairs(self, basis: Basis, sides: Sides) -> Pairs:
        """`basis` has all the rows of both sides."""
        unpaired = [counts_of(basis, part) for part in sides.parts]
        passes = np.isin(self._labels, self._passing)
        fails = ~passes & ~np.isin(self._labels, basis.counted.not_applicable)
        # Keys in clusters are worth no more than their rows were.
        table = self._sums.table(passes, min(map(_worth, unpaired)))
        totals = pl.concat(self._totals).group_by("side").sum().sort("side").to_dicts()
        paired, likeness = {}, {}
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
            evenness = own["rows"] ** 2 / (own["len"] * own["squares"])
            likeness[whole[:2]] = evenness * min(own["rows"] / whole.n_rows, 1)
        counts = [paired.get(own[:2], own) for own in basis.counted.counts]
        common = [
            (period, d, s, _in_part(shares, likeness.get((d, s), 1)))
            for period, d, s, shares in basis.common_shares
        ]
        basis = replace(basis, counted=replace(basis.counted, counts=counts), common_shares=common)
        by_label, sets = table[:-1, :-1], np.array([fails, passes])
        return Pairs(self.keys, PairTable(by_label, sets @ by_label @ sets.T), basis)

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


def _in_part(common: CommonShares, likeness: float) -> CommonShares:
    """Pairs may have more or less of a labelled text, the less alike they are to their side."""
    passed, failed = common.judge_passed, common.labelled - common.judge_passed
    return common._replace(
        unlabelled_passed=common.unlabelled_passed + (1 - likeness) * passed,
        unlabelled_failed=common.unlabelled_failed + (1 - likeness) * failed,
    )


def count_pairs(query: Query, period: Period, basis: Basis, sides: Sides, column: str) -> Pairs:
    """A key's rows may lie on any of the days. Only a partition of them is in memory at a time."""
    days, logs, counted = query.days(period), query.config.logs, basis.counted
    if fragments := logs_of(query.config, days).fragments():
        require_column(fragments, column, "--pair-by", everywhere=False)
    config = query.config.model_copy(update={"logs": logs.model_copy(update={"cluster": column})})
    source = logs_of(config, days)
    has_key = pl.col("cluster") != "row " + pl.col("id").fill_null("")  # else it is its own cluster

    def rows(day: DayCounts) -> Iterator[pl.DataFrame]:
        for part in JudgedDay(config, day, source).rows():
            own = part.with_columns(sides.of_row(config)).filter(pl.col("side") < 2, has_key)
            yield own.select("side", "weight", pl.col("label").cast(pl.String), key="cluster")

    labels = (counted.classes or query.criterion(counted.version).judge).labels
    is_sampled_by_key = column == (logs.cluster or logs.id)
    counter = PairCounter(labels, counted.upper_side, is_sampled_by_key=is_sampled_by_key)
    count = partitions_for(sum(counts_of(basis, part).n_rows for part in sides.parts))
    for partition in repartition(InProcess(), rows, days, "key", count):
        counter.add(load(partition))
    if not counter.keys:
        a, b = sides.values
        raise InputError(
            f"--pair-by: no value of {column} has a sampled row of both {a!r} and {b!r}. Name a "
            "column that the two share, such as a question's id, or leave --pair-by out."
        )
    return counter.pairs(basis, sides)
