"""The one gate: whether a figure may be called `ok`, published, or put in the place of another.

It works for every command, with or without `alerts`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any, NamedTuple

from judgelib.errors import Stopped
from judgelib.judge.reply import Outcome, Verdict
from judgelib.store.accuracy import Accuracy
from judgelib.store.day_counts import Counts, DayCounts
from judgelib.store.drifts import Move
from judgelib.store.metrics import CHANGE_COLUMNS, Basis, Publication

MOST_UNJUDGED = 0.05
MOST_LOST = 0.1
NO_PASSING = "no_passing"  # the status of a rate that the criterion does not have

ADVICE = {
    "incomplete": "Over 5% of its rows have no verdict or no time.",
    "judge_moved": "The judge had moved when these rows were judged. Run `judgelib calibrate`, or "
    "wait for a clean drift check; the day is then judged again.",
    "judge_changed": "The replies name another model than the one that was calibrated. Restore "
    "it in endpoint.model, or change endpoint.revision and run `judgelib calibrate`.",
    "stale_labels": "Under 30 labels lie within statistics.label_days of it, so the nearest are "
    "used. Draw fresh ones with `judgelib labels sample`.",
}
_TO_REPLACE = "Pass --replace to publish it all the same."


class Hold(NamedTuple):
    """Why a day's new figures are not published."""

    reason: str
    needs_attention: bool = True


def is_partial(lacking: float, total: float) -> bool:
    return lacking > MOST_UNJUDGED * total + 1e-9


def is_most(lacking: float, total: float) -> bool:
    return 2 * lacking > total


def require_replies(verdicts: Sequence[Verdict], waiting: int, consequence: str) -> None:
    """Stop a command on labelled items if too many are `waiting` for another try."""
    if is_partial(waiting, len(verdicts)):
        raise no_replies(verdicts, waiting, consequence)


def no_replies(verdicts: Sequence[Verdict], waiting: int, consequence: str) -> Stopped:
    outcomes = Counter(verdict.outcome for verdict in verdicts if not verdict.label)
    return Stopped(
        f"{waiting} of {len(verdicts)} {consequence} ({outcomes.most_common(1)[0][0]}). Check the "
        "endpoint, and run again."
    )


def is_incomplete(counts: Counts) -> bool:
    """By the rows that were sampled, or by the traffic that they stand for."""
    by_rows = is_partial(counts.n_unjudged, counts.n_judged + counts.n_unjudged)
    return by_rows or is_partial(*_unjudged_of_all(counts))


def status_without_estimate(basis: Basis, *, of_classes: bool = False) -> str | None:
    """Why no row of the day can be corrected, if none can."""
    counted, test = basis.counted, basis.test
    needs_classes = of_classes or counted.not_applicable or not counted.passing
    if test is None or (needs_classes and not test.class_readings):
        return "uncalibrated"
    is_other = is_most(counted.outcomes.get(Outcome.OTHER_MODEL, 0), sum(counted.outcomes.values()))
    if is_other or (test.models and not set(counted.models) <= set(test.models)):
        return "judge_changed"
    return None


def _doubt(basis: Basis, counts: Counts) -> str | None:
    """The status that the evidence gives a row in place of its own, if any."""
    if status := status_without_estimate(basis):
        return status
    if basis.has_judge_moved:
        return "judge_moved"
    lacks_rows = is_incomplete(counts) or is_partial(basis.counted.without_time_share, 1)
    return "incomplete" if lacks_rows else None


def mark(row: dict[str, Any], counts: Counts, basis: Basis) -> dict[str, Any]:
    """A row of figures, less what the evidence speaks against. Its interval stays."""
    if row.get("estimate") is None:
        return row
    if (status := _doubt(basis, counts)) is None:
        # Its verdicts are sound, so it still replaces other figures, and serves as a baseline.
        return row | {"status": "stale_labels"} if basis.test and basis.test.used.is_stale else row
    is_unknown = _is_mostly_unjudged(counts)
    dropped = ["estimate", "unclipped"] if is_unknown else []
    dropped += CHANGE_COLUMNS if is_unknown or basis.has_judge_moved else []
    return row | dict.fromkeys(dropped) | {"status": status}


def is_sound(basis: Basis) -> bool:
    """Whether the day as a whole was judged, by the judge that was calibrated."""
    whole_day = basis.counted.counts[0]
    return whole_day.n_judged > 0 and _doubt(basis, whole_day) is None


def is_baseline(
    earlier: Basis, counted: DayCounts, test: Accuracy | None, moves: Iterable[Move]
) -> bool:
    """Whether a day may be compared with an earlier one: the same judge and settings, and sound."""
    other = earlier.counted
    return (
        (other.version, other.settings) == (counted.version, counted.settings)
        and other.passes_alike(counted)
        and is_sound(replace(earlier, test=test))
        and not counts_other_judge(other, moves)
        and other.day >= ((test and test.used.judge_since) or date.min)
    )


