"""The days that a report covers: each one's overall figures and cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from judgelib.dates import Period
from judgelib.errors import InputError
from judgelib.report.published import PublishedFiles, Row
from judgelib.store.bucket import Entry
from judgelib.store.formats import DamagedFile
from judgelib.store.runs import RunRecord

USUAL_DAYS = 365


class NothingPublished(InputError):
    """There is no day to report on."""


@dataclass(frozen=True)
class Trend:
    """One criterion over the days of a report."""

    criterion: str
    days: list[Row]  # overall rows, oldest first
    calls: dict[date, float]
    usd: dict[date, float] | None  # None if any of the calls had no known price

    @property
    def latest(self) -> Row:
        return self.days[-1]

    @property
    def span(self) -> Period:
        return Period(self.days[0]["date"], self.latest["date"])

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


def read_trends(published: PublishedFiles, first: date | None, last: date | None) -> list[Trend]:
    """One for each criterion that is published in the range, by default the newest year."""
    days: dict[str, list[Row]] = defaultdict(list)
    for row in published.overall(_files(published, first, last)):
        days[row["criterion"]].append(row)
    if not days:
        raise DamagedFile(
            "The figures of those days are damaged. `judgelib backfill` repairs them."
        )
    return [_trend(name, rows, published.runs) for name, rows in days.items()]


def _files(published: PublishedFiles, first: date | None, last: date | None) -> list[Entry]:
    if first and last:
        Period(first, last)
    days = published.files
    wanted = [f for f, day in days.items() if (first or date.min) <= day <= (last or date.max)]
    if not wanted:
        raise NothingPublished(
            f"Nothing is published on those days, only from {min(days.values())} to "
            f"{max(days.values())}. Change --from and --to."
            if days
            else f"Nothing is published in {published.store.root} yet. Run `judgelib run CONFIG` "
            "first."
        )
    first = first or days[wanted[-1]] - timedelta(USUAL_DAYS - 1)
    return [file for file in wanted if days[file] >= first]


def _trend(criterion: str, days: list[Row], runs: Sequence[RunRecord]) -> Trend:
    dates = {day["date"] for day in days}
    calls: dict[date, float] = defaultdict(float)
    usd: dict[date, float] = defaultdict(float)
    is_priced = True
    for run in runs:
        # Spending is known only by endpoint, so its days share it by their sampled rows.
        for spend in (spend for spend in run.spends() if spend.calls):
            judged = [
                d for d in run.days if d.criterion in spend.criteria and d.action != "unchanged"
            ]
            rows = sum(day.n_sampled for day in judged)
            for day in judged:
                if day.criterion == criterion and day.date in dates and day.n_sampled:
                    calls[day.date] += spend.calls * day.n_sampled / rows
                    usd[day.date] += (spend.usd or 0) * day.n_sampled / rows
                    is_priced &= spend.usd is not None
    return Trend(criterion, days, dict(calls), dict(usd) if is_priced else None)
