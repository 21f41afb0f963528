"""The leading cause of a drop, for its alert."""

import logging
from collections.abc import Iterable

from judgelib.alerts.wording import describe_cause
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import Interrupted, JudgelibError
from judgelib.questions.causes import Cause, Causes
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.questions.slices import Slicing
from judgelib.store.runs import Alert

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000  # of a day whose logs the driver reads while an alert waits


def add_causes(config: Config, alerts: Iterable[Alert]) -> None:
    """An alert matters more than its cause, so nothing that happens here is raised."""
    for alert in alerts:
        try:
            cause = _leading_cause(config, alert)
        except Interrupted, KeyboardInterrupt:
            return  # All that is left of the run is to record it and send its alerts.
        except BaseException as error:  # A panic in polars is no Exception.
            # Another's message may quote a row.
            reason = error if isinstance(error, JudgelibError) else type(error).__name__
            log.warning("The search for the cause of %s failed: %s", alert.date, reason)
            continue
        if cause:
            alert.column, alert.value = cause.column, cause.value
            alert.message += f" {describe_cause(cause)}"


def _leading_cause(config: Config, alert: Alert) -> Cause | None:
    query = Query(config, alert.criterion, Slicing())
    [counted] = query.days(Period.of(alert.date))
    search = Search(query, counted, reads_logs=counted.counts[0].n_rows <= MOST_ROWS)
    return next((cause for cause in Causes(search).ranked() if cause.contribution < 0), None)
