"""The same labels by judgelib, alone, and by PPI++, on the period that they were drawn from."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.peers import python_of
from benchmarks.statistics import public
from benchmarks.statistics.labelled_days import Day, Labels
from benchmarks.statistics.score import Row
from judgelib.stats.agreement import proportion_interval
from judgelib.stats.evidence import effective
from judgelib.store.calibrations import Trial

LEVELS = 0.85, 0.9, 0.93, 0.95, 0.97, 0.99
ROWS = 20_000
_PPI = Path(__file__).parents[1] / "peers" / "ppi_intervals.py"


def run(folder: Path, runs: int = 1500) -> Iterator[Row]:
    """Each method's width at the level at which it covers 0.95."""
    rng = np.random.default_rng(0)
    for name, how, size in product(public.MAIN_DATA_SETS, ("drawn", "at random"), (100, 300)):
        day = Day(0, public.as_rows(folder, name).resample(rng, ROWS))
        draws = [
            day.draw(rng, size)
            if how == "drawn"
            else day.drawn(rng.choice(ROWS, size, replace=False), [1.0] * size)
            for _ in range(runs)
        ]
        ours = [
            [Labels(draw, [day], confidence=level).intervals(day)[0][:2] for level in LEVELS]
            for draw in draws
        ]
        intervals = {"judgelib": ours, "labels alone": list(map(_alone, draws))}
        intervals["PPI++"] = _ppi(day, draws)
        widths = {method: _width(own, day.truths[0]) for method, own in intervals.items()}
        yield {"data": name, "labels": f"{size} {how}", **widths}


def _columns(draw: Sequence[Trial]) -> list[list[float]]:
    rows = ((t.human == "pass", t.judge == "pass", t.drawn.weight) for t in draw if t.drawn)
    return [list(column) for column in zip(*rows, strict=True)]


def _alone(draw: Sequence[Trial]) -> list[tuple[float, float]]:
    """Wilson's interval of the weighted labels."""
    human, _, weights = _columns(draw)
    hits, misses = effective(list(zip(map(bool, human), weights, strict=True)))
    return [proportion_interval(hits, hits + misses, level) for level in LEVELS]


def _ppi(day: Day, draws: Sequence[Sequence[Trial]]) -> list[list[tuple[float, float]]]:
    given = {
        "levels": LEVELS,
        "verdicts": day.rows.judge.tolist(),
        "draws": [*map(_columns, draws)],
    }
    command = [python_of("ppi"), str(_PPI)]
    done = subprocess.run(
        command, input=json.dumps(given), text=True, stdout=subprocess.PIPE, check=True
    )
    return list(json.loads(done.stdout))


def _width(intervals: object, truth: float) -> str:
    low, high = np.array(intervals, float).T
    coverage = ((low <= truth) & (truth <= high)).mean(axis=1)
    return f"{np.interp(0.95, coverage, (high - low).mean(axis=1)):.4f}"
