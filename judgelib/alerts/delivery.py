"""A recorded run's alerts, from the search for their causes to the webhook.

The search reads the logs, so it is where a run is likeliest to be killed. While it lasts, a copy
of the record waits in the store, and the next run sends the alerts of any that it finds there.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from judgelib.alerts.causes import add_causes
from judgelib.alerts.webhook import notify
from judgelib.config import Config
from judgelib.errors import JudgelibError
from judgelib.store.bucket import Bucket
from judgelib.store.formats import read_if_sound, write_record
from judgelib.store.layout import UNSENT
from judgelib.store.runs import RunRecord, save_run

log = logging.getLogger(__name__)


def deliver(store: Bucket, config: Config, record: RunRecord, *, has_time: bool) -> None:
    """Without time, as after a signal, the alerts go at once and name no cause."""
    rules, path = config.alerts, f"{UNSENT}/{record.run_id}.json"
    has_webhook = bool(rules and (rules.webhook or rules.webhook_env))
    falls = [alert for alert in record.alerts if has_time and alert.kind in ("drop", "mix")]
    with _warning_of_the_store():
        if has_webhook and falls:
            write_record(store, path, record)
        # Before the search, which may be killed again.
        for file in store.files(UNSENT, ".json") if has_webhook and has_time else ():
            if file.path != path:
                earlier = read_if_sound(store, file.path, RunRecord)
                if not earlier or notify(store, rules, earlier):
                    store.delete([file.path])
        if falls:
            add_causes(config, falls)
            save_run(store, record)
    with _warning_of_the_store():
        notify(store, rules, record)
    if has_webhook and falls:
        with suppress(JudgelibError):  # The receipts keep a second post from being made.
            store.delete([path])


@contextmanager
def _warning_of_the_store() -> Iterator[None]:
    try:
        yield
    except JudgelibError as error:
        log.warning("The store's record of alerts is out of reach. %s", error)
