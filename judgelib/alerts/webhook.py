"""Sending each alert to the webhook, once. Its URL may be a secret, so no message holds it."""

import logging
import os
import time
from datetime import timedelta

import msgspec
from pyreqwest.client import SyncClientBuilder
from pyreqwest.exceptions import PyreqwestError, RequestTimeoutError

from judgelib.alerts.bodies import body, format_for, in_posts
from judgelib.config.model import Alerts
from judgelib.store.bucket import Bucket
from judgelib.store.formats import write_record
from judgelib.store.layout import receipt_path
from judgelib.store.leases import lease
from judgelib.store.runs import Alert, RunRecord

log = logging.getLogger(__name__)

TIMEOUT = timedelta(seconds=10)


def notify(store: Bucket, rules: Alerts | None, record: RunRecord) -> bool:
    """Post the alerts that no run has delivered. Gives False, with a warning, if a post fails."""
    if not (record.alerts and rules and (rules.webhook or rules.webhook_env)):
        return True
    versions = {day.criterion: day.judge_version for day in record.days}
    url = (os.environ.get(rules.webhook_env or "") or rules.webhook or "").strip()
    format_ = format_for(url) if rules.webhook_format == "auto" else rules.webhook_format

    def receipt(alert: Alert) -> str:
        return receipt_path(alert.date, alert.criterion, versions[alert.criterion], alert.kind)

    with lease(store, list(map(receipt, record.alerts))):  # Two runs may have the same alerts.
        due = [alert for alert in record.alerts if not store.stat(receipt(alert))]
        sent = 0
        for alerts in in_posts(format_, due):
            if sent:
                time.sleep(1)  # Google Chat takes one message a second
            content = msgspec.json.encode(body(format_, record.run_id, alerts))
            if failure := _post(url, content) if url else f"{rules.webhook_env} is not set":
                log.warning(
                    "The webhook was not told of %d alert(s): %s.", len(due) - sent, failure
                )
                return False
            for alert in alerts:
                write_record(store, receipt(alert), alert)
            sent += len(alerts)
    return True


def _post(url: str, content: bytes) -> str | None:
    """What went wrong, if anything."""
    builder = SyncClientBuilder().user_agent("judgelib").timeout(TIMEOUT).follow_redirects(False)
    try:
        with builder.build() as client:
            request = client.post(url).header("content-type", "application/json")
            status = request.body_bytes(content).build().send().status
    except RequestTimeoutError:
        return f"no reply within {TIMEOUT.total_seconds():g} s"
    except (PyreqwestError, ValueError) as error:
        return f"the request failed ({type(error).__name__}); check its URL"
    return None if 200 <= status < 300 else f"it answered {status}"