def has_judge_moved(counted: DayCounts, moves: Iterable[Move]) -> bool:
    """Whether it may count verdicts that the judge gave after it had moved."""
    return any(
        move.is_silent and counted.bought_until > move.since and not _knows_end(counted, move)
        for move in moves
    )


def counts_other_judge(counted: DayCounts, moves: Iterable[Move]) -> bool:
    """Whether it counts replies that have since stopped counting."""
    return any(
        (period := move.other_period) and counted.bought_until > period[0]
        for move in moves
        if not _knows_end(counted, move)
    )


def outage(counted: DayCounts) -> Stopped | None:
    """A day of which half got no reply is not published at all."""
    waiting = counted.to_retry - counted.outcomes.get(Outcome.OTHER_MODEL, 0)
    sampled = sum(counted.outcomes.values())
    if not waiting or is_most(sampled - waiting, sampled):
        return None
    reasons = Counter(counted.outcomes) - Counter({Outcome.JUDGED: sampled})
    return Stopped(
        f"{waiting:,} of {sampled:,} rows of {counted.criterion!r} on {counted.day} got no reply "
        f"({reasons.most_common(1)[0][0]}), so the day is not published. Run again to resume."
    )


def lost_rows(
    current: Publication | None, day: date, rows: int, kept_share: float = 1
) -> Hold | None:
    """Logs expire, and what is left of a day is no sample of it. `kept_share` is of its ids."""
    had = most_rows(current)
    if rows < (1 - MOST_LOST) * had:
        return Hold(f"The logs have {rows:,} rows for {day}, which has had {had:,}. {_TO_REPLACE}")
    if had and kept_share < 1 - MOST_LOST:
        return Hold(f"The logs have lost {1 - kept_share:.0%} of the rows of {day}. {_TO_REPLACE}")
    return None


def lost_rows_around(
    current: Publication | None, day: date, rows_around: tuple[int, int]
) -> Hold | None:
    """Without them, a trace that crosses midnight is cut short, or its end is counted again."""
    had = current.basis.counted.rows_around if current else (0, 0)
    for side, now, earlier in zip(("before", "after"), rows_around, had, strict=True):
        if now < (1 - MOST_LOST) * earlier:
            return Hold(
                f"The logs have {now:,} of the {earlier:,} rows {side} {day} that its traces were "
                f"made with. {_TO_REPLACE}"
            )
    return None


def most_rows(current: Publication | None) -> int:
    return max(current.most_rows, current.basis.counted.counts[0].n_rows) if current else 0


def superseded(current: Publication, basis: Basis, as_of: datetime) -> Hold | None:
    """Older input never replaces newer. `as_of` is when this run read the logs and labels."""
    if current.as_of <= as_of:
        return None
    theirs, ours = current.basis.counted, basis.counted
    if theirs.version == ours.version:
        return Hold("Another run has published it from newer input.", needs_attention=False)
    if theirs.sources != ours.sources:
        return Hold("Another run has published it from newer logs, by another judge. Run again.")
    return None


def worse(current: Publication, basis: Basis) -> Hold | None:
    """Weaker figures replace stronger ones only if they are evidence against them."""
    old, new = current.basis.counted, basis.counted
    if _strength(basis) >= _strength(current.basis):
        return None
    status = _doubt(basis, new.counts[0]) or "no_data"
    if old.version != new.version:
        gained = new.counts[0].n_rows - old.counts[0].n_rows
        is_evidence = is_partial(gained, new.counts[0].n_rows) and status != "uncalibrated"
    else:
        is_read_anew = old.counter_version != new.counter_version and status == "incomplete"
        keeps_verdicts = new.counts[0].n_judged >= (1 - MOST_LOST) * old.counts[0].n_judged
        has_new_rows = old.sources != new.sources and keeps_verdicts
        is_evidence = has_new_rows or is_read_anew or status == "judge_moved"
    reason = f"Its new figures would be `{status}`, so the earlier ones stay. {_TO_REPLACE}"
    return None if is_evidence else Hold(reason)


def _strength(basis: Basis) -> int:
    """2 for sound figures, 1 for an estimate that lacks some rows, and 0 for the rest."""
    whole_day = basis.counted.counts[0]
    has_estimate = _doubt(basis, whole_day) == "incomplete" and not _is_mostly_unjudged(whole_day)
    return 2 if is_sound(basis) else int(has_estimate)


def _is_mostly_unjudged(counts: Counts) -> bool:
    return is_most(*_unjudged_of_all(counts))


def _unjudged_of_all(counts: Counts) -> tuple[float, float]:
    """As effective counts. A row that is not applicable has a verdict."""
    observed = counts.classes.observed if counts.classes else None
    judged, unjudged = (observed.size, observed.unjudged) if observed else counts.observed[1:]
    return unjudged, judged + unjudged


def _knows_end(counted: DayCounts, move: Move) -> bool:
    return move.ended_at is not None and counted.listed_at > move.ended_at
