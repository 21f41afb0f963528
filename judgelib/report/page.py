"""The report, as a file or as the body of the site's page. Every value in it is escaped."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from judgelib.config import Config
from judgelib.dates import Period, Unit, as_day
from judgelib.errors import InputError
from judgelib.report import deferred_sections, detail
from judgelib.report.alerts import split_alerts
from judgelib.report.charts import Charts
from judgelib.report.classes import read_classes
from judgelib.report.day_rows import count_failures
from judgelib.report.drops import DropTests
from judgelib.report.links import FailureLinks, command_line
from judgelib.report.markup import render
from judgelib.report.published import PublishedFiles
from judgelib.report.trend import Trend, read_trends
from judgelib.store.bucket import Bucket
from judgelib.store.drifts import latest_drift
from judgelib.store.forgotten import forgotten_ids
from judgelib.version import VERSION

_STYLES = "theme", "file", "chart", "report"


@dataclass(frozen=True)
class Body:
    """All that the file and the site's page have in common."""

    title: str
    period: Period  # from the first day shown to the last
    html: Markup


def report_body(
    config: Config,
    published: PublishedFiles,
    first: date | None,
    last: date | None,
    *,
    per: Unit = "day",
    is_file: bool = False,
) -> Body:
    """For these days, by default the newest 365."""
    trends, names = read_trends(published, first, last), list(config.criteria)
    trends.sort(key=lambda t: names.index(t.criterion) if t.criterion in names else len(names))
    period = Period(min(t.span.first for t in trends), max(t.span.last for t in trends))
    asked = first or period.first, last or date.max
    sections = [
        _section(config, published, t, FailureLinks(config, t.criterion, is_file), asked)
        for t in trends
    ]
    html = render(
        "report",
        sections=sections,
        per=per,
        damaged=sorted(published.damaged),
        command=partial(command_line, config),
        has_forgotten=bool(forgotten_ids(published.store)),
        period_rate=deferred_sections.period_rate,
        explanation=deferred_sections.explanation,
    )
    has_rates = all(section["has_rate"] for section in sections)
    return Body("Pass rates" if has_rates else "Corrected figures", period, html)


def render_report(config: Config, first: date | None = None, last: date | None = None) -> str:
    """One page that needs nothing else, and holds no trace text. It calls nothing."""
    published, static = PublishedFiles(Bucket(config.store)), files("judgelib.report") / "static"
    page = render(
        "file",
        body=report_body(config, published, first, last, is_file=True),
        styles=Markup("".join((static / f"{name}.css").read_text("utf-8") for name in _STYLES)),
        timezone=config.logs.timezone,
        written_at=datetime.now(UTC),
        code_version=VERSION,
    )
    return str(page)


def write_report(
    config: Config,
    path: str | Path,
    first: date | str | None = None,
    last: date | str | None = None,
) -> Path:
    """Write the page to a local file, and return its path."""
    if "://" in str(path):
        raise InputError(f"Cannot write {path}: give a local file, and upload that.")
    first, last = (as_day(day) if day else None for day in (first, last))
    path, page = Path(path), render_report(config, first, last)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    return path


def _section(
    config: Config,
    published: PublishedFiles,
    trend: Trend,
    links: FailureLinks,
    asked: tuple[date, date],
) -> dict[str, Any]:
    # A night without traffic should not blank the segments.
    shown = next((day for day in reversed(trend.days) if day["n_judged"]), trend.latest)
    day, tests = published.day(shown), DropTests(published, trend, config)
    counted, classes = day.publication.basis.counted, read_classes(published, trend, day)
    alerts, superseded = split_alerts(config, published, trend, tests, *asked)
    fell = {alert.date for alert in alerts if alert.kind in ("drop", "mix")}
    criterion, today = config.criteria.get(trend.criterion), classes.today if classes else []
    newest_judge = [trend.days[0], *trend.judge_changes][-1]["date"]
    return {
        "trend": trend,
        "links": links,
        "tests": tests,
        "charts": Charts(trend, {alert.date for alert in alerts}, links),
        "period": Period(newest_judge, trend.span.last),
        "has_rate": bool(counted.passing),
        "classes": classes,
        "shown": shown,
        "floor": config.alerts.floor if config.alerts else None,
        "alerts": alerts,
        "superseded": superseded,
        "drops": tests.drops(fell, classes.means if classes else []),
        "breakdowns": detail.rank_segments(day) if counted.passing else [],
        "n_failed": criterion and count_failures(criterion, shown, today),
        "outcomes": counted.outcomes,
        "calibration": detail.calibration_of(published.store, day),
        "drift": latest_drift(published.store, trend.latest["judge_version"]),
    }
