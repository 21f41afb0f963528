"""Labels as the test sets that would be as precise, by which `sample: auto` is sized."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from judgelib.calibration.weighing import Weigher
from judgelib.calibration.window import near
from judgelib.config import Config
from judgelib.stats.counts import Confusion
from judgelib.store.calibrations import Calibration, Trial

DRAWN_WORTH = 2.5  # test labels, for a usual judge; on public data it is from 2.3 to 3.3
_USUAL_TEST = Confusion(45, 5, 45, 5)  # for a judge that has no calibration

TestSets = tuple[Confusion, dict[str, dict[str | None, Confusion]]]
"""For the whole day, and by dimension and segment."""


def as_test_sets(calibration: Calibration | None, day: date, config: Config) -> TestSets:
    dimensions = config.logs.dimensions
    usual: TestSets = _USUAL_TEST, {dimension: {None: _USUAL_TEST} for dimension in dimensions}
    if calibration is None:
        return usual
    weigher = Weigher(calibration.passing, lambda _: {}, lambda _: None, calibration.not_applicable)
    trials, _ = near(calibration, day, config.statistics.label_days)
    trials = weigher.for_error_rates(trials)

    def count(own: Sequence[Trial]) -> Confusion:
        imported = calibration.count(trial for trial in own if not trial.drawn)
        drawn = weigher.evidence([trial for trial in own if trial.drawn]).by_class
        return Confusion(
            *(a + round(DRAWN_WORTH * b) for a, b in zip(imported, drawn, strict=True))
        )

    by_segment = {}
    for dimension in dimensions:
        groups: defaultdict[str | None, list[Trial]] = defaultdict(list)
        for trial in trials:
            groups[trial.segments.get(dimension)].append(trial)
        by_segment[dimension] = {segment: count(own) for segment, own in groups.items()}
    return (whole, by_segment) if (whole := count(trials)).has_both_classes else usual
