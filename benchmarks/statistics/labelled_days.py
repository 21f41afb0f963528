"""Days whose every row has a known truth, put through the product's own draw and estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.statistics.score import Trial as Interval
from judgelib.calibration.calibrator import Calibrator
from judgelib.config.model import Statistics
from judgelib.metrics.estimate import compute_rows
from judgelib.stats.allocation import Traffic, draw_rows, pass_share
from judgelib.store.calibrations import Calibration, Drawn, Trial
from judgelib.store.day_counts import WHOLE_DAY, CommonText, Counts, DayCounts
from judgelib.store.metrics import THE_DAY, Basis

FIRST_DAY = date(2027, 1, 1)
DIMENSION = "segment"
_NOW = datetime(2027, 1, 1, tzinfo=UTC)
_NAMES = {True: "pass", False: "fail"}

Flags = NDArray[np.bool_]
Places = NDArray[np.intp]


class Rows(NamedTuple):
    """For each row: whether people pass it, whether the judge does, and its segment's number."""

    human: Flags
    judge: Flags
    segment: Places

    @classmethod
    def simulate(
        cls, rng: np.random.Generator, rows: int, rate: float, tpr: float, tnr: float
    ) -> Rows:
        human = rng.random(rows) < rate
        judge = rng.random(rows) < np.where(human, tpr, 1 - tnr)
        return cls(human, judge, np.zeros(rows, np.intp))

    def take(self, places: Places) -> Rows:
        return Rows(*(column[places] for column in self))

    def resample(self, rng: np.random.Generator, rows: int) -> Rows:
        return self.take(rng.integers(len(self.human), size=rows))

    def balanced(self, rng: np.random.Generator, size: int) -> Places:
        """As many that people pass as that they fail."""
        classes = np.flatnonzero(self.human), np.flatnonzero(~self.human)
        return np.concatenate([rng.choice(own, size // 2, replace=False) for own in classes])


@dataclass
class Day:
    """One judged day."""

    number: int
    rows: Rows
    has_segments: bool = False
    common_texts: list[CommonText] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.date = FIRST_DAY + timedelta(self.number)
        human, judge, segment = self.rows
        sums = np.array([np.bincount(segment, values) for values in (None, judge, human)])
        parts = {WHOLE_DAY: sums.sum(axis=1).tolist()}
        if self.has_segments:
            parts |= {(DIMENSION, f"{n:05}"): sums[:, n].tolist() for n in np.flatnonzero(sums[0])}
        self.truths = [passes / n for n, _, passes in parts.values()]
        counts = [Counts(*part, n, n, k, 0, k, n, 0) for part, (n, k, _) in parts.items()]
        self.counted = DayCounts(
            *("", self.date, "", "", ["pass"], "", "", [], counts, {}, [], 0, 0, _NOW, _NOW),
            common_texts=self.common_texts,
        )

    def draw(self, rng: np.random.Generator, size: int) -> list[Trial]:
        """As `labels sample` does for a team that has no labels yet."""
        _, judge, segment = self.rows
        traffic = Traffic(np.ones(len(judge)), judge, [segment] if self.has_segments else [])
        places, weights = draw_rows(traffic, size, pass_share(judge.mean()), rng)
        return self.drawn(places, weights.tolist())

    def drawn(self, places: Places, weights: Sequence[float]) -> list[Trial]:
        return [
            replace(trial, drawn=Drawn(weight, len(self.rows.judge), abs(self.number)))
            for trial, weight in zip(self.imported(places), weights, strict=True)
        ]

    def imported(self, places: Places) -> list[Trial]:
        rows = zip(places.tolist(), *(c.tolist() for c in self.rows.take(places)), strict=True)
        return [
            Trial(f"{n}", "", _NAMES[human], _NAMES[judge], None, {DIMENSION: f"{s:05}"}, self.date)
            for n, human, judge, s in rows
        ]


class Labels:
    """Some labels, and the days that any of them were drawn from."""

    def __init__(
        self,
        trials: list[Trial],
        sources: Sequence[Day] = (),
        texts: dict[str, float] | None = None,
        confidence: float = 0.95,
    ) -> None:
        calibration = Calibration("", "", ["pass"], trials, _NOW, 0)
        vars(calibration)["id"] = ""  # hashing would take a third of the time
        counts = {(day.date, len(day.rows.judge)): day.counted for day in sources}
        self._confidence = confidence
        self.calibrator = Calibrator(
            calibration,
            Statistics(),
            lambda keys: {k: counts[k] for k in keys if k in counts},
            (texts or {}).get,
        )

    def basis(self, day: Day) -> Basis:
        accuracy = self.calibrator.accuracy(day.counted, [])
        common = self.calibrator.common_shares({THE_DAY: [day.counted]})
        basis = Basis(day.counted, "", accuracy, None, {}, self._confidence, "bootstrap", 0)
        return replace(basis, common_shares=common)

    def figures(self, day: Day) -> list[dict[str, Any]]:
        """The rows that a run would publish."""
        return compute_rows(self.basis(day))

    def intervals(self, day: Day) -> list[Interval]:
        """The whole day's, and then each segment's."""
        rows = zip(self.figures(day), day.truths, strict=True)
        return [(row["ci_low"], row["ci_high"], truth) for row, truth in rows]
