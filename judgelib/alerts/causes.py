"""The leading cause of a drop, for its alert."""

import logging
from collections.abc import Iterable

from judgelib.alerts.safe_names import safe_name
from judgelib.alerts.wording import describe_cause
from judgelib.config import Config
from judgelib.dates import Period
from judgelib.errors import Interrupted, JudgelibError
from judgelib.questions.causes import Causes
from judgelib.questions.column_values import ColumnValue
from judgelib.questions.query import Query
from judgelib.questions.search import Search
from judgelib.questions.slices import Slicing
from judgelib.store.runs import Alert

log = logging.getLogger(__name__)

MOST_ROWS = 5_000_000  # of a day whose logs the driver reads while an alert waits


def add_causes(config: Config, alerts: Iterable[Alert]) -> bool:
    """Whether any got one. An alert matters more than its cause, so nothing here is raised."""
    has_added = False
    for alert in alerts:
        try:
            has_added |= _add_cause(config, alert)
        except Interrupted, KeyboardInterrupt:
            break  # All that is left of the run is to send its alerts.
        except BaseException as error:  # A panic in polars is no Exception.
            # Another's message may quote a row.
            reason = error if isinstance(error, JudgelibError) else type(error).__name__
            log.warning("The search for the cause of %s failed: %s", alert.date, reason)
    return has_added


def _add_cause(config: Config, alert: Alert) -> bool:
    query = Query(config, alert.criterion, Slicing())
    [counted] = query.days(Period.of(alert.date))
    search = Search(query, counted, reads_logs=counted.counts[0].n_rows <= MOST_ROWS)
    causes = Causes(search)
    if not (cause := next((own for own in causes.ranked() if own.contribution < 0), None)):
        return False
    slices = [ColumnValue(cause.column, cause.value, in_row=cause.in_row), *cause.same_rows[:2]]
    names = [(*safe_name(search, causes.slices[own]), own.in_row) for own in slices]
    names.sort(key=lambda name: name[1] is None)  # They are the same rows, so any may lead.
    alert.column, alert.value, _ = names[0]
    alert.message += f" {describe_cause(cause, names)}"
    return True
