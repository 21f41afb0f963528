"""The leading cause of a drop, for its alert."""

import logging
from collections.abc import Iterable

from judgelib.alerts.explaining import explain_drop
from judgelib.alerts.wording import describe_cause
from judgelib.config import Config
from judgelib.errors import Interrupted, JudgelibError
from judgelib.store.runs import Alert

log = logging.getLogger(__name__)


def add_causes(config: Config, alerts: Iterable[Alert]) -> None:
    """Nothing is raised: an alert matters more than its cause."""
    for alert in alerts:
        try:
            if causes := explain_drop(config, alert.criterion, alert.date).causes:
                alert.column, alert.value, _ = causes[0].names[0]
                alert.message += f" {describe_cause(causes[0])}"
        except Interrupted, KeyboardInterrupt:
            return  # All that is left of the run is to send its alerts.
        except BaseException as error:  # A panic in polars is no Exception.
            # Another's message may quote a row.
            reason = error if isinstance(error, JudgelibError) else type(error).__name__
            log.warning("The search for the cause of %s failed: %s", alert.date, reason)
