"""Publishing days again that rested on labels which no longer count. No logs, and no calls."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.metrics.publish import Publisher
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import published_days
from judgelib.store.misfits import Corrected, Misfit, read_corrected, save_corrected
from judgelib.store.runs import DayResult


class Corrections(NamedTuple):
    """The days that were published again, and the misfits that no run has yet reported."""

    days: list[DayResult]
    misfits: list[Misfit]
    state: Corrected | None  # to be stored once they are reported

    def save(self, store: Bucket, criterion: ResolvedCriterion) -> None:
        if self.state:
            save_corrected(store, criterion.name, criterion.judge.version, self.state)


def correct_days(
    store: Bucket,
    criterion: ResolvedCriterion,
    publisher: Publisher,
    done: Collection[date],
    retired_before: date | None,
) -> Corrections:
    """Only if a misfit or retirement has come, moved or gone. The run has `done` its own days."""
    if not (criterion.calibration and (calibrator := publisher.calibrator)):
        return Corrections([], [], None)
    before = read_corrected(store, criterion.name, criterion.judge.version)
    drawn_days = [trial.day for trial in criterion.calibration.trials if trial.drawn and trial.day]
    latest = calibrator.choice(max(drawn_days)).misfits if drawn_days else []
    new: list[Misfit] = []
    for misfit in (*latest, *(m for day in done for m in calibrator.choice(day).misfits)):
        if not any(map(misfit.repeats, (*before.reported, *new))):
            new.append(misfit)
    dates = [(misfit.after, misfit.by) if misfit.after else None for misfit in latest]
    state = Corrected(retired_before, dates, before.reported + new)
    if state == before:
        return Corrections([], [], None)
    days = [d for d in published_days(store) if d not in done and d >= (retired_before or d)]
    results = (publisher.with_current_labels(day) for day in sorted(days))
    published = [result for result in results if result and result.action == "published"]
    return Corrections([replace(day, needs_attention=False) for day in published], new, state)
