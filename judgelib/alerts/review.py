"""Which of the alerts that runs have raised are true of what is published now.

A run record says what was so on its night. Since then a day, the days before it, its labels, its
judge or a threshold may have changed, so each alert is put to its test again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from judgelib.alerts.alerts import of_figures, of_judge
from judgelib.alerts.day_drops import Drops
from judgelib.config.model import Alerts
from judgelib.store.bucket import Bucket
from judgelib.store.calibrations import load_calibration
from judgelib.store.misfits import read_corrected
from judgelib.store.runs import Alert, DayResult, RunRecord

# Each night's replaces the last, and stands even if that night published nothing.
_OF_THE_JUDGE = "calibration", "drift"


@dataclass(frozen=True)
class AlertReview:
    """One criterion's alerts, against its published days."""

    store: Bucket
    rules: Alerts | None
    criterion: str
    runs: Sequence[RunRecord]  # oldest first
    rows: Mapping[date, Mapping[str, Any]]  # each day's overall figures
    result_of: Callable[[date], DayResult]
    drops_on: Callable[[date], Drops]

    def split(self, first: date, last: date) -> tuple[list[Alert], list[Alert]]:
        """Those that hold, in the words of today's figures, and the rest. The newest come first."""
        raised = {
            (alert.date, alert.kind): (alert, run)
            for run in self.runs
            for alert in run.alerts
            if alert.criterion == self.criterion and first <= alert.date <= last
        }
        current, superseded = list[Alert](), list[Alert]()
        newest: dict[str, date] = {}
        for (day, kind), (alert, run) in sorted(raised.items(), reverse=True):
            is_repeat = kind in _OF_THE_JUDGE and newest.setdefault(kind, day) != day
            if self.rules and not is_repeat and (message := self._now(self.rules, alert, run)):
                current.append(Alert(kind, day, self.criterion, message))
            else:
                superseded.append(alert)
        return current, superseded

    def _now(self, rules: Alerts, alert: Alert, run: RunRecord) -> str | None:
        if alert.kind == "held":
            return alert.message if self._is_held(alert.date) else None
        if alert.kind in _OF_THE_JUDGE:
            return self._of_newest_judge(rules, alert)
        if alert.date not in self.rows:
            return None
        match alert.kind:
            case "drop" | "mix":
                return self.drops_on(alert.date).messages.get(alert.kind) if rules.drop else None
            case "misfit":
                return self._misfit(alert, run)
        return dict(of_figures(rules, self.result_of(alert.date))).get(alert.kind)

    def _is_held(self, day: date) -> bool:
        """Whether no run has got the day through since."""
        for run in reversed(self.runs):
            for result in run.days:
                if (result.date, result.criterion) == (day, self.criterion):
                    if result.action in ("published", "unchanged"):
                        return False
                    if result.action == "held" and result.needs_attention:
                        return True
        return False

    def _of_newest_judge(self, rules: Alerts, alert: Alert) -> str | None:
        if not self.rows:
            return None
        row = self.rows[max(self.rows)]
        if (version := row["judge_version"]) != self.rows.get(alert.date, row)["judge_version"]:
            return None
        name = row["calibration_id"]
        calibration = load_calibration(self.store, self.criterion, name) if name else None
        return dict(of_judge(self.store, rules, version, calibration, alert.date)).get(alert.kind)

    def _misfit(self, alert: Alert, run: RunRecord) -> str | None:
        """A misfit that comes or goes has its days published again."""
        row = self.rows[alert.date]
        if row["computed_at"] <= run.started_at + timedelta(seconds=run.seconds):
            return alert.message
        standing = read_corrected(self.store, self.criterion, row["judge_version"]).standing
        return " ".join(map(str, standing))
