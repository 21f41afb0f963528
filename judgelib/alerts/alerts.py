"""What in a run's days needs a person: at most one alert of a kind for a day and criterion."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from judgelib import gate
from judgelib.alerts.day_drops import drops_of
from judgelib.alerts.history import History
from judgelib.alignment.criteria import ResolvedCriterion
from judgelib.config import Config
from judgelib.config.model import Alerts
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import Calibration
from judgelib.store.classes import ClassFigure, ClassFigures
from judgelib.store.drifts import latest_drift
from judgelib.store.metrics import read_publication
from judgelib.store.runs import Alert, DayResult

_Findings = Iterator[tuple[str, str]]  # kind and message


def find_alerts(
    config: Config, criteria: Sequence[ResolvedCriterion], days: Iterable[DayResult], main_day: date
) -> list[Alert]:
    """The alerts of the main day, and of every other day that this run has published.

    A shift in the mix that needs nobody is added to its day's note.
    """
    if (rules := config.alerts) is None:
        return []
    store, by_name = Bucket(config.store), {criterion.name: criterion for criterion in criteria}
    history, alerts = History(store), []
    for day in days:
        findings = (
            [("held", day.note or "")] if day.action == "held" and day.needs_attention else []
        )
        if day.date == main_day or day.action == "published":
            findings += of_figures(rules, day)
            findings += _of_change(store, history, day, len(criteria)) if rules.drop else []
        if day.date == main_day:
            own = by_name[day.criterion]
            findings += of_judge(store, rules, own.judge.version, own.calibration, main_day)
        alerts += [Alert(kind, day.date, day.criterion, message) for kind, message in findings]
    return alerts


def of_figures(rules: Alerts, day: DayResult) -> _Findings:
    if day.ci_low is not None and day.ci_high is not None:
        interval = f"The interval, {day.ci_low:.1%} to {day.ci_high:.1%},"
        if rules.floor is not None and day.ci_high < rules.floor:
            yield "floor", f"{interval} is under the floor of {rules.floor:.1%}."
        if rules.max_width is not None and day.ci_high - day.ci_low > rules.max_width:
            yield "width", f"{interval} is more than {100 * rules.max_width:.1f} points wide."
    elif day.classes and day.status == gate.NO_PASSING and rules.max_width is not None:
        yield from _of_shares(day.classes, rules.max_width)
    if day.n_sampled and (share := day.n_unjudged / day.n_sampled) > rules.max_unjudged:
        reasons = ", ".join(f"{n:,} {why}" for why, n in day.outcomes.items() if why != "judged")
        yield "unjudged", f"{share:.1%} of the sampled rows have no verdict ({reasons})."


def _of_shares(classes: ClassFigures, max_width: float) -> _Findings:
    label, widest = max(classes.shares.items(), key=lambda pair: _width(pair[1]))
    if _width(widest) > max_width:
        interval = f"The interval for {label!r}, {widest.ci_low:.1%} to {widest.ci_high:.1%},"
        yield "width", f"{interval} is more than {100 * max_width:.1f} points wide."


def _width(figure: ClassFigure) -> float:
    return (figure.ci_high or 0) - (figure.ci_low or 0)


def _of_change(store: Bucket, history: History, day: DayResult, criteria: int) -> _Findings:
    publication = read_publication(store, day.date, day.criterion)
    if publication is None:
        return
    drops = drops_of(store, history, publication, criteria)
    yield from drops.messages.items()
    if drops.note:
        day.note = f"{day.note} {drops.note}" if day.note else drops.note


def of_judge(
    store: Bucket, rules: Alerts, version: str, calibration: Calibration | None, day: date
) -> _Findings:
    newest = calibration.last_day if calibration else day
    if (age := (day - newest).days) > rules.max_calibration_days:
        fix = "Draw fresh ones with `judgelib labels sample`."
        yield "calibration", f"The newest labels are {age} days old. {fix}"
    check = latest_drift(store, version) if rules.drift else None
    if check and check.has_moved:
        fix = "Run `judgelib calibrate`, and backfill."
        yield "drift", f"The judge has moved. {check.finding} {fix}"
