"""Many segments: the time, the same bits from any number of workers, and the numerical error."""

from collections import Counter
from collections.abc import Iterator
from time import perf_counter

import numpy as np
import polars as pl
from scipy.special import betaln, xlog1py, xlogy

from benchmarks.statistics.labelled_days import Day, Labels, Rows
from benchmarks.statistics.score import Row, score
from benchmarks.statistics.simulate import Breakdown
from judgelib.stats.draws import Floats
from judgelib.stats.joint_pooling import pool_of
from judgelib.stats.pooling import KAPPA_RANGE
from judgelib.stats.posterior import weighted_limits
from judgelib.stats.segments import estimate_segments


def many_segments(segments: int) -> pl.DataFrame:
    breakdown = Breakdown(segments, 40 * segments, (0.8, 0.98), (0.8, 0.98), rate=(0.05, 0.95))
    return breakdown.counts(np.random.default_rng(0))


def run_speed(segments: int = 10_000) -> Iterator[Row]:
    """Only the first run pools the labels; the others find that step memoised."""
    counts = many_segments(segments)
    results = []
    for workers in (None, 1, 2, 4):
        start = perf_counter()
        results.append(estimate_segments(counts, workers=workers))
        yield {
            "segments": segments,
            "workers": workers or "default",
            "seconds": perf_counter() - start,
            "same bits": str(results[-1].equals(results[0])),
        }


def run_drawn_speed(segments: int = 10_000) -> Iterator[Row]:
    """A day that was not labelled, of 100 rows a segment. Nothing is memoised between the runs."""
    rng = np.random.default_rng(0)
    rows = Rows.simulate(rng, 100 * segments, 0.8, 0.9, 0.9)
    rows = rows._replace(segment=rng.integers(segments, size=100 * segments))
    first, second = Day(0, rows, True), Day(1, rows.resample(rng, 100 * segments), True)
    for size in 300, 3000:
        trials, results = first.draw(rng, size), []
        for _ in range(2):
            pool_of.cache_clear()
            start = perf_counter()
            results.append(Labels(trials, [first]).intervals(second))
        yield {
            "segments": segments,
            "drawn labels": size,
            "seconds": perf_counter() - start,
            "coverage": score(results[0][1:]).coverage,
            "same bits": str(results[0] == results[1]),
        }


def run_accuracy(
    segments: int = 10_000, checked: int = 100, draws: int = 2_000_000
) -> Iterator[Row]:
    """Some segments' limits against a long plain Monte Carlo run of the same model."""
    rng = np.random.default_rng(0)
    found = estimate_segments(many_segments(segments))
    tpr_prior = _hyperprior(rng, found.select("tp", "fn"), draws)
    fpr_prior = _hyperprior(rng, found.select("fp", "tn"), draws)
    errors = []
    for row in found.drop_nulls("ci_low").head(checked).iter_rows(named=True):
        tpr = rng.beta(tpr_prior[0] + row["tp"], tpr_prior[1] + row["fn"])
        fpr = rng.beta(fpr_prior[0] + row["fp"], fpr_prior[1] + row["tn"])
        low, high = _long_run(rng, tpr, fpr, row["passed"], row["judged"] - row["passed"])
        if row["estimate"] is not None:
            low, high = min(low, row["estimate"]), max(high, row["estimate"])
        errors += [abs(row["ci_low"] - low), abs(row["ci_high"] - high)]
    yield {
        "segments checked": len(errors) // 2,
        "draws": draws,
        "mean error": float(np.mean(errors)),
        "largest error": max(errors),
    }


def _hyperprior(rng: np.random.Generator, tallies: pl.DataFrame, draws: int) -> Floats:
    """Draws of κμ and κ(1 - μ), from a fixed fine grid."""
    mean = np.sin((np.arange(1000) + 0.5) / 1000 * np.pi / 2) ** 2
    kappa = np.geomspace(*KAPPA_RANGE, 201)[1::2]
    a, b = np.outer(mean, kappa).ravel(), np.outer(1 - mean, kappa).ravel()
    log_density = -tallies.height * betaln(a, b)
    for (passed, failed), segments in Counter(tallies.rows()).items():
        log_density += segments * betaln(a + passed, b + failed)
    weight = np.exp(log_density - log_density.max())
    chosen = rng.choice(len(a), draws, p=weight / weight.sum())
    return np.array([a[chosen], b[chosen]])


def _long_run(
    rng: np.random.Generator, tpr: Floats, fpr: Floats, passed: int, failed: int
) -> tuple[float, float]:
    """Solve each draw for θ. The change of variable weighs it by 1 / |TPR - FPR|."""
    rates = (rng.beta(passed + 1, failed + 1, len(tpr)) - fpr) / (tpr - fpr)
    mass, edges = np.histogram(rates, 4000, (0, 1), weights=1 / np.abs(tpr - fpr))
    at_zero, at_one = (
        np.exp(xlogy(passed, raw) + xlog1py(failed, -raw) - betaln(passed + 1, failed + 1)).sum()
        for raw in (fpr, tpr)
    )
    low, _, high = weighted_limits(edges, mass, (at_zero, at_one), 0.025)
    return low, high
