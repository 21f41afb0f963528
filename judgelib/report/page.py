"""The report as one HTML page, made from the store alone. Every value in it is escaped."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from judgelib.config import Config
from judgelib.dates import as_day
from judgelib.errors import InputError
from judgelib.report import charts, detail
from judgelib.report.classes import read_classes
from judgelib.report.markup import html_templates
from judgelib.report.trend import Trend, read_trends
from judgelib.stats.counts import NO_LABELS, Confusion, tail_of
from judgelib.stats.error_rates import error_rates
from judgelib.stats.fit import IntervalOptions
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import load_calibration
from judgelib.store.drifts import latest_drift
from judgelib.version import VERSION

# The page states this itself. A server that sends a policy of its own must allow as much.
CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

_TEMPLATES = html_templates("judgelib.report")
_TEMPLATES.filters |= {
    "percent": lambda share: "n/a" if share is None else f"{share:.1%}",
    "grade": lambda mean: "n/a" if mean is None else f"{mean:.2f}",
    "points": lambda change: f"{round(100 * change, 1) + 0:+.1f}".replace("-", "\N{MINUS SIGN}"),
    "whole": lambda number: f"{number:,.0f}",
    "dollars": lambda usd: "under $0.01" if 0 < usd < 0.005 else f"${usd:,.2f}",
    "day": lambda day: f"{day.day} {day:%b %Y}",
}


def render_report(config: Config, first: date | None = None, last: date | None = None) -> str:
    """The page for these days, by default the newest 365. It reads no logs and calls nothing."""
    store, names = Bucket(config.store), list(config.criteria)
    trends = read_trends(store, first, last)
    trends.sort(key=lambda t: names.index(t.criterion) if t.criterion in names else len(names))
    return _TEMPLATES.get_template("report.html").render(
        sections=[_section(config, store, trend) for trend in trends],
        first=min(trend.days[0]["date"] for trend in trends),
        last=max(trend.latest["date"] for trend in trends),
        timezone=config.logs.timezone,
        written_at=datetime.now(UTC),
        code_version=VERSION,
        colours=charts.LABEL_COLOURS,
        policy=CONTENT_SECURITY_POLICY,
    )


def write_report(
    config: Config,
    path: str | Path,
    first: date | str | None = None,
    last: date | str | None = None,
) -> Path:
    """Write the page to a local file, and return its path."""
    if "://" in str(path):
        raise InputError(f"Cannot write {path}: give a local file, and upload that.")
    days = (as_day(day) if day else None for day in (first, last))
    path, page = Path(path), render_report(config, *days)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    return path


def _section(config: Config, store: Bucket, trend: Trend) -> dict[str, Any]:
    latest = trend.latest
    # A night without traffic should not blank the segments and the examples.
    shown = next((day for day in reversed(trend.days) if day["n_judged"]), latest)
    day = detail.read_day(store, shown)
    floor = config.alerts.floor if config.alerts else None
    has_rate, classes = bool(day.publication.basis.counted.passing), read_classes(store, trend, day)
    return {
        "trend": trend,
        "has_rate": has_rate,
        "classes": classes,
        "mean_chart": classes and classes.means and charts.mean_chart(trend, classes.means),
        "shares_chart": classes and charts.shares_chart(trend, classes.shares.values()),
        "n_failed": detail.failed_rows(day),
        "shown": shown,
        "floor": floor,
        "rate_chart": has_rate and charts.rate_chart(trend, floor),
        "unjudged_chart": charts.unjudged_chart(trend),
        "cost_chart": charts.cost_chart(trend),
        "drops": detail.explain_drops(store, trend, len(config.criteria)),
        "breakdowns": detail.rank_segments(day) if has_rate else [],
        "examples": detail.failing_examples(store, day),
        "outcomes": day.publication.basis.counted.outcomes,
        "calibration": _calibration(store, day),
        "drift": latest_drift(store, latest["judge_version"]),
    }


def _calibration(store: Bucket, day: detail.PublishedDay) -> dict[str, Any] | None:
    basis = day.publication.basis
    if basis.test is None:
        return None
    stored = load_calibration(store, basis.counted.criterion, basis.test.calibration_id)
    options = IntervalOptions(tail_of(basis.confidence), basis.seed)
    return {
        "id": basis.test.calibration_id,
        "measured_at": stored.measured_at if stored else None,
        "used": basis.test.used,
        "test": Confusion.total(basis.test.overall, basis.audit or NO_LABELS),
        "rates": error_rates(basis.test.readings[0].overall, options),
    }
