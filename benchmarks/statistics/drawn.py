"""Drawn labels against as many test labels, half of them passes, from the same traffic."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.statistics import public
from benchmarks.statistics.labelled_days import Day, Labels, Rows
from benchmarks.statistics.score import Row, Trial, score

DAY_ROWS = 50_000
Traffic = Callable[[np.random.Generator], Rows]
"""Gives a population, from which days are resampled."""


def run_public(
    folder: Path, runs: int = 1000, names: Sequence[str] = public.MAIN_DATA_SETS
) -> Iterator[Row]:
    for name in names:
        rows = public.as_rows(folder, name)
        for size in 100, 300:
            yield {"data": name, "labels": size} | _overall(lambda _, r=rows: r, size, runs)


def run_simulated(runs: int = 1000) -> Iterator[Row]:
    for rate, tpr, tnr in (0.97, 0.9, 0.9), (0.7, 0.9, 0.4), (0.5, 0.7, 0.6), (0.9, 0.97, 0.3):
        rows = Rows.simulate(np.random.default_rng(1), 1_000_000, rate, tpr, tnr)
        setting: Row = {"true rate": f"{rate}", "TPR, TNR": f"{tpr}, {tnr}", "labels": 300}
        yield setting | _overall(lambda _, r=rows: r, 300, runs)


def run_segments(
    folder: Path, runs: int = 300, names: Sequence[str] = tuple(public.DATA_SETS)
) -> Iterator[Row]:
    for name in names:
        rows = public.as_rows(folder, name)
        yield {"data": name} | _segments(lambda _, r=rows: r, runs)


def run_weak_segments(runs: int = 200) -> Iterator[Row]:
    for rate, tpr, tnr in (0.6, 0.8, 0.55), (0.7, 0.9, 0.3), (0.5, 0.75, 0.75):
        traffic = partial(_eight_segments, rate, tpr, tnr)
        yield {"true rate": f"{rate}", "TPR, TNR": f"{tpr}, {tnr}"} | _segments(traffic, runs)


def _eight_segments(rate: float, tpr: float, tnr: float, rng: np.random.Generator) -> Rows:
    """Each has a true rate, a TPR and a TNR of its own, about 0.1 from the given ones."""
    rates, tprs, tnrs = (rng.beta(20 * mean, 20 * (1 - mean), 8) for mean in (rate, tpr, tnr))
    segment = rng.integers(8, size=4000)
    human = rng.random(4000) < rates[segment]
    return Rows(
        human, rng.random(4000) < np.where(human, tprs[segment], 1 - tnrs[segment]), segment
    )


def _overall(traffic: Traffic, size: int, runs: int) -> Row:
    """Scored on a day that was not labelled."""
    rng, drawn, tested = np.random.default_rng(0), [], []
    for _ in range(runs):
        rows = traffic(rng)
        first, second = (Day(n, rows.resample(rng, DAY_ROWS), n == 0) for n in range(2))
        drawn += Labels(first.draw(rng, size), [first]).intervals(second)
        tested += Labels(first.imported(first.rows.balanced(rng, size))).intervals(second)
    ours, theirs = score(drawn), score(tested)
    return {
        "coverage": ours.coverage,
        "width": ours.width,
        "of test labels' width": ours.width / theirs.width,
    }


def _segments(traffic: Traffic, runs: int) -> Row:
    """On the labelled day, which is the data as it is, and on a large day that was not labelled."""
    rng, found = np.random.default_rng(0), {}
    for name in "labelled day", "other day":
        drawn: list[list[Trial]] = []
        tested: list[Trial] = []
        for _ in range(runs):
            rows = traffic(rng)
            first = second = Day(0, rows, True)
            if name == "other day":
                first, second = (Day(n, rows.resample(rng, DAY_ROWS), True) for n in range(2))
            drawn.append(Labels(first.draw(rng, 300), [first]).intervals(second)[1:])
            labels = Labels(first.imported(first.rows.balanced(rng, 300)))
            tested += labels.intervals(second)[1:]
        ours = score(trial for trials in drawn for trial in trials)
        found |= {
            f"{name}: coverage": ours.coverage,
            f"{name}: worst segment": min(map(score, zip(*drawn, strict=True))).coverage,
            f"{name}: of test labels' width": ours.width / score(tested).width,
        }
    return dict(found)
