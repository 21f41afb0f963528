"""The leading cause of a drop, for its alert, and the rest of its explanation, for the report."""

import logging
from collections.abc import Callable, Iterable

from judgelib.alerts.explaining import Explainer
from judgelib.alerts.wording import describe_cause
from judgelib.config import Config
from judgelib.errors import Interrupted, JudgelibError
from judgelib.store.runs import Alert

log = logging.getLogger(__name__)


def add_causes(config: Config, alerts: Iterable[Alert]) -> list[Alert]:
    """Gives those whose search ended. Nothing is raised: an alert matters more than its cause."""

    def add(alert: Alert) -> None:
        if causes := Explainer(config, alert.criterion, alert.date).causes().causes:
            alert.column, alert.value, _ = causes[0].names[0]
            alert.message += f" {describe_cause(causes[0])}"

    return _try_each(alerts, add, "cause")


def keep_themes(config: Config, alerts: Iterable[Alert]) -> None:
    """Now, while the logs are there to show which words of a theme are a trace's."""
    _try_each(
        alerts, lambda a: Explainer(config, a.criterion, a.date).causes_and_themes(), "themes"
    )


def _try_each(alerts: Iterable[Alert], search: Callable[[Alert], object], what: str) -> list[Alert]:
    done = []
    for alert in alerts:
        try:
            search(alert)
            done.append(alert)
        except Interrupted, KeyboardInterrupt:
            break  # All that is left of the run is to send its alerts.
        except BaseException as error:  # A panic in polars is no Exception.
            # Another's message may quote a row.
            reason = error if isinstance(error, JudgelibError) else type(error).__name__
            log.warning("The search for the %s of %s failed: %s", what, alert.date, reason)
    return done
