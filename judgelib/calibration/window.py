"""The labels that lie near enough to a day."""

from bisect import bisect_left
from datetime import date

from judgelib.store.calibrations import Calibration, Trial

FEWEST_LABELS = 30  # with fewer in the window, older ones are brought in


def near(calibration: Calibration, day: date, label_days: int) -> tuple[list[Trial], bool]:
    """Those within `label_days`, or else the nearest; and whether it had to be the nearest."""
    trials = calibration.trials

    def within(days: int) -> list[Trial]:
        return [trial for trial in trials if _distance(trial, day) <= days]

    def is_enough(days: int) -> bool:
        known = [trial for trial in within(days) if trial.human and trial.judge]
        has_both_classes = calibration.count(known).has_both_classes
        return len(known) >= FEWEST_LABELS and (has_both_classes or any(t.drawn for t in known))

    inside = within(label_days)
    if len(inside) == len(trials) or is_enough(label_days):
        return inside, False
    distances = sorted({_distance(trial, day) for trial in trials})
    reach = distances[min(bisect_left(distances, True, key=is_enough), len(distances) - 1)]
    return within(reach + label_days), True


def _distance(trial: Trial, day: date) -> int:
    """An item with no date is at least as old as its label, and may be of any earlier day."""
    if trial.day:
        return abs((day - trial.day).days)
    return max((day - (trial.labelled_on or day)).days, 0)
