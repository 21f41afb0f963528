"""The difference between two segments' true rates, from one joint posterior of their judges.

Each side has a TPR and an FPR of its own, pooled as in `joint_pooling` with two exceptions. The
true rates are not pooled, which would shrink a real difference. And κ stays low however alike the
segments look, since a judge may favour just one: only the sides' own labels can rule that out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from judgelib.stats.common_shares import CommonShares
from judgelib.stats.counts import Observed
from judgelib.stats.draws import DRAWS, Axis, Floats, draw_rate
from judgelib.stats.evidence import Evidence
from judgelib.stats.fit import Fit, fit_segment, labelled
from judgelib.stats.joint import Table
from judgelib.stats.joint_pooling import Pool, pool_of
from judgelib.stats.rate import clip, tidy

_KAPPA_RANGE = 2.0, 20.0
_STEP = 2  # of the lattice
_DRAWS = DRAWS // _STEP
_LEAST_YOUDEN = 0.05

Ranks = NDArray[np.intp]


class Arm(NamedTuple):
    """One side of a comparison: the judge's verdicts on it, and its labels."""

    observed: Observed
    evidence: Evidence
    common: CommonShares = CommonShares()


class Figure(NamedTuple):
    """A point estimate with its interval."""

    estimate: float
    ci_low: float
    ci_high: float


class Figures(NamedTuple):
    """Each side's true rate, and B's less A's."""

    a: Figure
    b: Figure
    difference: Figure


class _Rates(NamedTuple):
    """Draws for one side."""

    table: Table
    judged: Floats  # the true rate of its judged rows
    is_possible: NDArray[np.bool_]
    unjudged: float  # the share of its rows
    # How far the rows that no draw speaks for may move its rate, down and up.
    below: float
    above: float

    @property
    def known(self) -> Floats:
        return (1 - self.unjudged) * self.judged


class Contrast:
    """Two sides under one reading of the labels."""

    def __init__(
        self,
        arms: Sequence[Arm],
        others: Sequence[Evidence],
        whole: Fit,
        *,
        is_source: bool,
        pairs: Floats | None = None,
    ) -> None:
        """`others` are the breakdown's other segments.

        `pairs` counts keys by A's verdict and B's, each as fail and then pass.
        """
        self.arms, self.others, self.whole = arms, others, whole
        self.is_source, self.pairs = is_source, pairs
        segments = labelled([*others, *(arm.evidence for arm in arms)])
        self._pool: Pool = pool_of(segments or (Evidence(),), whole.options.seed, _KAPPA_RANGE)

    def status(self, arm: Arm) -> str:
        """What it would be as a segment."""
        fit = fit_segment(self._pool, self.whole, arm.evidence)
        return arm.common.rate(arm.observed, fit, is_source=self.is_source).status

    def table(self, arm: Arm) -> Table:
        return self._pool.unshrunk(arm.evidence, arm.common.rest(arm.observed))

    def figures(self) -> Figures:
        """With shares f₁ and f₂ unjudged, those rows add anything from -f₁ to f₂."""
        tail, (a, b) = self.whole.options.tail, self._both_rates()
        weight = self._pool.together([arm.evidence for arm in self.arms], [a.table, b.table])
        weight = weight / weight.max() * (1e-9 + a.is_possible) * (1e-9 + b.is_possible)

        def figure(point: float, draws: Floats, below: float, above: float, least: float) -> Figure:
            low, high = _quantiles(draws, weight, tail, 1 - tail)
            values = point, min(low - below, point), max(high + above, point)
            return Figure(*(tidy(clip(value, least)) for value in values))

        first, second = (
            figure(_quantiles(s.judged, weight, 0.5)[0], s.known, s.below, s.above, 0)
            for s in (a, b)
        )
        gap, reach = second.estimate - first.estimate, (b.below + a.above, b.above + a.below)
        return Figures(first, second, figure(gap, b.known - a.known, *reach, -1))

    def _both_rates(self) -> list[_Rates]:
        """Drawn in an order of their own, so that swapping A and B only mirrors the figures."""
        step, pairs = 1, self.pairs
        if self.arms[1] < self.arms[0]:
            step, pairs = -1, None if pairs is None else pairs.T
        random = np.random.default_rng(self.whole.options.seed)
        sides = zip(self.arms[::step], _ranks(pairs, random), strict=True)
        return [self._rates(arm, ranks, random) for arm, ranks in sides][::step]

    def _rates(self, arm: Arm, ranks: Ranks, random: np.random.Generator) -> _Rates:
        (observed, evidence, common), table = arm, self.table(arm)
        rest, share = common.rest(observed), max(1 - common.labelled, 0)
        # With no drawn labels the table is of these very rows, so its raw rate takes the ranks.
        order = random.permutation(_DRAWS) if evidence.has_drawn else ranks
        places = table.raw.argsort()[order * len(table.raw) // _DRAWS]
        table = Table(*(values[places] for values in table))
        tpr, fpr = table.judge
        rates, youden = table.rate, tpr - fpr + 1e-300
        if evidence.has_drawn and rest.judged:
            raw = draw_rate(rest, Axis.RATE, 0)[::_STEP][ranks]
            rates = (raw - fpr) / youden
            if self.is_source:
                rates = _within_source(table._replace(raw=raw), youden, rest, evidence.source)
        f = observed.unjudged_share
        reach = (1 - f) / max(float(np.median(youden)), _LEAST_YOUDEN)
        return _Rates(
            table,
            common.human_passed + share * np.clip(rates, 0, 1),
            (rates >= 0) & (rates <= 1),
            f,
            reach * common.unlabelled_passed,
            reach * common.unlabelled_failed + f,
        )


def _within_source(table: Table, youden: Floats, rows: Observed, source: Observed) -> Floats:
    """For some or all of the rows that the labels were drawn from.

    All of them need no assumption about the judge. The fewer they are, and the further their raw
    rate from the source's, the nearer this comes to Rogan-Gladen.
    """
    raw = rows.passed / rows.judged
    apart = np.sqrt(max(1 - rows.judged / source.judged, 0))
    gap = raw - source.passed / source.judged + apart * (table.raw - raw)
    return np.asarray(table.rate + gap * (1 / youden - table.among_passed + table.among_failed))


def _ranks(pairs: Floats | None, random: np.random.Generator) -> list[Ranks]:
    """Of each side's raw rate in each draw. A table of pairs has Jeffreys's Dirichlet posterior."""
    if pairs is None:
        return [random.permutation(_DRAWS) for _ in range(2)]
    cells = random.dirichlet(pairs.ravel() + 0.5, _DRAWS).reshape(-1, 2, 2)
    return [raw.sum(axis=1).argsort().argsort() for raw in (cells[:, 1], cells[:, :, 1])]


def _quantiles(draws: Floats, weight: Floats, *levels: float) -> list[float]:
    order = draws.argsort()
    reached = weight[order].cumsum()
    return list(map(float, draws[order[reached.searchsorted(np.multiply(levels, reached[-1]))]]))
