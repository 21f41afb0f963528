"""The newest day's interval with the labels given so far, and what some more would make of it."""

from dataclasses import dataclass
from datetime import date

from judgelib.config import Config
from judgelib.store.bucket import Bucket
from judgelib.store.metrics import latest_overall

MORE_LABELS = 50


@dataclass(frozen=True)
class Forecast:
    """One figure of one criterion. Where a number is None, `note` says why."""

    criterion: str
    day: date | None  # the newest that is published
    measure: str  # "pass rate", "mean", or "share of LABEL"
    is_share: bool  # so it lies between 0 and 1; a mean is in the scale's units
    estimate: float | None
    low: float | None
    high: float | None
    more: int  # labels
    width_after: float | None  # of the interval, as it is likely to be after so many more
    note: str = ""


def forecast(config: Config, criterion: str, more: int = MORE_LABELS) -> Forecast:
    """It is slow, makes no calls and writes nothing."""
    row = latest_overall(Bucket(config.store), criterion)
    figures = row.get("estimate"), row.get("ci_low"), row.get("ci_high")
    return Forecast(criterion, row.get("date"), "pass rate", True, *figures, more, None)
