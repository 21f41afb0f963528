"""The one posterior of the judge's error rates, from drawn and imported labels together.

With p the raw rate of the traffic that was drawn from, a = P(human pass | judge pass) and
b = P(human pass | judge fail), its true rate is θ = p·a + (1 - p)·b, TPR = p·a / θ and
FPR = p·(1 - a) / (1 - θ). Drawn labels count a and b, and imported ones TPR and FPR. The errors of
TPR and FPR then cancel in Rogan-Gladen's formula near p, which is why drawn labels go so far.

The prior is Jeffreys's for the table of verdicts against labels, and the posterior is found by
importance sampling on the lattice. Each proportion is handled as its angle, arcsin √x, in which
that prior is flat and a binomial likelihood is nearly normal.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from judgelib.stats.draws import DRAWS, Axis, Floats, JudgeDraws, levels
from judgelib.stats.evidence import Evidence

COARSE = 4  # every fourth point of the lattice is a lattice too, and enough for a segment
_ROUNDS = 5
_ENOUGH = 0.2  # of the draws, as the effective number that their weights leave
_SCALE = 0.7  # of the logistic proposal, in standard deviations; its tails outlast the target's
_TINY = 1e-300


class Table(NamedTuple):
    """Draws of the table of verdicts against labels, in the traffic that was drawn from."""

    raw: Floats
    among_passed: Floats
    among_failed: Floats

    @property
    def rate(self) -> Floats:
        return self.raw * self.among_passed + (1 - self.raw) * self.among_failed

    @property
    def judge(self) -> JudgeDraws:
        caught, missed = self.raw * self.among_passed, (1 - self.raw) * self.among_failed
        let_by, stopped = self.raw - caught, 1 - self.raw - missed
        return JudgeDraws(caught / (caught + missed + _TINY), let_by / (let_by + stopped + _TINY))

    def median(self) -> Table:
        return Table(*(np.asarray(np.median(values)) for values in self))


Prior = Callable[[Table], Floats]
"""The log of a further density, against the usual prior."""


@lru_cache(maxsize=32)  # One set of labels serves many days.
def draw_table(evidence: Evidence, seed: int, step: int = 1) -> Table:
    """Draws of equal weight, from every `step`th point of the lattice."""
    return resample(*weigh_table(evidence, seed, step), DRAWS // step)


def weigh_table(
    evidence: Evidence, seed: int, step: int, prior: Prior | None = None
) -> tuple[Table, Floats]:
    """Draws with weights that add up to 1. Each round aims closer, until enough of them count."""
    (tp, fn, tn, fp), drawn, source = evidence
    hits = np.array([[source.passed + 0.5], [drawn.tp], [drawn.fn]])
    misses = np.array([[source.judged - source.passed + 0.5], [drawn.fp], [drawn.tn]])
    centre = np.arcsin(np.sqrt((hits + 0.25) / (hits + misses + 0.5)))
    spread = 0.5 / np.sqrt(hits + misses + 0.5)
    uniform = np.array([levels(axis, seed)[::step] for axis in (Axis.THIRD, Axis.TPR, Axis.FPR)])
    for _ in range(_ROUNDS):
        scale = _SCALE * spread
        first, last = expit(-centre / scale), expit((np.pi / 2 - centre) / scale)
        level = first + (last - first) * uniform
        below, above = np.log(level), np.log1p(-level)
        angles = centre + scale * (below - above)
        shares = np.sin(angles) ** 2
        table = Table(*shares)
        log_weight = (_binomial(hits, misses, shares) - below - above).sum(axis=0)
        if tp or fn or tn or fp:
            tpr, fpr = table.judge
            log_weight += _binomial(tp, fn, tpr) + _binomial(fp, tn, fpr)
        if prior:
            log_weight += prior(table)
        weight = np.exp(log_weight - log_weight.max())
        weight /= weight.sum()
        if (weight**2).sum() * _ENOUGH * len(weight) < 1:
            break
        centre = (angles * weight).sum(axis=1, keepdims=True)
        found = np.sqrt(((angles - centre) ** 2 * weight).sum(axis=1, keepdims=True))
        spread = np.maximum(found, spread / 4)  # a few heavy draws would show too little
    return table, weight


def resample(table: Table, weight: Floats, size: int) -> Table:
    """In their order, so that they stay evenly spread against the lattice's other axes."""
    reached = np.floor(np.cumsum(weight) * size + 0.5).astype(np.intp)
    copies = np.diff(reached, prepend=0)
    return Table(*(np.repeat(values, copies) for values in table))


def _binomial(hits: Floats | float, misses: Floats | float, chance: Floats) -> Floats:
    return np.asarray(hits * np.log(chance + _TINY) + misses * np.log(1 - chance + _TINY))
