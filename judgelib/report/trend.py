"""The days that a report covers: each one's overall figures, cost and alerts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.store.bucket import Bucket, Entry
from judgelib.store.metrics import metrics_files, read_overall
from judgelib.store.runs import Alert, RunRecord, read_runs
from judgelib.threads import map_ahead

USUAL_DAYS = 365
Row = dict[str, Any]  # of a metrics file


@dataclass(frozen=True)
class Trend:
    """One criterion over the days of a report."""

    criterion: str
    days: list[Row]  # overall rows, oldest first
    alerts: list[Alert]  # newest first
    calls: dict[date, float]
    usd: dict[date, float] | None  # None if any of the calls had no known price

    @property
    def latest(self) -> Row:
        return self.days[-1]

    @property
    def judge_changes(self) -> list[Row]:
        """The first day of each judge after the first."""
        return [
            day
            for before, day in pairwise(self.days)
            if day["judge_version"] != before["judge_version"]
        ]

    def total(self, column: str) -> int:
        return sum(day[column] for day in self.days)


def read_trends(store: Bucket, first: date | None, last: date | None) -> list[Trend]:
    """One for each criterion that is published in the range, by default the newest year."""
    days: dict[str, list[Row]] = defaultdict(list)
    for row in map_ahead(lambda file: read_overall(store, file), _files(store, first, last), 4):
        days[row["criterion"]].append(row)
    runs = read_runs(store)
    return [_trend(name, rows, runs) for name, rows in days.items()]


def _files(store: Bucket, first: date | None, last: date | None) -> list[Entry]:
    if first and last:
        Period(first, last)
    days = metrics_files(store)
    wanted = [f for f, day in days.items() if (first or date.min) <= day <= (last or date.max)]
    if not wanted:
        raise InputError(
            f"Nothing is published on those days, only from {min(days.values())} to "
            f"{max(days.values())}. Change --from and --to."
            if days
            else f"Nothing is published in {store.root} yet. Run `judgelib run CONFIG` first."
        )
    first = first or days[wanted[-1]] - timedelta(USUAL_DAYS - 1)
    return [file for file in wanted if days[file] >= first]


def _trend(criterion: str, days: list[Row], runs: Sequence[RunRecord]) -> Trend:
    versions = {day["date"]: day["judge_version"] for day in days}
    calls: dict[date, float] = defaultdict(float)
    usd: dict[date, float] = defaultdict(float)
    alerts: dict[tuple[date, str], Alert] = {}
    is_priced = True
    for run in runs:
        alerts |= {
            (alert.date, alert.kind): alert
            for alert in run.alerts
            if alert.criterion == criterion and alert.date in versions
        }
        # Spending is known only by endpoint, so its days share it by their sampled rows.
        for spend in (spend for spend in run.spends() if spend.calls):
            judged = [
                d for d in run.days if d.criterion in spend.criteria and d.action != "unchanged"
            ]
            rows = sum(day.n_sampled for day in judged)
            for day in judged:
                if day.criterion == criterion and day.date in versions and day.n_sampled:
                    calls[day.date] += spend.calls * day.n_sampled / rows
                    usd[day.date] += (spend.usd or 0) * day.n_sampled / rows
                    is_priced &= spend.usd is not None
    newest_first = [alerts[key] for key in sorted(alerts, reverse=True)]
    return Trend(criterion, days, newest_first, dict(calls), dict(usd) if is_priced else None)
