"""The earlier days that a day is compared with."""

from datetime import date, timedelta

from judgelib import gate
from judgelib.dates import Period
from judgelib.questions.query import Query
from judgelib.questions.unanswered import Unanswered
from judgelib.stats.class_evidence import ClassEvidence
from judgelib.stats.counts import NO_LABELS
from judgelib.stats.drop import WEEK
from judgelib.store.accuracy import Accuracy, LabelsUsed, Reading
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import DayCounts
from judgelib.store.drifts import read_moves

# With no calibration raw rates are compared, so its lack is nothing against a day.
_ANY_JUDGE = Accuracy("", [], NO_LABELS, [], [], LabelsUsed(), [Reading(ClassEvidence(), [])])


class NoBaseline(Unanswered):
    """No day of the week before can be compared with a day."""

    status = "no_baseline"


def baseline_of(query: Query, day: date) -> list[DayCounts]:
    """The days behind `change_week` and the drop alert, oldest first. Refuses a day with none."""
    [counted] = query.days(Period(day, day))
    *earlier, today = query.published(Period(day, day).with_days_before(WEEK))
    moves = read_moves(Bucket(query.config.store), counted.version)
    test = today.test or _ANY_JUDGE
    if days := [b.counted for b in earlier if gate.is_baseline(b, counted, test, moves)]:
        return days
    if not earlier:
        cause = "none of them is published"
    elif all(basis.counted.version != counted.version for basis in earlier):
        cause = f"they were judged by {earlier[-1].counted.version}, and it by {counted.version}"
    elif all(basis.counted.settings != counted.settings for basis in earlier):
        cause = "they were counted under other settings of `logs`"
    else:
        cause = "they are incomplete, or their judge has changed"
    raise NoBaseline(
        f"{query.name!r} on {day} cannot be compared with the {WEEK} days before: {cause}. Run "
        f"`judgelib backfill CONFIG --from {day - timedelta(WEEK)} --to {day}`."
    )
