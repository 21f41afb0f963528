"""The parts of a report that take seconds. A file holds them, and the site's page fetches them."""

from dataclasses import asdict
from datetime import date
from urllib.parse import urlencode

from markupsafe import Markup

from judgelib.alerts.explaining import explain_drop
from judgelib.dates import Period, Unit
from judgelib.errors import InputError, Interrupted, Stopped
from judgelib.questions.query import Query
from judgelib.questions.rate import Rate, rate
from judgelib.questions.slices import Slicing
from judgelib.questions.themes import Themes, themes_on
from judgelib.report.charts import periods_chart
from judgelib.report.day_rows import measure_of
from judgelib.report.links import FailureLinks
from judgelib.report.markup import render
from judgelib.report.published import Row
from judgelib.report.safe_themes import safe_themes


def period_rate(links: FailureLinks, period: Period) -> Markup:
    """Its days counted together, and corrected once, as `rate` gives it."""
    try:
        [found] = rate(links.config, period.first, period.last, criterion=links.criterion)
    except InputError as error:
        return render("unanswered", what="The period has no figure of its own.", error=error)
    return render("period", what=_measure(links), row=_figures(links, found))


def rates_per(links: FailureLinks, period: Period, unit: Unit) -> Markup:
    try:
        found = rate(links.config, period.first, period.last, per=unit, criterion=links.criterion)
    except InputError as error:
        return render("unanswered", what=f"There are no figures by {unit}.", error=error)
    what, rows = _measure(links), [_figures(links, own) for own in found]
    chart = what != "share" and periods_chart(rows, unit, what, _link)
    labels = links.config.criteria[links.criterion].labels
    return render(
        "periods", what=what, rows=rows, unit=unit, chart=chart, link=_link, labels=labels
    )


def explanation(links: FailureLinks, day: date, themes: Themes | None = None) -> Markup:
    """A drop's causes and themes. Themes come from the verdicts, so `forget` reaches them."""
    config, name = links.config, links.criterion
    try:
        found = explain_drop(config, name, day)
        themes = themes or themes_on(Query(config, name, Slicing()), day)
    except Interrupted:
        raise
    except (InputError, Stopped) as error:
        return render("unanswered", what="Its causes could not be sought.", error=error)
    grown, what = safe_themes(themes, config.criteria[name]), _measure(links)
    return render("explanation", found=found, themes=grown, links=links, day=day, what=what)


def _measure(links: FailureLinks) -> str:
    return measure_of(links.config.criterion(links.criterion))


def _figures(links: FailureLinks, found: Rate) -> Row:
    row = asdict(found) | {"raw": found.raw_rate}
    mean = _measure(links) == "mean" and found.classes and found.classes.mean
    return row | asdict(mean) if mean else row


def _link(row: Row) -> str:
    return f"/report?{urlencode({end: row[end] for end in ('first', 'last')})}"
