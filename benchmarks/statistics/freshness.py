"""Ten drawn labels a day for sixty days, with a judge that stays as it is, or gets worse."""

from collections.abc import Iterator

import numpy as np

from benchmarks.statistics.labelled_days import Day, Labels, Rows
from benchmarks.statistics.score import Row, score
from judgelib.store.calibrations import Trial

DAYS, FALL_DAY, SCORED_FROM = 60, 30, 45
SETTINGS = (0.85, 0.95, 0.9), (0.7, 0.9, 0.9)  # the true rate, the first TPR, and the TNR


def run(runs: int = 120, settings: tuple[tuple[float, ...], ...] = SETTINGS) -> Iterator[Row]:
    """Each night's figure uses the labels up to that night."""
    for rate, tpr, tnr in settings:
        for fall in 0, 0.1:
            rng, nights, misfits = np.random.default_rng(0), [], 0
            for _ in range(runs):
                days: list[Day] = []
                trials: list[Trial] = []
                found, has_misfit = [], False
                for number in range(1, DAYS + 1):
                    now = tpr - fall * (number >= FALL_DAY)
                    days.append(day := Day(number, Rows.simulate(rng, 10_000, rate, now, tnr)))
                    trials = trials + day.draw(rng, 10)
                    if number >= SCORED_FROM or not fall:
                        labels = Labels(trials, days)
                        has_misfit |= bool(labels.calibrator.choice(day.date).misfits)
                    found += labels.intervals(day) if number >= SCORED_FROM else []
                nights.append(found)
                misfits += has_misfit
            whole = score(trial for found in nights for trial in found)
            yield {
                "true rate": f"{rate}",
                "TPR, TNR": f"{tpr}, {tnr}",
                "TPR falls by": f"{fall}",
                "coverage from day 45": whole.coverage,
                "on day 45": score(found[0] for found in nights).coverage,
                "width": whole.width,
                "runs with a misfit": misfits / runs,
            }
