"""Keeping the weeks and months of some days up to date, for the warehouse."""

import logging
from collections.abc import Iterable
from datetime import UTC, date, datetime

from judgelib.dates import Period, Unit
from judgelib.errors import InputError
from judgelib.metrics.classes import class_figures
from judgelib.metrics.estimate import Row, compute_rows
from judgelib.questions.query import Query
from judgelib.questions.unanswered import Unanswered
from judgelib.store.bucket import Bucket
from judgelib.store.day_counts import WHOLE_DAY
from judgelib.store.formats import digest
from judgelib.store.leases import lease
from judgelib.store.metrics import ESTIMATOR_VERSION, current_ids
from judgelib.store.periods import is_made_from, period_path, write_period

log = logging.getLogger(__name__)

_WHOLE: Row = dict(zip(("dimension", "segment"), WHOLE_DAY, strict=True))
_KEPT: tuple[Unit, ...] = "week", "month"


def keep_periods(query: Query, days: Iterable[date]) -> None:
    """Write those whose days have been published anew since they were last written."""
    store, name = Bucket(query.config.store), query.name
    periods = {(unit, Period.around(day, unit)) for day in days for unit in _KEPT}
    paths = {period_path(unit, period.first, name): (unit, period) for unit, period in periods}
    if not paths:
        return
    # The days are read under the lease, so that the last run to write has seen the newest.
    with lease(store, paths):
        ids = current_ids(store, name, {day for _, period in periods for day in period})
        for path, (unit, period) in sorted(paths.items()):
            own = [ids[day] for day in period if day in ids]
            if not own or is_made_from(store, path, inputs := digest([own, ESTIMATOR_VERSION])):
                continue
            try:
                rows = _rows(query, period)
            except Unanswered as error:
                rows = [_WHOLE | {"status": error.status}]
            except InputError as error:  # about another day, which must not fail tonight's run
                log.warning("The %s of %s has no figures. %s", unit, period.first, error)
                rows, inputs = [_WHOLE | {"status": "incomplete"}], ""
            shared = {
                "period": unit,
                "first_day": period.first,
                "last_day": period.last,
                "n_days": len(own),
                "criterion": name,
                "computed_at": datetime.now(UTC),
            }
            write_period(store, path, [shared | row for row in rows], inputs)


def _rows(query: Query, period: Period) -> list[Row]:
    basis = query.basis(period)
    shared = {
        "judge_version": basis.counted.version,
        "calibration_id": basis.test and basis.test.calibration_id,
        "confidence": basis.confidence,
    }
    means = {
        part: {
            "mean": m.estimate,
            "mean_low": m.ci_low,
            "mean_high": m.ci_high,
            "mean_status": m.status,
        }
        for part, figures in class_figures(basis).items()
        if (m := figures.mean)
    }
    return [
        shared | row | means.get((row["dimension"], row["segment"]), {})
        for row in compute_rows(basis)
    ]
