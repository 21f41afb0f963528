"""Publishing days again that rested on labels which no longer count. No logs, and no calls."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.labels.store import LabelStore
from judgelib.metrics.publish import Publisher
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import published_days
from judgelib.store.misfits import Corrected, Misfit, read_corrected, save_corrected
from judgelib.store.runs import DayResult


class Corrections(NamedTuple):
    """What a run has to say of misfits, and the days that it published again."""

    days: list[DayResult]
    new: list[Misfit]  # that no run has yet reported
    to_alert: list[Misfit]
    state: Corrected | None  # to be stored once the run's record is

    def save(self, store: Bucket, criterion: ResolvedCriterion) -> None:
        if self.state:
            save_corrected(store, criterion.name, criterion.judge.version, self.state)


def correct_days(
    config: Config,
    labels: LabelStore,
    criterion: ResolvedCriterion,
    publisher: Publisher,
    done: Collection[date],
    main_day: date | None,
) -> Corrections:
    """Only if a misfit or a retirement has come or gone. The run has `done` its own days."""
    if not (calibrator := publisher.calibrator):
        return Corrections([], [], [], None)
    before = read_corrected(labels.store, criterion.name, criterion.judge.version)
    standing = calibrator.choice(calibrator.last_drawn_day or calibrator.last_day).misfits
    seen = [*standing, *(misfit for day in done for misfit in calibrator.choice(day).misfits)]
    new: list[Misfit] = []
    for misfit in seen:
        new += _others([misfit], [*before.reported, *new])
    state = replace(before, retired_before=labels.retired_before(criterion.name))
    changed = [*new, *_others(standing, before.standing), *_others(before.standing, standing)]
    if changed:
        state = replace(state, standing=standing, reported=before.reported + new)
    state = state.with_alerts(new, main_day if config.alerts else None)

    reach = timedelta(config.statistics.label_days)
    periods = [((m.after or m.by) - reach, m.by + reach) for m in changed]
    if state.retired_before != before.retired_before:
        periods.append((min(filter(None, [state.retired_before, before.retired_before])), date.max))
    days = sorted(published_days(labels.store)) if periods else []
    due = (d for d in days if d not in done and any(first <= d <= last for first, last in periods))
    results = filter(None, map(publisher.with_current_labels, due))
    return Corrections(
        [replace(day, needs_attention=False) for day in results if day.action == "published"],
        new,
        [m for m in state.to_alert if state.alert_day == main_day and not _others([m], seen)],
        None if state == before else state,
    )


def _others(misfits: Sequence[Misfit], known: Sequence[Misfit]) -> list[Misfit]:
    return [misfit for misfit in misfits if not any(map(misfit.repeats, known))]
