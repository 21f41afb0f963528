"""The corrected shift between two simulated judges that share their rows and their labels."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.statistics.score import Row, score
from benchmarks.statistics.simulate import Judge
from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.stats.counts import Observed
from judgelib.stats.evidence import Label, count_evidence
from judgelib.stats.fit import IntervalOptions, fit_whole
from judgelib.stats.shift import Part, Shift, corrected_shift

Flags = NDArray[np.bool_]
JUDGES = Judge(0.92, 0.85), Judge(0.87, 0.93)
ROWS = 5000
LABELS = "50 + 50 imported", "200 drawn"
ERRORS = "on the same rows", "independent", "never on the same row"


def run(repeats: int = 500, rates: Sequence[float] = (0.6, 0.85, 0.95)) -> Iterator[Row]:
    """The true shift is 0. Labels are drawn by the first judge's verdicts, from another day."""
    rng = np.random.default_rng(0)
    for labels, errors, rate in product(LABELS, ERRORS, rates):
        found = list(filter(None, (_shift(labels, errors, rate, rng) for _ in range(repeats))))
        held = score((shift.ci_low, shift.ci_high, 0.0) for shift in found)
        yield {
            "labels": labels,
            "the judges' errors": errors,
            "true rate": rate,
            "with a shift": len(found) / repeats,
            "over 5 points": float(np.mean([abs(shift.shift) > 0.05 for shift in found])),
            "coverage": held.coverage,
            "width": held.width,
        }


def _shift(labels: str, errors: str, rate: float, rng: np.random.Generator) -> Shift | None:
    is_drawn = labels == "200 drawn"
    humans = rng.random(ROWS) < rate if is_drawn else np.arange(100) < 50
    labelled = _verdicts(humans, errors, rng)
    rows, weights = np.arange(100), np.ones(100)
    if is_drawn:
        traffic = Traffic(np.ones(ROWS), labelled[0])
        rows, weights = draw_rows(traffic, 200, pass_share(labelled[0].mean()), rng)
    sides = []
    for verdicts, day in zip(
        labelled, _verdicts(rng.random(ROWS) < rate, errors, rng), strict=True
    ):
        source = (0, Observed(int(verdicts.sum()), ROWS)) if is_drawn else None
        cells = zip(humans[rows].tolist(), verdicts[rows].tolist(), weights.tolist(), strict=True)
        evidence = count_evidence([Label(*cell, source=source) for cell in cells])
        found = fit_whole(evidence, IntervalOptions()).rate(Observed(int(day.sum()), ROWS))
        if found.estimate is None or found.ci_low is None or found.ci_high is None:
            return None
        sides.append([Part(1, found.estimate, found.ci_low, found.ci_high)])
    return corrected_shift(*sides)


def _verdicts(humans: Flags, errors: str, rng: np.random.Generator) -> list[Flags]:
    first = rng.random(len(humans))
    second = dict(zip(ERRORS, (first, rng.random(len(humans)), 1 - first), strict=True))[errors]
    return [
        humans == (luck < np.where(humans, *judge))
        for luck, judge in zip((first, second), JUDGES, strict=True)
    ]
