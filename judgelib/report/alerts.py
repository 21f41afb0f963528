"""A criterion's alerts over the days of a report: those that hold, and those that no longer do."""

from dataclasses import fields
from datetime import date

from judgelib.alerts.review import AlertReview
from judgelib.config import Config
from judgelib.report.drops import DropTests
from judgelib.report.published import PublishedFiles, Row
from judgelib.report.trend import Trend
from judgelib.store.classes import ClassFigure, ClassFigures
from judgelib.store.runs import Alert, DayResult


def split_alerts(
    config: Config,
    published: PublishedFiles,
    trend: Trend,
    tests: DropTests,
    first: date,
    last: date,
) -> tuple[list[Alert], list[Alert]]:
    """The days may be more than the trend's, since a held day may have no figures."""
    rows = {row["date"]: row for row in trend.days}

    def result_of(day: date) -> DayResult:
        row = rows[day]
        [own] = published.classes([row]) if row["n_passed"] is None else [[]]
        shares = {r["label"]: _filled(ClassFigure, r) for r in own if r["measure"] == "share"}
        result = _filled(DayResult, row | {"action": "published"})
        result.classes = ClassFigures(shares) if shares else None
        if result.n_unjudged:
            result.outcomes = published.cache.get(
                ("outcomes", trend.criterion, day),
                row["publication_id"],
                lambda: published.publication(row).basis.counted.outcomes,
            )
        return result

    store, runs = published.store, published.runs
    rules = config.alerts if trend.criterion in config.criteria else None
    review = AlertReview(
        store, rules, trend.criterion, runs, rows, result_of, lambda d: tests.of(d).drops
    )
    return review.split(first, last)


def _filled[T: (ClassFigure, DayResult)](kind: type[T], row: Row) -> T:
    return kind(**{field.name: row[field.name] for field in fields(kind) if field.name in row})
