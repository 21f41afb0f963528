"""A published day's figures and alerts, as its page lays them out."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import groupby, islice
from typing import NamedTuple

from judgelib.config import Config
from judgelib.questions.column_values import ColumnValue
from judgelib.report.alerts import split_alerts
from judgelib.report.day_rows import count_failures, segment_name, segment_values
from judgelib.report.drops import DropTests
from judgelib.report.published import PublishedFiles, Row
from judgelib.report.trend import NothingPublished, Trend, read_trends
from judgelib.store import metrics
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY, Part
from judgelib.store.formats import read_table
from judgelib.store.runs import Alert

MOST_SEGMENTS = 50  # of a breakdown
_NEAR_DAYS = 31  # of the other criteria's, that are looked through for one of this one's


class Segment(NamedTuple):
    """One line of a breakdown, or the whole day."""

    name: str
    values: list[ColumnValue]
    row: Row  # of the metrics
    figure: Row  # its pass rate or, with no `passing`, its mean: `estimate` and the rest
    failures: int  # among the judged rows


class Breakdown(NamedTuple):
    """The lowest segments of one dimension."""

    name: str
    segments: list[Segment]
    more: int


@dataclass(frozen=True)
class DayFigures:
    """One criterion's."""

    whole: Segment
    classes: list[Row]  # each label's share, the mean, and the share that is not applicable
    breakdowns: list[Breakdown]
    is_mean: bool
    has_other_passing: bool  # than the config, which causes and failures go by


def day_figures(config: Config, name: str, day: date) -> DayFigures | None:
    """None if the day is not published."""
    store, criterion = Bucket(config.store), config.criteria[name]
    try:
        rows = read_table(store, metrics.metrics_path(day, name)).to_pylist()
    except FileNotFoundError:
        return None
    classes = defaultdict[Part, list[Row]](list)
    with suppress(FileNotFoundError):
        for own in read_table(store, metrics.current_classes_path(day, name)).to_pylist():
            classes[_part(own)].append(own)
    has_rate = rows[0]["n_passed"] is not None

    def figure(row: Row) -> Row:
        means = (own for own in classes[_part(row)] if own["measure"] == "mean" and not has_rate)
        return next(means, row | {"raw": row["raw_rate"]})

    def segment(row: Row) -> Segment:
        values = segment_values(config, *_part(row))
        failures = count_failures(criterion, row, classes[_part(row)])
        return Segment(segment_name(config, *_part(row)), values, row, figure(row), failures)

    breakdowns = []
    for dimension, own in groupby(rows[1:], lambda row: row["dimension"]):
        lowest = sorted(own, key=lambda row: _lowest_first(figure(row)))
        shown = list(map(segment, lowest[:MOST_SEGMENTS]))
        breakdowns.append(Breakdown(dimension, shown, len(lowest) - len(shown)))
    whole = segment(rows[0])._replace(values=[])
    publication = metrics.require_publication(store, day, name, rows[0]["publication_id"])
    counted = publication.basis.counted
    then, now = ((set(own.passing), set(own.not_applicable)) for own in (counted, criterion))
    return DayFigures(whole, classes[WHOLE_DAY], breakdowns, "measure" in whole.figure, then != now)


def day_alerts(config: Config, published: PublishedFiles, name: str, day: date) -> list[Alert]:
    """Those that hold, as the report has them. A day that was held may have no figures."""
    first = max((own for own in published.files.values() if own <= day), default=day)
    trends = list[Trend]()
    with suppress(NothingPublished):
        trends = read_trends(published, first, None)
    trend = next((own for own in trends if own.criterion == name), Trend(name, [], {}, None))
    return split_alerts(config, published, trend, DropTests(published, trend, config), day, day)[0]


def days_beside(store: Bucket, name: str, day: date) -> list[date | None]:
    """The criterion's published day before this one, and the one after."""
    days = metrics.published_days(store)
    sides = (own for own in days if own < day), (own for own in reversed(days) if own > day)
    return [
        next(
            (d for d in islice(own, _NEAR_DAYS) if store.stat(metrics.metrics_path(d, name))), None
        )
        for own in sides
    ]


def _part(row: Row) -> Part:
    return row["dimension"], row["segment"]


def _lowest_first(figure: Row) -> tuple[bool, float]:
    """By the upper limit, so that a segment of three rows does not lead."""
    value = figure["raw"] if figure["ci_high"] is None else figure["ci_high"]
    return value is None, value or 0
