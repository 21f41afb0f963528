"""A whole night on one budget: the drift check, and then the run."""

import logging
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from judgelib.alerts.drift import Drift, check_in_session, log_findings
from judgelib.alignment.criteria import resolve_criteria
from judgelib.alignment.judging import local_session
from judgelib.config import Config
from judgelib.config.model import Budget
from judgelib.dates import as_day
from judgelib.engine.limits.budget import Spend
from judgelib.errors import NEEDS_ATTENTION, InputError, Interrupted, Stopped
from judgelib.labels.store import LabelStore
from judgelib.runs.run import Options, run
from judgelib.store.bucket import Bucket
from judgelib.store.drifts import save_drift
from judgelib.store.leases import in_use
from judgelib.store.runs import RunRecord, save_run
from judgelib.store.spend import shared_budget_id

log = logging.getLogger(__name__)

_CHECK_COVERS = timedelta(minutes=2)  # a run that is over so soon is as good as part of the check


def nightly(
    config: Config,
    day: date | str | None = None,
    options: Options | None = None,
    *,
    catch_up: int = 3,
    allow_empty: bool = False,
) -> RunRecord:
    """Like `run`, after a drift check whose failure is only a warning.

    `alerts.drift: false` skips the check. The record counts the run's own calls.
    """
    day = as_day(day) if day else None
    options, store = options or Options(), Bucket(config.store)
    drift, budget = Drift([], Spend()), config.budget
    if config.alerts is None or config.alerts.drift:
        with in_use(store):
            labels = LabelStore(store, config)  # A missing calibration stops it before any call.
            resolve_criteria(config, labels, uncalibrated=options.uncalibrated, keep_replies=True)
            drift, budget = _try_drift(config)
    left = config.model_copy(update={"budget": budget})
    record = run(left, day, options, catch_up=catch_up, allow_empty=allow_empty)
    for check in drift.criteria:
        if not check.has_moved:
            until = min(datetime.now(UTC), (check.covers_until or check.checked_at) + _CHECK_COVERS)
            save_drift(store, replace(check, covers_until=until))
    if drift.has_moved and not record.exit_code:  # alerts are off, and `drift` alone would exit 4
        record.exit_code = NEEDS_ATTENTION
        save_run(store, record)
    return record


def _try_drift(config: Config) -> tuple[Drift, Budget]:
    """On at most half of the budget, so that it cannot starve the run. Gives what is left too."""
    calls, usd = config.budget.max_calls, config.budget.max_usd
    half = Budget(max_calls=calls and calls // 2, max_usd=usd and usd / 2)
    session = local_session(config.model_copy(update={"budget": half}))
    try:
        drift, stops = check_in_session(session)
    except Interrupted:
        raise
    except (InputError, Stopped) as error:
        drift, stops = Drift([], session.spend), [error]
    log_findings(drift)
    for stop in stops:
        log.warning("Drift is not checked%s. %s", " in full" if drift.criteria else "", stop)
    log.info("The drift check made %d calls.", session.spend.calls)
    if shared_budget_id():  # the run will find the check's spend in the store
        return drift, config.budget
    return drift, Budget(
        max_calls=calls and calls - session.spend.calls,
        max_usd=usd and max(0.0, usd / 2 + session.allowance.usd),
    )
