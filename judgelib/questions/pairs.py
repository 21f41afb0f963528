"""`--pair-by`: the rows of the keys that both sides have, with each key counted once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from judgelib.config import Config
from judgelib.engine.executors.exchange import load, partitions_for, repartition
from judgelib.engine.executors.in_process import InProcess
from judgelib.errors import InputError
from judgelib.metrics.difference import counts_of
from judgelib.questions.sides import Sides
from judgelib.stats.common_shares import CommonShares
from judgelib.stats.draws import Floats
from judgelib.stats.pairs import PairSums
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.store.metrics import Basis


@dataclass(frozen=True)
class Pairs:
    """What the keys that both sides have come to."""

    keys: int  # that were sampled on both sides
    by_label: Floats  # effective counts, by A's verdict and then B's
    by_passing: Floats  # the same, each as fail and then pass
    basis: Basis  # in which each side has only the rows of those keys


class PairCounter:
    """Counts the pairs among some rows, and any others whose keys these do not have."""

    def __init__(self, labels: Sequence[str], *, is_sampled_by_key: bool = False) -> None:
        self._labels, self._is_sampled_by_key = labels, is_sampled_by_key
        self._sums, self._totals = PairSums(len(labels)), list[pl.DataFrame]()
        self.keys = 0

    def add(self, rows: pl.DataFrame, passing: Sequence[str]) -> None:
        """Rows with `key`, `side`, `label` and `weight`, which is null if it was not sampled."""
        weight, label = pl.col("weight"), pl.col("label")
        verdicts = [label.eq_missing(own) for own in (*self._labels, None)]
        keys = (
            rows.with_columns(
                *((is_own * weight).alias(f"share_{n}") for n, is_own in enumerate(verdicts)),
                passed=label.is_in(passing),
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
        passes = [label in basis.counted.passing for label in self._labels]
        unpaired = [counts_of(basis, part) for part in sides.parts]
        # Clusters of keys are worth no more than they were as clusters of rows.
        table = self._sums.table(passes, min(own.judged + own.unjudged for own in unpaired))
        totals = pl.concat(self._totals).group_by("side").sum().sort("side").to_dicts()
        paired, likeness = {}, {}
        for part, whole, own, verdicts in zip(
            sides.parts, unpaired, totals, (table.sum(axis=1), table.sum(axis=0)), strict=True
        ):
            judged = own["judged"], own["passed"], own["sampled"] - own["judged"]
            passed, failed = verdicts[:-1][passes].sum(), verdicts[:-1][np.invert(passes)].sum()
            effective = map(float, (passed, passed + failed, verdicts[-1]))
            paired[part] = Counts._make([*part, own["rows"], *judged, *effective])
            evenness = own["rows"] ** 2 / (own["len"] * own["squares"])
            likeness[part] = evenness * min(own["rows"] / whole.n_rows, 1)
        counts = [paired.get(own[:2], own) for own in basis.counted.counts]
        common = [
            (period, d, s, _in_part(shares, likeness.get((d, s), 1)))
            for period, d, s, shares in basis.common_shares
        ]
        basis = replace(basis, counted=replace(basis.counted, counts=counts), common_shares=common)
        by_label, classes = table[:-1, :-1], np.array([np.invert(passes), passes])
        return Pairs(self.keys, by_label, classes @ by_label @ classes.T, basis)

    def _chances(self, a: pl.DataFrame, b: pl.DataFrame) -> Floats:
        """That each key has a sampled row on both sides."""
        rate = pl.col("sampled") / pl.col("weight")
        if not self._is_sampled_by_key:
            rate = 1 - (1 - rate) ** pl.col("rows")
        first, second = (own.select(rate).to_series().to_numpy() for own in (a, b))
        return np.minimum(first, second) if self._is_sampled_by_key else first * second


def _in_part(common: CommonShares, likeness: float) -> CommonShares:
    """Pairs may have more or less of a labelled text, the less alike they are to their side."""
    passed, failed = common.judge_passed, common.labelled - common.judge_passed
    return common._replace(
        unlabelled_passed=common.unlabelled_passed + (1 - likeness) * passed,
        unlabelled_failed=common.unlabelled_failed + (1 - likeness) * failed,
    )


def count_pairs(
    config: Config,
    days: Sequence[DayCounts],
    basis: Basis,
    sides: Sides,
    labels: Sequence[str],
    column: str,
) -> Pairs:
    """A key's rows may lie on any of the days. Only a partition of them is in memory at a time."""
    logs = config.logs
    counter = PairCounter(labels, is_sampled_by_key=column == (logs.cluster or logs.id))
    keyed = config.model_copy(update={"logs": logs.model_copy(update={"cluster": column})})
    count = partitions_for(sum(counts_of(basis, part).n_rows for part in sides.parts))
    for partition in repartition(InProcess(), partial(_rows, keyed, sides), days, "key", count):
        counter.add(load(partition), basis.counted.passing)
    if not counter.keys:
        a, b = sides.values
        raise InputError(
            f"--pair-by: no value of {column} has a sampled row of both {a!r} and {b!r}. Name a "
            "column that the two share, such as a question's id, or leave --pair-by out."
        )
    return counter.pairs(basis, sides)


def _rows(config: Config, sides: Sides, counted: DayCounts) -> Iterator[pl.DataFrame]:
    has_key = pl.col("cluster") != "row " + pl.col("id").fill_null("")  # else it is its own cluster
    for rows in sides.rows(config, counted):
        yield rows.filter(pl.col("side") < 2, has_key).select(
            "side", "weight", pl.col("label").cast(pl.String), key="cluster"
        )
