"""The pass rate among applicable rows, with a judge that takes some other rows for fails."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np

from benchmarks.statistics.score import Row
from judgelib.calibration.calibrator import Calibrator
from judgelib.config.criterion import Criterion
from judgelib.config.model import Statistics
from judgelib.days.passing import apply_passing
from judgelib.metrics.estimate import compute_rows
from judgelib.store.calibrations import Calibration, Drawn, Trial
from judgelib.store.classes import Classes
from judgelib.store.day_counts import WHOLE_DAY, DayCounts, LabelCounts
from judgelib.store.metrics import Basis

LABELS = ["pass", "fail", "n/a"]
JUDGE = np.array([[0.9, 0.08, 0.02], [0.1, 0.85, 0.05], [0.05, 0.3, 0.65]])
LABELLED_DAY, LATER_DAY = (0.56, 0.14, 0.3), (0.35, 0.15, 0.5)  # true shares
ROWS, SIZE = 5000, 300
_CLASSES = Classes.of(Criterion(rubric="-", input="-", labels=LABELS, not_applicable=["n/a"]))
_NOW = datetime(2027, 1, 1, tzinfo=UTC)

Rows = list[tuple[str, str]]  # each one's true label and verdict


def _rows(rng: np.random.Generator, shares: tuple[float, ...], size: int) -> Rows:
    cells = rng.choice(JUDGE.size, size, p=(np.array(shares)[:, None] * JUDGE).ravel())
    return [(LABELS[cell // 3], LABELS[cell % 3]) for cell in cells]


def _counted(number: int, rows: Rows) -> DayCounts:
    verdicts = Counter(verdict for _, verdict in rows)
    units = [LabelCounts(*WHOLE_DAY, 1.0, {label: 1}, 0, n) for label, n in verdicts.items()]
    counts = apply_passing(units, ["pass"], {WHOLE_DAY: len(rows)}, _CLASSES)
    names = "", date(2027, 1, number), "", "", ["pass"], "", ""
    return DayCounts(*names, [], counts, {}, [], 0, 0, _NOW, _NOW, classes=_CLASSES)


def _calibrator(trials: list[Trial], source: DayCounts) -> Calibrator:
    calibration = Calibration("", "", ["pass"], trials, _NOW, 0, classes=_CLASSES)
    return Calibrator(
        calibration, Statistics(), lambda keys: dict.fromkeys(keys, source), lambda _: None
    )


def simulate(runs: int, *, is_drawn: bool, seed: int = 0) -> dict[str, tuple[float, float, float]]:
    """Coverage, mean width and bias: as published, and with the rows judged n/a simply dropped."""
    rng, found = np.random.default_rng(seed), dict[str, list[tuple[float, float, float]]]()
    for _ in range(runs):
        first, later = (_rows(rng, shares, ROWS) for shares in (LABELLED_DAY, LATER_DAY))
        source, drawn = _counted(1, first), Drawn(1.0, ROWS, 0) if is_drawn else None
        labelled = first[:SIZE] if is_drawn else _rows(rng, (1 / 3,) * 3, SIZE)
        trials = [
            Trial(f"{n}", f"{n}", *row, None, {}, source.day, drawn=drawn)
            for n, row in enumerate(labelled)
        ]
        calibrator = _calibrator(trials, source)
        for name, rows, day in ("labelled", first, source), ("later", later, _counted(2, later)):
            truth = np.mean([label == "pass" for label, _ in rows if label != "n/a"])
            basis = Basis(day, "", calibrator.accuracy(day, []), None, {}, 0.95, "bootstrap", 0)
            dropped = replace(basis, counted=replace(day, classes=None))
            for way, own in ("published", basis), ("dropped", dropped):
                row = compute_rows(own)[0]
                low, high, point = row["ci_low"], row["ci_high"], row["estimate"]
                result = low <= truth <= high, high - low, point - truth
                found.setdefault(f"{name} day, {way}", []).append(result)
    return {name: tuple(np.mean(own, axis=0).tolist()) for name, own in found.items()}


def run() -> Iterator[Row]:
    for kind in ("drawn", "imported"):
        for setting, figures in simulate(300, is_drawn=kind == "drawn").items():
            shown = dict(zip(("coverage", "width", "bias"), figures, strict=True))
            yield {"labels": kind, "setting": setting, **shown}
