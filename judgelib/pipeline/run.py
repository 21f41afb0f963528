"""The nightly job and the backfill: judge what is due, newest day first, and publish it."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from judgelib.config import Config
from judgelib.engine.placement import Placement
from judgelib.engine.session import Session
from judgelib.engine.work import Job, Progress
from judgelib.errors import InputError, JudgelibError
from judgelib.pipeline.alerting.alerts import find_alerts
from judgelib.pipeline.alerting.webhook import notify
from judgelib.pipeline.days.agenda import Agenda, Wave, day_range, yesterday
from judgelib.pipeline.days.ledger import WHOLE_DAY, Ledger
from judgelib.pipeline.days.order import Order
from judgelib.pipeline.days.panel import Panel
from judgelib.pipeline.days.tally import RepliesMissing, tally_ledger
from judgelib.pipeline.plan import Plan, predict
from judgelib.pipeline.progress import Meter
from judgelib.store.batches import open_batches
from judgelib.store.formats import unique_name
from judgelib.store.leases import lease
from judgelib.store.metrics import read_metrics
from judgelib.store.runs import DayResult, RunRecord, save_run
from judgelib.store.tallies import Tally
from judgelib.version import VERSION

log = logging.getLogger(__name__)

NEEDS_ATTENTION = 4
_PUBLISH_SECONDS = 5.0  # days that finish within this long of each other are published together


@dataclass(frozen=True)
class Options:
    uncalibrated: bool = False
    """Publish raw rates, with no estimate, for a criterion that has no calibration."""
    retry_unjudged: bool = False
    """Send refused, over-long and unparsable rows again."""
    batch: bool = False
    """Use the Batch API: half the price, and up to a day's wait."""
    placement: Placement = field(default_factory=Placement)


def run(
    config: Config,
    day: date | None = None,
    options: Options | None = None,
    *,
    catch_up: int = 0,
    allow_empty: bool = False,
) -> RunRecord:
    """Publish a day, by default yesterday, and any of the `catch_up` days before it that need it.

    A day with no rows is published as such, but replaces real figures only with `allow_empty`.
    """
    day = day or yesterday(config)
    day_range(day, day)
    days = day_range(day - timedelta(min(catch_up, 10_000)), day)
    job = _Job(config, "run", options or Options(), main_day=day, allow_empty=allow_empty)
    return job.execute(days)


def backfill(
    config: Config,
    first: date,
    last: date,
    options: Options | None = None,
    *,
    shadow: bool = False,
    confirm: Callable[[Plan], None] | None = None,
) -> RunRecord:
    """Publish every day of a range or, with `shadow`, judge it without publishing.

    `confirm` is shown the plan before any call, and raises to cancel.
    """
    job = _Job(config, "backfill", options or Options(), shadow=shadow)
    return job.execute(day_range(first, last), confirm)


