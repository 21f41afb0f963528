"""How often `check` passes a candidate that is just under its bar, and one that is well above."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

import numpy as np

from benchmarks.statistics.labelled_days import Day, Labels, Rows
from benchmarks.statistics.score import Row
from judgelib.questions.check.bars import Bars
from judgelib.questions.check.change import Pairs
from judgelib.questions.check.deciding import result_of
from judgelib.questions.check.figures import Inputs
from judgelib.store.accuracy import Accuracy
from judgelib.store.metrics import Basis

TPR, TNR, LABELS, TRAFFIC = 0.95, 0.88, 300, 0.8
SIZES, BARS, KINDS = (50, 200, 1000, 5000), (0.7, 0.8, 0.9, 0.95), ("drawn", "imported")
MARGINS = {"just under": -0.001, "5 points above": 0.05, "10 points above": 0.1}
MOST_DROP, CHURN = 0.05, 0.02  # the share of rows that truly break, and are fixed, beside the drop
REWORDED = 0.5  # the share of the other rows whose text changes, so that they are judged afresh


def labels_of(rng: np.random.Generator, kind: str) -> Accuracy:
    """As a file on a later day sees them."""
    day = Day(0, Rows.simulate(rng, 5000, TRAFFIC, TPR, TNR))
    is_drawn = kind == "drawn"
    trials = day.draw(rng, LABELS) if is_drawn else day.imported(day.rows.balanced(rng, LABELS))
    return Labels(trials, [day]).calibrator.accuracy(Day(1, day.rows).counted, [])


def passes_min(
    rng: np.random.Generator, labels: Accuracy, rows: int, bar: float, by: float
) -> bool:
    candidate = Rows.simulate(rng, rows, bar + by, TPR, TNR)
    return _passes(Inputs(_basis(labels, candidate)), Bars(bar, None))


def passes_drop(
    rng: np.random.Generator, labels: Accuracy, rows: int, bar: float, by: float
) -> bool:
    """The baseline's true rate is `bar`, and the candidate's lies `by` above what is allowed."""
    old, change = Rows.simulate(rng, rows, bar, TPR, TNR), by - MOST_DROP
    broke, fixed = CHURN + max(-change, 0), CHURN + max(change, 0)
    flips = rng.random(rows) < np.where(old.human, broke / bar, fixed / (1 - bar))
    human = old.human ^ flips
    afresh = rng.random(rows) < np.where(human, TPR, 1 - TNR)
    judge = np.where(flips | (rng.random(rows) < REWORDED), afresh, old.judge)
    counts = np.bincount(2 * old.judge + judge, minlength=4).tolist()
    cells = dict(zip(product(("fail", "pass"), ("fail", "pass")), counts, strict=True))
    new = Rows(human, judge, old.segment)
    inputs = Inputs(_basis(labels, new), _basis(labels, old), Pairs(cells))
    return _passes(inputs, Bars(None, MOST_DROP))


def run(runs: int = 400) -> Iterator[Row]:
    """Each run has labels of its own. Power is from a quarter of the runs, where it is possible."""
    for seed, kind in enumerate(KINDS):
        rng = np.random.default_rng(seed)
        found = {
            cell: {name: list[bool]() for name in MARGINS}
            for cell in product(_OPTIONS, SIZES, BARS)
        }
        for number in range(runs):
            labels = labels_of(rng, kind)
            for (option, rows, bar), (name, by) in product(found, MARGINS.items()):
                rise = by if option == "--min" else by - MOST_DROP + CHURN
                if bar + rise < 1 - 1e-9 and (by < 0 or number % 4 == 0):
                    found[option, rows, bar][name].append(
                        _OPTIONS[option](rng, labels, rows, bar, by)
                    )
        for (option, rows, bar), passes in found.items():
            row: Row = {"labels": kind, "option": option, "rows": rows, "bar or baseline": bar}
            yield row | {name: fmean(own) if own else "-" for name, own in passes.items()}


def _basis(labels: Accuracy, rows: Rows) -> Basis:
    return Basis(Day(1, rows).counted, "", labels, None, {}, 0.95, "bootstrap", 0)


def _passes(inputs: Inputs, bars: Bars) -> bool:
    return result_of(inputs, inputs.figures(), bars) == "passed"


_OPTIONS = {"--min": passes_min, "--max-drop": passes_drop}
