"""Partial pooling: what all the segments' labels say about the judge in one segment.

A segment's rate is Beta(κμ, κ(1 - μ)) before its own labels are seen. μ has the Jeffreys prior, and
κ is log-uniform. Their posterior is computed on a grid, so nothing here is random.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit

from judgelib.stats.draws import Distribution, Floats

KAPPA_RANGE = (2.0, 200.0)

_MEAN_STEPS, _KAPPA_STEPS = 24, 16
NEGLIGIBLE = 10.0  # in log density, below the mode
_EDGES = np.linspace(-9, 9, 769)  # of cells on the logit scale
_NODES = np.concatenate([[0.0], expit(_EDGES[1:-1]), [1.0]])
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_LOG_PASS, _LOG_FAIL = log_expit(_CENTRES), log_expit(-_CENTRES)

ClassCounts = tuple[float, float]
"""The labels of one human class in one segment: how many the judge passed, and failed."""


class Pooled(NamedTuple):
    """The posterior of the chance that the judge passes one class, in one segment."""

    distribution: Distribution
    mean: float
    variance: float


def chance_below(first: Pooled, second: Pooled) -> float:
    """P(first < second). Where both are exactly 0, or exactly 1, it counts half."""
    one, two = (np.concatenate([[0], rate.distribution.cdf, [1]]) for rate in (first, second))
    return float(((one[1:] + one[:-1]) * (two[1:] - two[:-1])).sum() / 2)


def pool_classes(classes: Iterable[ClassCounts]) -> dict[ClassCounts, Pooled]:
    """The posterior for each distinct pair of counts. Their order does not matter."""
    return _pool(tuple(sorted(Counter(classes).items())))


@lru_cache(maxsize=32)  # A backfill asks about the same labels for every day.
def _pool(classes: tuple[tuple[ClassCounts, int], ...]) -> dict[ClassCounts, Pooled]:
    a, b, weight = _hyperposterior(classes)
    # The kernel t^a (1 - t)^b of each grid point is shared by all segments. Scaling each column
    # keeps it from underflowing.
    log_kernel = np.outer(a, _LOG_PASS) + np.outer(b, _LOG_FAIL)
    scale = log_kernel.max(axis=0)
    kernel = np.exp(log_kernel - scale)

    def posterior(passed: float, failed: float) -> Pooled:
        """The mixture of Beta(a + passed, b + failed) over the grid."""
        alpha, beta = a + passed, b + failed
        log_factor = np.log(weight) - betaln(alpha, beta)
        # einsum, because the last bits of a BLAS product can depend on its thread count.
        mixed = np.einsum("g,gt->t", np.exp(log_factor - log_factor.max()), kernel)
        log_mass = np.log(mixed + 1e-300) + scale + passed * _LOG_PASS + failed * _LOG_FAIL
        cumulative = np.concatenate([[0.0], np.exp(log_mass - log_mass.max()).cumsum()])
        below = (weight * betainc(alpha, beta, expit(_EDGES[0]))).sum()
        above = (weight * betainc(beta, alpha, expit(_EDGES[0]))).sum()
        cdf = below + max(1 - below - above, 0) * cumulative / cumulative[-1]
        means = alpha / (alpha + beta)
        mean = (weight * means).sum()
        variance = (weight * (means * (1 - means) / (alpha + beta + 1) + (means - mean) ** 2)).sum()
        return Pooled(Distribution(_NODES, cdf), float(mean), float(variance))

    return {counts: posterior(*counts) for counts, _ in classes}


def _hyperposterior(classes: tuple[tuple[ClassCounts, int], ...]) -> tuple[Floats, Floats, Floats]:
    """Grid points a = κμ and b = κ(1 - μ), with their posterior weights.

    Both priors are flat in arcsin √μ and log κ. Many labels make the posterior sharp, so the grid
    closes in until the mass fills it.
    """
    angles = np.linspace(0, np.pi / 2, _MEAN_STEPS + 1)
    log_kappas = np.linspace(np.log(KAPPA_RANGE[0]), np.log(KAPPA_RANGE[1]), _KAPPA_STEPS + 1)
    while True:
        mean = np.sin((angles[1:] + angles[:-1]) / 2)[:, None] ** 2
        kappa = np.exp((log_kappas[1:] + log_kappas[:-1]) / 2)
        a, b = mean * kappa, (1 - mean) * kappa
        prior = betaln(a, b)
        log_density = np.zeros_like(a)
        for (passed, failed), segments in classes:
            log_density += segments * (betaln(a + passed, b + failed) - prior)
        log_density -= log_density.max()
        matters = log_density > -NEGLIGIBLE
        closer = close_in(angles, matters.any(axis=1)), close_in(log_kappas, matters.any(axis=0))
        if closer[0] is angles and closer[1] is log_kappas:
            weight = np.exp(log_density[matters])
            return a[matters], b[matters], weight / weight.sum()
        angles, log_kappas = closer


def close_in(edges: Floats, matters: Iterable[bool]) -> Floats:
    """New edges around the cells that matter, or the same ones if those fill half of the grid."""
    cells = np.flatnonzero(list(matters)).tolist()
    first, last = max(cells[0] - 1, 0), min(cells[-1] + 2, len(edges) - 1)
    if 2 * (last - first) >= len(edges) or edges[-1] - edges[0] < 1e-4:
        return edges
    return np.linspace(edges[first], edges[last], len(edges), dtype=np.float64)
