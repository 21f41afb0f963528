"""Partial pooling where labels were drawn, so that what they say of TPR and FPR does not factor.

As in `pooling`, a segment's TPR and FPR are Beta(κμ, κ(1 - μ)) before its own labels are seen. Each
segment's likelihood is kept on a grid of (TPR, FPR), and both pairs of μ and κ are learned at once.
The true rates of the traffic that was drawn from are then pooled in the same way, but one segment
in ten is taken to be unlike the rest, so that a segment that is far worse is not pulled back.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, xlog1py, xlogy

from judgelib.stats.counts import Confusion, Observed
from judgelib.stats.draws import DRAWS, Distribution, Floats
from judgelib.stats.evidence import Evidence
from judgelib.stats.joint import COARSE, Table, resample, weigh_table
from judgelib.stats.pooling import NEGLIGIBLE, Pooled, close_in

_CELLS = 64  # of equal angle, so that the prior of `joint` puts as much in each
_EDGES = np.sin(np.linspace(0, np.pi / 2, _CELLS + 1)) ** 2
_CENTRES = np.sin((np.arange(_CELLS) + 0.5) / _CELLS * np.pi / 2) ** 2
_KAPPA_RANGE = 2.0, 1000.0  # drawn labels can show that segments are all but alike
_MEAN_STEPS, _KAPPA_STEPS = 20, 6
_MOST_TEACHERS = 200  # the best labelled segments, from which μ and κ are learned
_FLOOR = 1e-9  # of a likelihood's peak, since its far tails get no draws
_UNLIKE = 0.1

Cells = NDArray[np.intp]
Range = tuple[float, float]


class Pool:
    """The judge in each segment of one breakdown."""

    def __init__(
        self, segments: Sequence[Evidence], seed: int, kappas: Range = _KAPPA_RANGE
    ) -> None:
        self._seed, self._kappas = seed, kappas
        teachers = sorted(segments, key=lambda own: (-_size(own), own))[:_MOST_TEACHERS]
        self._likelihoods = {own: self._likelihood(own) for own in teachers}
        self._learn_judges(np.array([self._likelihoods[own] for own in teachers]))
        self._weighed = {own: self._weigh(own) for own in teachers if own.has_drawn}
        self._fits_of_rate = {own: _fits_of_rate(*found) for own, found in self._weighed.items()}
        logs = sum(np.log(self._fits_of_rate[own]) for own in teachers if own.has_drawn)
        self._rate_weight = np.exp(logs - np.max(logs)) * np.ones(len(_rate_priors()))
        self._rates: dict[Evidence, tuple[Pooled, Pooled]] = {}

    def table(self, evidence: Evidence) -> Table:
        """Draws for a segment that has drawn labels."""
        table, weight = self._weighed.get(evidence) or self._weigh(evidence)
        others = self._rate_weight / self._fits_of_rate.get(evidence, 1)
        weight = weight * (others @ _rate_priors())[_cell(table.rate)]
        return resample(table, weight / weight.sum(), DRAWS // COARSE)

    def rates(self, evidence: Evidence) -> tuple[Pooled, Pooled]:
        """The posteriors of TPR and of FPR, for a segment that has none."""
        if evidence not in self._rates:
            mass = self._prior(evidence) * _by_class(evidence.by_class)
            self._rates[evidence] = _pooled(mass.sum(axis=1)), _pooled(mass.sum(axis=0))
        return self._rates[evidence]

    def unshrunk(self, evidence: Evidence, source: Observed) -> Table:
        """Draws whose true rate is not pooled. `source` serves a segment with no drawn labels."""
        weighed = self._weighed.get(evidence) or self._weigh(evidence, source)
        return resample(*weighed, DRAWS // COARSE)

    def together(self, segments: Sequence[Evidence], tables: Sequence[Table]) -> Floats:
        """Weights that make two segments' independent draws into joint ones.

        Each is the joint prior of their error rates, over the priors that they were drawn with.
        """
        others, apart, cells = self._weight, np.ones(1), []
        for evidence, table in zip(segments, tables, strict=True):
            if (own := self._likelihoods.get(evidence)) is not None:
                others = others / (self._tprs @ own @ self._fprs.T)
            cells.append(tuple(map(_cell, table.judge)))
            apart = apart * self._prior(evidence)[cells[-1]]
        (tprs, of_tpr), (fprs, of_fpr) = map(_both, (self._tprs, self._fprs), *cells, strict=True)
        return np.asarray((tprs.T @ others @ fprs)[of_tpr, of_fpr] / (apart + 1e-300))

    def _likelihood(self, evidence: Evidence) -> Floats:
        if not evidence.has_drawn:
            return _by_class(evidence.by_class) + _FLOOR
        table, weight = weigh_table(evidence, self._seed, COARSE)
        weight = weight * np.exp(_log_jeffreys(table.rate))
        mass = np.bincount(_cells(table), weight, _CELLS**2).reshape(_CELLS, _CELLS)
        return np.asarray(mass / mass.max() + _FLOOR)

    def _weigh(self, evidence: Evidence, source: Observed | None = None) -> tuple[Table, Floats]:
        log_prior = np.log(self._prior(evidence).ravel() + 1e-300)
        if source and not evidence.has_drawn:
            evidence = evidence._replace(source=source)

        def prior(table: Table) -> Floats:
            return log_prior[_cells(table)] + _log_jeffreys(table.rate)

        return weigh_table(evidence, self._seed, COARSE, prior)

    def _learn_judges(self, likelihoods: Floats) -> None:
        """Weigh each prior of TPR with each of FPR. The grids of μ close in on their mass."""
        angles = [np.linspace(0, np.pi / 2, _MEAN_STEPS + 1)] * 2
        while True:
            self._tprs, self._fprs = (_priors(tuple(own), self._kappas) for own in angles)
            log_weight = np.log(self._tprs @ likelihoods @ self._fprs.T).sum(axis=0)
            log_weight -= log_weight.max()
            matters = (log_weight > -NEGLIGIBLE).reshape((_MEAN_STEPS, _KAPPA_STEPS) * 2)
            means = matters.any(axis=(1, 2, 3)), matters.any(axis=(0, 1, 3))
            closer = list(map(close_in, angles, means, strict=False))
            if closer[0] is angles[0] and closer[1] is angles[1]:
                self._weight = np.exp(log_weight)
                return
            angles = closer

    def _prior(self, evidence: Evidence) -> Floats:
        """What all the other segments say of this one."""
        if (own := self._likelihoods.get(evidence)) is None:
            return self._common_prior
        others = self._weight / (self._tprs @ own @ self._fprs.T)
        return np.asarray(self._tprs.T @ others @ self._fprs)

    @cached_property
    def _common_prior(self) -> Floats:
        return np.asarray(self._tprs.T @ self._weight @ self._fprs)


@lru_cache(maxsize=8)  # A backfill asks about the same labels for every day.
def pool_of(segments: tuple[Evidence, ...], seed: int, kappas: Range = _KAPPA_RANGE) -> Pool:
    return Pool(segments, seed, kappas)


def _size(evidence: Evidence) -> float:
    return sum(evidence.by_class) + sum(evidence.by_verdict)


@lru_cache(maxsize=64)  # Every pool begins with the same grid, and many close in alike.
def _priors(edges: tuple[float, ...], kappas: Range = _KAPPA_RANGE) -> Floats:
    """For each μ and κ, the mass of their Beta distribution in each cell."""
    angles = np.array(edges)
    mean = np.sin((angles[1:] + angles[:-1]) / 2)[:, None, None] ** 2
    kappa = np.geomspace(*kappas, 2 * _KAPPA_STEPS + 1)[1::2, None]
    below: Floats = betainc(mean * kappa, (1 - mean) * kappa, _EDGES)
    return np.diff(below).reshape(-1, _CELLS)


@cache
def _rate_priors() -> Floats:
    priors = _priors(tuple(np.linspace(0, np.pi / 2, 49)))
    return np.asarray((1 - _UNLIKE) * priors + _UNLIKE / _CELLS)


def _fits_of_rate(table: Table, weight: Floats) -> Floats:
    """How well each prior of the true rate fits a segment's draws."""
    return np.asarray(_rate_priors() @ np.bincount(_cell(table.rate), weight, _CELLS))