class _Job:
    def __init__(
        self,
        config: Config,
        command: str,
        options: Options,
        *,
        main_day: date | None = None,
        allow_empty: bool = False,
        shadow: bool = False,
    ) -> None:
        self._options, self._main_day = options, main_day
        self._allow_empty, self._shadow = allow_empty, shadow
        self._session = Session(config, options.placement, is_urgent=command == "run")
        self._record = RunRecord(unique_name(), command, datetime.now(UTC), VERSION)
        self._tallies: dict[tuple[date, str], tuple[Panel, Tally]] = {}
        self._results: dict[tuple[date, str], DayResult] = {}
        self._published_at = 0.0

    def execute(
        self, days: Sequence[date], confirm: Callable[[Plan], None] | None = None
    ) -> RunRecord:
        options, record = self._options, self._record
        try:
            with self._session:
                self._agenda = agenda = Agenda(
                    self._session,
                    days,
                    record.run_id,
                    uncalibrated=options.uncalibrated,
                    retry_unjudged=options.retry_unjudged,
                )
                if confirm:
                    confirm(predict(agenda, batch=options.batch))
                self._tallies = {(t.day, p.name): (p, t) for p, t in agenda.standing}
                self._judge_and_publish()
        except JudgelibError as error:
            if self._session.spend.calls or self._results or error.exit_code != 2:
                record.exit_code, record.error = error.exit_code, str(error)
                with suppress(JudgelibError):  # the store may be what failed
                    self._close()
                error.record = record
            raise
        watched = [r for r in self._results.values() if r.action != "no_logs"]
        if any(result.estimate is None for result in watched):
            record.exit_code = NEEDS_ATTENTION
        self._close()
        return record

    def _judge_and_publish(self) -> None:
        try:
            for wave in self._agenda.waves():
                try:
                    self._settle(wave, wave.order)
                except RepliesMissing:  # a damaged segment has been set aside: buy its rows again
                    self._settle(wave, self._agenda.order(wave.scan, wave.ledgers))
        except JudgelibError:
            if self._results:
                with suppress(JudgelibError):
                    self._publish(list(self._tallies))
            raise
        if not self._tallies:
            raise InputError("The logs have no rows on these days. Check the dates and logs.time.")
        self._session.backends.wind_down()
        # Again for every day: one that was published early could not yet look back at the rest.
        self._publish(list(self._tallies))

    def _settle(self, wave: Wave, order: Order) -> None:
        session, tallied = self._session, 0
        for ledger in wave.ledgers:
            self._refuse_to_erase(ledger)

        def tally_finished() -> list[tuple[date, str]]:
            nonlocal tallied
            first, tallied = tallied, order.finished_targets()
            return [key for x in wave.ledgers[first:tallied] if (key := self._tally(x, order))]

        def note(progress: Progress) -> None:
            order.note(progress)
            meter.advance(progress)
            is_due = time.monotonic() - self._published_at > _PUBLISH_SECONDS
            if is_due and tallied < order.finished_targets() < len(wave.ledgers):
                self._publish(tally_finished())

        if len(order):
            job = session.job(order.targets)
            with lease(session.store, [f"{j.version}/{part}" for j, part in order.targets]):
                order.refresh()
                try:
                    with Meter(len(order)) as meter:
                        self._buy(job, order, note)
                except JudgelibError:
                    if session.spend.calls:
                        with suppress(JudgelibError):
                            self._publish(tally_finished())
                    raise
        tally_finished()

    def _buy(self, job: Job, order: Order, note: Callable[[Progress], None]) -> None:
        if self._options.batch:
            from judgelib.engine.batches.buyer import buy_in_batches  # the SDK is slow to import

            buy_in_batches(self._session, job, order.feed(), note)
            return
        if open_batches(job.store, [(judge.version, part) for judge, part in job.targets]):
            from judgelib.engine.batches.buyer import collect_batches

            collect_batches(self._session, job, order.feed())
            order.refresh()
        self._session.buy(job, order.feed(), note)

    def _refuse_to_erase(self, ledger: Ledger) -> None:
        if ledger.day != self._main_day or ledger.population[WHOLE_DAY] or self._allow_empty:
            return
        current = read_metrics(self._session.store, ledger.day, ledger.panel.name)
        if current is not None and current["n_rows"][0].as_py():
            raise InputError(
                f"The logs have no rows for {ledger.day}, which is already published with "
                f"{current['n_rows'][0].as_py():,}. Pass --allow-empty to replace those figures."
            )

    def _tally(self, ledger: Ledger, order: Order) -> tuple[date, str] | None:
        panel, key = ledger.panel, (ledger.day, ledger.panel.name)
        if not ledger.population[WHOLE_DAY] and ledger.day != self._main_day:
            self._results[key] = DayResult(*key, panel.judge.version, "no_logs")
            return None
        tally = tally_ledger(self._session, ledger, order)
        self._agenda.publishers[panel].remember(tally)
        self._tallies[key] = panel, tally
        return key

    def _publish(self, keys: list[tuple[date, str]]) -> None:
        for key in sorted(keys, reverse=True):
            panel, tally = self._tallies[key]
            publisher = self._agenda.publishers[panel]
            result = publisher.shadow(tally) if self._shadow else publisher.publish(tally)
            if key not in self._results and result.action == "published":
                log.info("Published %s for %s.", result.criterion, result.date)
            self._results[key] = result
        self._published_at = time.monotonic()

    def _close(self) -> None:
        record, session = self._record, self._session
        spend = session.spend
        record.days = [self._results[key] for key in sorted(self._results)]
        record.engine = "ray" if session.backends.ray else "local"
        record.calls, record.refused = spend.calls, spend.refused
        record.input_tokens, record.output_tokens = spend.input_tokens, spend.output_tokens
        record.usd = spend.usd if not spend.calls or session.price else None
        record.seconds = (datetime.now(UTC) - record.started_at).total_seconds()
        try:
            # A stopped run too: the next one will find the days that it published unchanged.
            if self._main_day and record.days:
                panels = self._agenda.panels
                record.alerts = find_alerts(session.config, panels, record.days, self._main_day)
            if record.alerts and not record.exit_code:
                record.exit_code = NEEDS_ATTENTION
        finally:
            save_run(session.store, record)
        notify(session.store, session.config.alerts, record)
