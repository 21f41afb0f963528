"""The parts of a report that take seconds. A file holds them, and the site's page fetches them."""

from dataclasses import asdict
from datetime import date
from urllib.parse import urlencode

from markupsafe import Markup

from judgelib.alerts.explaining import Explainer
from judgelib.config import Config
from judgelib.dates import Period, Unit
from judgelib.errors import InputError, Interrupted, Stopped
from judgelib.questions.rate import Rate, rate
from judgelib.report.charts import periods_chart
from judgelib.report.leads import Leads
from judgelib.report.markup import render
from judgelib.report.published import Row


def period_rate(config: Config, leads: Leads, period: Period) -> Markup:
    """Its days counted together, and corrected once, as `rate` gives it."""
    try:
        [found] = rate(config, period.first, period.last, criterion=leads.criterion)
    except InputError as error:
        return render("unanswered", what="The period has no figure of its own.", error=error)
    return render("period", what=_measure(config, leads), row=_figures(config, found))


def rates_per(config: Config, leads: Leads, period: Period, unit: Unit) -> Markup:
    try:
        found = rate(config, period.first, period.last, per=unit, criterion=leads.criterion)
    except InputError as error:
        return render("unanswered", what=f"There are no figures by {unit}.", error=error)
    what, rows = _measure(config, leads), [_figures(config, own) for own in found]
    chart = what != "share" and periods_chart(rows, unit, what, _link)
    labels = config.criteria[leads.criterion].labels
    return render(
        "periods", what=what, rows=rows, unit=unit, chart=chart, link=_link, labels=labels
    )


def explanation(config: Config, leads: Leads, day: date) -> Markup:
    """A drop's causes and themes."""
    try:
        found = Explainer(config, leads.criterion, day).causes_and_themes()
    except Interrupted:
        raise
    except (InputError, Stopped) as error:
        return render("unanswered", what="Its causes could not be sought.", error=error)
    is_mean = _measure(config, leads) == "mean"
    return render("explanation", found=found, leads=leads, day=day, is_mean=is_mean)


def _measure(config: Config, leads: Leads) -> str:
    criterion = config.criterion(leads.criterion)
    return "pass rate" if criterion.passing else "mean" if criterion.scale else "share"


def _figures(config: Config, found: Rate) -> Row:
    """With no `passing`, a scale's mean stands where the rate would."""
    row = asdict(found) | {"raw": found.raw_rate}
    mean = found.classes and not config.criteria[found.criterion].passing and found.classes.mean
    return row | asdict(mean) if mean else row


def _link(row: Row) -> str:
    return f"/report?{urlencode({end: row[end] for end in ('first', 'last')})}"