def _both(priors: Floats, first: Cells, second: Cells) -> tuple[Floats, Cells]:
    """Each prior's mass for each distinct pair of cells, and which of those each draw has."""
    pairs, places = np.unique(first * _CELLS + second, return_inverse=True)
    return priors[:, pairs // _CELLS] * priors[:, pairs % _CELLS], places


def _cell(shares: Floats) -> Cells:
    angles = np.arcsin(np.sqrt(np.minimum(shares, 1)))
    return np.asarray(angles * (_CELLS - 1e-9) / (np.pi / 2)).astype(np.intp)


def _cells(table: Table) -> Cells:
    tpr, fpr = table.judge
    return _cell(tpr) * _CELLS + _cell(fpr)


def _log_jeffreys(rate: Floats) -> Floats:
    """For the true rate, since segments that always pass, or always fail, are common."""
    return np.asarray(-np.log(rate * (1 - rate) + 1e-4) / 2)


def _by_class(test: Confusion) -> Floats:
    tpr, fpr = (
        xlogy(passed, _CENTRES) + xlog1py(failed, -_CENTRES)
        for passed, failed in ((test.tp, test.fn), (test.fp, test.tn))
    )
    return np.outer(np.exp(tpr - tpr.max()), np.exp(fpr - fpr.max()))


def _pooled(mass: Floats) -> Pooled:
    mass = mass / mass.sum()
    mean = float((mass * _CENTRES).sum())
    cdf = np.concatenate([[0.0], mass.cumsum()])
    return Pooled(Distribution(_EDGES, cdf), mean, float((mass * (_CENTRES - mean) ** 2).sum()))
