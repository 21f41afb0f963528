"""How often `why` names the slice that was planted, and how often it names one for nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.statistics.score import Row
from benchmarks.statistics.simulate import Judge
from judgelib.stats.causes import Slice, Table, find_causes, rank
from judgelib.stats.design import effective_counts
from judgelib.stats.draws import Floats

JUDGE, RATE = Judge(0.9, 0.85), 0.85
# Each column's number of values. The first has ten equal ones, and the others unequal ones.
SIZES = 10, 5, 20, 10, 2, 2, *[2, 3, 4, 5, 6, 8, 12, 20, 30, 50] * 2, 2, 3, 7, 15
PLANTED, SECOND = Slice("0", "0"), Slice("11", "2")
_CLUSTER_ROWS = 5
_URN = 4000  # drawing from one is far quicker than `choice`

Codes = NDArray[np.integer]


class Traffic(NamedTuple):
    """Days with 30 columns, some of whose values are always worse. Changes are in the true rate.

    Column 1 is a superset of column 0, column 2 a subset, and columns 3 and 4 correlate with it.
    """

    rows: int = 10_000
    days: int = 7  # of the baseline
    wobble: float = 0.0  # the standard deviation of a day, which all rows share
    own_wobble: float = 0.0  # the same, for each value of the `wobbling` columns apart
    wobbling: Sequence[int] = 0, 7, 10, 14
    share_wobble: float = 0.0  # the same, for the log of every value's share
    is_clustered: bool = False  # five rows share their columns, and mostly their outcome
    is_sampled: bool = False  # half of the traffic is judged at one row in four
    fall: float = 0.0  # today's, everywhere
    slice_fall: float = 0.0  # today's, in the planted slice
    second_fall: float = 0.0  # today's, in a slice of an unrelated column
    worse: float = 0.0  # how much worse the planted slice always is
    share: float = 0.1  # the planted slice's today
    usual_share: float = 0.1

    def causes(self, rng: np.random.Generator) -> list[tuple[Slice, str]]:
        """In the order of `why`, under one judge for all slices."""
        levels = [0.04 * rng.normal(size=size) * (n in (6, 9, 13)) for n, size in enumerate(SIZES)]
        days = [self._day(rng, levels, age == 0) for age in range(self.days + 1)]

        def count(without: Sequence[Slice], columns: Sequence[str]) -> Table:
            slices = [Slice(c, str(value)) for c in columns for value in range(SIZES[int(c)])]
            return Table(slices, np.stack([day.count(without, columns) for day in days], axis=1))

        table = count([], list(map(str, range(len(SIZES)))))
        passed, judged = table.only(["0"]).counts[:2].sum(2)
        change = passed[0] / judged[0] - passed[1:].sum() / judged[1:].sum()
        found = sorted(find_causes(table, count), key=lambda f: rank(f.effect, change))
        return [(f.slice, f.kind) for f in found]

    def _day(self, rng: np.random.Generator, levels: list[Floats], is_today: bool) -> _Day:
        size = _CLUSTER_ROWS if self.is_clustered else 1
        codes = self._codes(rng, self.rows // size, self.share if is_today else self.usual_share)
        rates = RATE + self.wobble * rng.normal() - self.worse * (codes[0] == 0)
        for n, level in enumerate(levels):
            wobble = self.own_wobble * rng.normal(size=len(level)) * (n in self.wobbling)
            rates += (level + wobble)[codes[n]] if (level + wobble).any() else 0
        if is_today:
            rates -= self.fall + self.slice_fall * (codes[0] == 0)
            rates -= self.second_fall * (codes[11] == 2)
        rates = rates.clip(0.01, 0.99)
        if self.is_clustered:
            rates = rng.beta(rates, 1 - rates)  # a correlation of a half
        passed = rng.binomial(size, rates * JUDGE.tpr + (1 - rates) * (1 - JUDGE.tnr))
        weights = np.where(self.is_sampled & (codes[5] == 0), 4, 1)
        return _Day(codes, passed, size, weights * (rng.random(len(passed)) * weights < 1))

    def _codes(self, rng: np.random.Generator, units: int, share: float) -> Codes:
        def draw(shares: Floats) -> Codes:
            shares = shares * np.exp(self.share_wobble * rng.normal(size=len(shares)))
            urn = np.repeat(
                np.arange(len(shares), dtype=np.int16), (_URN * shares / shares.sum()).astype(int)
            )
            return urn.take(rng.integers(len(urn), size=units, dtype=np.uint16))

        codes = np.array([draw(1 / np.arange(1, size + 1)) for size in SIZES])
        codes[0] = first = draw(np.array([share, *[(1 - share) / 9] * 9]))
        codes[1], codes[2] = first // 2, 2 * first + rng.integers(2, size=units)
        codes[3] = np.where(rng.random(units) < 0.8, first, codes[3])
        codes[4] = rng.random(units) < np.where(first == 0, 0.9, 0.1)
        codes[5] = draw(np.ones(2))
        return codes


class _Day(NamedTuple):
    codes: Codes  # [column, unit]
    passed: Codes
    size: int  # of a unit
    weights: Codes  # 0 where it was not sampled

    def count(self, without: Sequence[Slice], columns: Sequence[str]) -> Floats:
        """[(passed, judged, unjudged, rows), slice]."""
        is_kept = np.ones(len(self.passed), bool)
        for column, value in without:
            is_kept &= self.codes[int(column)] != int(value)
        numbers = list(map(int, columns))
        shape = sum(SIZES[n] for n in numbers), self.weights.max() + 1, self.size + 1
        results, size = (self.weights * shape[2] + self.passed)[is_kept], shape[1] * shape[2]
        units = np.concatenate(
            [
                np.bincount(self.codes[n][is_kept] * size + results, minlength=SIZES[n] * size)
                for n in numbers
            ]
        ).reshape(shape)
        counts = np.zeros((4, shape[0]))
        counts[3] = self.size * units.sum((1, 2))
        if shape[1:] == (2, 2):
            counts[:2] = units[:, 1, 1], counts[3]
            return counts
        units[:, 0] = 0
        found = np.nonzero(units)
        frame = pl.DataFrame([*found, units[found]], ["slice", "weight", "passed", "units"])
        effective = effective_counts(frame.with_columns(judged=self.size, unjudged=0), ["slice"])
        counts[:3, effective["slice"]] = effective.drop("slice").to_numpy().T
        return counts


WOBBLY = Traffic(wobble=0.01, own_wobble=0.01, share_wobble=0.1)
TARGETS = {
    "20 points in 10%": (Traffic(slice_fall=0.2), "rate"),
    "quiet: wobble of 1 point": (WOBBLY, ""),
}
OTHERS = {
    "quiet: wobble of 1, clusters": (WOBBLY._replace(is_clustered=True), ""),
    "10 points everywhere, wobble of 1": (WOBBLY._replace(fall=0.1), ""),
    "a slice 30 points worse doubles": (Traffic(worse=0.3, share=0.2), "mix"),
    "20 points in 10%, wobble of 1": (WOBBLY._replace(slice_fall=0.2), "rate"),
    "quiet: wobble of 2": (WOBBLY._replace(wobble=0.02, own_wobble=0.02), ""),
    "quiet: one column wobbles by 8": (Traffic(own_wobble=0.08, wobbling=[0]), ""),
    "a new slice, 20 points worse": (Traffic(worse=0.2, usual_share=0), "mix"),
    "20 points in 10%, clusters": (Traffic(slice_fall=0.2, is_clustered=True), "rate"),
    "quiet: wobble of 1, sampled": (WOBBLY._replace(is_sampled=True), ""),
    "quiet: steady": (Traffic(), ""),
}


def simulate(traffic: Traffic, runs: int) -> list[list[tuple[Slice, str]]]:
    rng = np.random.default_rng([traffic.rows, traffic.days])
    return [traffic.causes(rng) for _ in range(runs)]


def run() -> Iterator[Row]:
    """`first` is the share of days on which the planted slice leads, with the right kind."""
    for name, (traffic, kind) in (TARGETS | OTHERS).items():
        for days in 7, 1:
            runs = 200 if name in TARGETS else 100
            found = simulate(traffic._replace(days=days), runs)
            first = sum(causes[:1] == [(PLANTED, kind)] for causes in found) / runs
            wrong = sum(any(not kind or s != PLANTED for s, _ in causes) for causes in found)
            row: Row = {"setting": name, "days before": days, "runs": runs}
            yield row | {"first": first if kind else "", "another is named": wrong / runs}
