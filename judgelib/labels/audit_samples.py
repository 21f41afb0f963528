"""The audit samples that release 0.1.0 stored, each read as a draw of one day."""

from statistics import fmean

from judgelib.labels.records import FORGOTTEN, AuditSample, Draw, DrawnRow
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import every_day_counts


def as_draw(store: Bucket, sample: AuditSample) -> Draw:
    """They hold verdicts in place of weights, so those come from the counts of their day."""
    counted = every_day_counts(store, sample.criterion, sample.version, sample.day)
    days = [found.counts[0] for found in counted if set(found.passing) == set(sample.passing)]
    # Oldest first, so that counting the day again changes no weight.
    day = min(reversed(days), key=lambda day: abs(day.n_judged - sample.judged), default=None)
    drawn = fmean(sample.judge_passed or [0])
    traffic = day.passed / day.judged if day and day.judged else drawn
    rows = [
        DrawnRow(
            item,
            traffic / drawn if passed else (1 - traffic) / (1 - drawn),
            same_as=None if item.id else FORGOTTEN,
        )
        for item, passed in zip(sample.items, sample.judge_passed, strict=True)
    ]
    return Draw(
        id=sample.id,
        criterion=sample.criterion,
        purpose="test",
        first=sample.day,
        last=sample.day,
        version=sample.version,
        size=sample.size,
        rows=rows,
        day_rows={sample.day: day.n_rows} if day else {},
    )
